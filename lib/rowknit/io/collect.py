"""A DataFrame's rows as the Python values that the client gives."""

from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame

from rowknit.config.types import struct_of
from rowknit.config.values import text_reader
from rowknit.errors import RowknitError
from rowknit.steps.checker import from_spark
from rowknit.steps.sql import to_json


def python_rows(rows: DataFrame) -> Iterator[list[Any]]:
    """A partition at a time. By way of JSON, since pyspark would give times in the machine's zone, without it."""
    fields = {f"column{index}": from_spark(column.dataType, any_keys=True) for index, column in enumerate(rows.schema)}
    read = text_reader(struct_of(fields))
    for (text,) in rows.toDF(*fields).selectExpr(to_json("struct(*)", nulls=True)).toLocalIterator():
        try:
            values = read(text)
        except ValueError as error:
            raise RowknitError(f"a time is outside the years 1 to 9999; cast it to a string ({error})") from None
        yield list(values.values())
