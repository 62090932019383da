"""Reading customers from an application. Needs neither Spark nor Java."""

import os
import re
from typing import Any, Self

from rowknit.config.load import load
from rowknit.config.names import BUILT_AT
from rowknit.config.types import INTEGERS
from rowknit.config.values import column_reader, read_fields
from rowknit.io.cassandra import Keyspace, cql_name
from rowknit.io.schema import stored_columns

_MAX_KEY_BYTES = 65535  # Cassandra's.


class Client:
    """Make one and share it: it is safe across threads. It reads the columns that the table had when it was made."""

    def __init__(self, config_path: str | os.PathLike[str] = "rowknit.yaml") -> None:
        config = load(config_path, without=("kafka", "feeds", "jobs"))
        self._keyspace = keyspace = Keyspace(config)
        try:
            key, types = stored_columns(keyspace, config)
            columns, table = ", ".join(map(cql_name, types)), keyspace.table(config.odm_table)
            self._select = keyspace.prepare(f"select {columns} from {table} where {cql_name(key)} = ?")
        except BaseException:
            self.close()
            raise
        self._names = list(types)
        self._readers = [(name, read) for name, type_ in types.items() if (read := column_reader(type_))]
        self._key_kind = types[key].kind

    def get(self, customer_id: str | int) -> dict[str, Any] | None:
        """The customer's row, or None if there is no such customer.

        Lists and structs are lists and dicts, decimals are `Decimal`, and timestamps are aware, in UTC.
        """
        key = customer_key(str(customer_id), self._key_kind)
        rows = self._keyspace.execute(self._select, [key]) if key is not None else []
        row = dict(zip(self._names, rows[0], strict=True)) if rows else {}
        return read_fields(row, self._readers) if row.get(BUILT_AT) else None

    def close(self) -> None:
        self._keyspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def customer_key(text: str, kind: str) -> str | int | None:
    """An id as the root's key field holds it, or None for one that no customer can have."""
    if kind == "string":
        return text if 0 < len(text.encode()) <= _MAX_KEY_BYTES else None
    whole = re.fullmatch(r"\s*([-+]?[0-9]{1,30})(?:\.0*)?\s*", text)
    limit = 2 ** (8 * 2 ** INTEGERS.index(kind) - 1)
    return int(whole[1]) if whole and -limit <= int(whole[1]) < limit else None
