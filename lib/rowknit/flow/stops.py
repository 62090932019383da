"""How a task ends the run at once, and tells the driver why: an error whose text survives Spark's wrapping."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

BAD_ROW, BAD_FILE, DUPLICATE, UNTIDY = "row", "file", "duplicate", "untidy"
_STOP = re.compile(r"rowknit-stop:(\w+):(\d+):(-?\d+):([0-9A-Fa-f]*)\.")


@dataclass
class Stop(Exception):
    kind: str
    stage: int
    row: int
    reason: str


def stop_sql(kind: str, stage: str = "0", row: str = "0", reason: str = "''") -> str:
    return f"raise_error(concat('rowknit-stop:{kind}:', {stage}, ':', {row}, ':', hex({reason}), '.'))"


def stop_in_python(kind: str, reason: str) -> RuntimeError:
    return RuntimeError(f"rowknit-stop:{kind}:0:0:{reason.encode(errors='replace').hex()}.")


@contextmanager
def stops() -> Iterator[None]:
    try:
        yield
    except (Py4JError, PySparkException) as error:
        if not (found := _STOP.search(f"{error}{getattr(error, 'stackTrace', '')}")):
            raise
        raise Stop(found[1], int(found[2]), int(found[3]), bytes.fromhex(found[4]).decode(errors="replace")) from None
