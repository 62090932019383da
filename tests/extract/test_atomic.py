"""A run that ends anywhere is finished by the next."""

import shutil
from collections import Counter
from itertools import count

import pytest

from rowknit.errors import RowknitError, UsageError
from rowknit.io.cassandra import Keyspace
from rowknit.io.delta_table import State
from rowknit.io.hadoop_path import HadoopPath
from rowknit.io.lease import lease
from rowknit.io.postgres import Connection
from tests.support.warehouse import Warehouse, in_postgres, picked

CONFIG = """
    entities:
      c: {key: id, fields: {id: string, n: int, tags: array<int>}, realtime: {topic: '@.c', timestamp: _timestamp}}
    extracts:
      x: {entity: c, table: periodic, to: [{delta: d}, %s, {parquet: p}, {parquet: staged, mode: append}]}
"""


class Killed(BaseException):
    pass


@pytest.mark.slow
def test_each_run_dies_one_step_later(project, postgres_port, monkeypatch):
    shop = project(CONFIG % in_postgres(postgres_port))
    warehouse = Warehouse(shop, postgres_port)
    shop.send("@.c", {"id": "A", "n": 0, "tags": [0]})
    warehouse.extract("x")
    # Before and between the Delta tables; the database between tables; files before and amid their moves.
    deaths = [(State, "commit", 3), (State, "commit", 4), (Connection, "copy", 4)]
    deaths += [(HadoopPath, "move", 1), (HadoopPath, "move", 3), (HadoopPath, "move", 10)]
    for n, (kind, method, fatal) in enumerate(deaths, 1):
        shop.send("@.c", {"id": "A", "n": n, "tags": [n]})
        shop.run("archive")
        calls, real = count(1), getattr(kind, method)

        def dying(*arguments, calls=calls, real=real, fatal=fatal):
            if next(calls) == fatal:
                raise Killed
            return real(*arguments)

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(kind, method, dying)
            warehouse.extract("x")
        assert picked(warehouse.postgres("c"), "n") == picked(warehouse.postgres("c__tags"), "value")
    warehouse.extract("x")

    versions = Counter((n, n == len(deaths)) for n in range(len(deaths) + 1))
    for table, column in (("c", "n"), ("c__tags", "value")):
        for rows in (warehouse.delta(f"d/{table}"), warehouse.postgres(table), warehouse.parquet(f"p/{table}")):
            assert Counter((row[column], row["_expires_at"] is None) for row in rows) == versions
            rows.sort(key=lambda row: row[column])
            assert [row["_expires_at"] for row in rows[:-1]] == [row["_effective_at"] for row in rows[1:]]
        assert sorted(row[column] for row in warehouse.parquet(f"staged/{table}")) == list(range(len(versions)))
        assert warehouse.manifest("staged")[table]["rows"] == len(versions)

    with Keyspace(shop.config) as keyspace, lease(keyspace, "extract x"), pytest.raises(RowknitError, match="already"):
        warehouse.extract("x")
    shutil.rmtree(warehouse.folder / "data" / "extracts")
    with pytest.raises(UsageError, match="has history that"):
        warehouse.extract("x", "--full")
