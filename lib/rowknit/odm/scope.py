"""The names that a rule can read: a customer's columns, or the fields of a child's items."""

from collections.abc import Mapping

from pyspark.sql import DataFrame, SparkSession

from rowknit.config.names import TODAY
from rowknit.config.problems import KeyPath
from rowknit.config.types import Type
from rowknit.steps.checker import Checker
from rowknit.steps.sql import quote, words


class Scope:
    def __init__(self, spark: SparkSession, fields: Mapping[str, Type], checker: Checker) -> None:
        self._spark, self._checker = spark, checker
        self._has_today = sees_today(fields)
        self.fields = {**fields, **({TODAY: Type("date")} if self._has_today else {})}
        self.dated = False  # Whether an expression has read `today`.

    def expression(self, text: str, at: KeyPath, *, condition: bool = False) -> tuple[str, Type, tuple[str, ...]]:
        """Its SQL, its type and the fields that it reads."""

        def check(checker: Checker, fields: Mapping[str, Type]) -> tuple[str, Type]:
            rows = null_row(self._spark, fields)
            return (
                (checker.condition(rows, text, at), Type("boolean"))
                if condition
                else checker.expression(rows, text, at)
            )

        # Analysis takes time for each column, so it sees them all only to suggest one.
        checker, mentioned = Checker(), words(text)
        sql, type_ = check(checker, {name: type_ for name, type_ in self.fields.items() if name.lower() in mentioned})
        if checker.problems:
            sql, type_ = check(checker := self._checker, self.fields)
        reads = tuple(name for name in self.fields if name.lower() in checker.reads[at])
        self.dated |= self._has_today and TODAY in reads
        return sql, type_, reads


def sees_today(fields: Mapping[str, Type]) -> bool:
    """A child's own field of that name comes first."""
    return TODAY not in map(str.lower, fields)


def null_row(spark: SparkSession, fields: Mapping[str, Type]) -> DataFrame:
    columns = ", ".join(f"cast(null as {type_}) as {quote(name)}" for name, type_ in fields.items())
    return spark.sql(f"select {columns or '0 as rk__nothing'}")
