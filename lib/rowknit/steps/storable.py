"""What files and Delta tables can hold."""

import re

from pyspark.sql import DataFrame

from rowknit.steps.sql import quote
from rowknit.steps.verdict import with_columns

NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")  # In the name of a Delta table's column.


def storable(rows: DataFrame) -> DataFrame:
    """No format has a type for a bare null."""
    untyped = [name for name, type_ in rows.dtypes if type_ == "void"]
    return with_columns(rows, {name: f"string({quote(name)})" for name in untyped}) if untyped else rows
