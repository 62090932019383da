"""The names of tables and columns, as each kind of destination can hold them."""

import hashlib
import re

from rowknit.config.extracts import Target
from rowknit.io.postgres import MAX_NAME_BYTES
from rowknit.steps.storable import NEEDS_MAPPING

_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


class Spelling:
    def __init__(self, target: Target) -> None:
        self.target = target

    def table_name(self, name: str) -> str:
        return (fitting if self.target.jdbc else folder_name)(self.target.prefix + name)

    def column_name(self, name: str) -> str:
        if self.target.jdbc:
            return f"{name}_" if name in _SYSTEM_COLUMNS else fitting(name)
        return NEEDS_MAPPING.sub("_", name) if self.target.delta else name


def folder_name(name: str) -> str:
    return re.sub(r"[^-\w]", "_", name)


def fitting(name: str) -> str:
    """PostgreSQL would cut a long name without a word, and two could become one."""
    if len(encoded := name.encode()) <= MAX_NAME_BYTES:
        return name
    return f"{encoded[: MAX_NAME_BYTES - 9].decode(errors='ignore')}_{hashlib.sha256(encoded).hexdigest()[:8]}"
