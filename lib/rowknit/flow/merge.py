"""The step `merge`: a join that never multiplies rows."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from rowknit.config.problems import KeyPath, suggest
from rowknit.config.scalars import INTERNAL
from rowknit.config.steps import Merge
from rowknit.config.types import Type, holds
from rowknit.flow.stops import DUPLICATE, stop_sql
from rowknit.flow.table import ROW
from rowknit.steps.checker import VOID, Checker, from_spark, visible_columns
from rowknit.steps.guesses import DECLARE
from rowknit.steps.sql import literal, quote
from rowknit.steps.verdict import DROPPED, judge

_BROADCAST_BYTES = 32 * 2**20
_OTHER_ROW = "rk__other_row"


def unique(rows: DataFrame, key: Sequence[str], stage: int, *, small: bool = False) -> DataFrame:
    """The same rows; a second one with the same key is a stop. A join on the key reuses the shuffle and the sort."""
    columns = ", ".join(map(quote, key))
    repeat = f"row_number() over (partition by {columns} order by {columns}) > 1"
    rows = (rows.repartition(1) if small else rows).selectExpr("*", f"{repeat} as rk__repeat")
    return rows.where(f"if(rk__repeat and {_complete(key)}, {stop_sql(DUPLICATE, str(stage))}, true)").drop(
        "rk__repeat"
    )


def duplicates(rows: DataFrame, key: Sequence[str]) -> DataFrame:
    """Keys that repeat: the `key`, how many `rows` have it, and the `first` and `last` of those."""
    keyed = rows.where(_complete(key)).selectExpr(f"struct({', '.join(map(quote, key))}) as key", ROW)
    counts = keyed.groupBy("key").agg(*map(expr, ("count(1) as rows", f"min({ROW}) as first", f"max({ROW}) as last")))
    return counts.where("rows > 1").orderBy("key").selectExpr("to_json(key) as key", "rows", "first", "last")


def merge(
    primary: DataFrame, secondary: DataFrame, size: float, step: Merge, stage: int, at: KeyPath, checker: Checker
) -> DataFrame:
    """`size` is the secondary's. The primary's key columns keep their values, whatever the step prefers."""
    own, other = _types(primary), _types(secondary)
    problems, keys = len(checker.problems), {left.lower(): right.lower() for left, right in step.key.items()}
    for left, right in step.key.items():
        for name, rows, side in ((left, primary, "the rows so far"), (right, secondary, "the merged source")):
            if name.lower() not in _types(rows):
                checker.refuse((*at, "key"), f'no "{name}" in {side}; {suggest(name, visible_columns(rows))}')
    pairs = {name: name for name in own if name in other} | keys
    for left, right in pairs.items() if len(checker.problems) == problems else ():
        one, another = own[left], other[right]
        if not (holds(one, another) or holds(another, one) or VOID in (one, another)):
            checker.refuse(at, f"{left} is {one} so far, and {right} is {another} in the merged source; {DECLARE}")
    if len(checker.problems) > problems:
        return primary

    small = size <= _BROADCAST_BYTES and step.how != "full"
    alias = {name: f"rk__other{index}" for index, name in enumerate(other)}
    renamed = unique(secondary, list(keys.values()), stage, small=small).selectExpr(
        *(f"{quote(name)} as {alias[name.lower()]}" for name in visible_columns(secondary)), f"{ROW} as {_OTHER_ROW}"
    )
    on = expr(" and ".join(f"{quote(left)} = {alias[right]}" for left, right in keys.items()))
    if small:
        rows = primary.join(renamed.hint("broadcast"), on, "left")
    else:  # A left join would stop at the primary's last key, and miss the duplicates beyond it.
        rows = primary.join(renamed.hint("merge"), on, "full")
        rows = rows if step.how == "full" else rows.where(f"{ROW} is not null or {_OTHER_ROW} is null")

    values = {}
    for name in visible_columns(primary):
        sides = [quote(name), *([alias[pairs[name.lower()]]] if name.lower() in pairs else [])]
        swapped = step.prefer == "secondary" and name.lower() not in keys
        values[name] = f"coalesce({', '.join(sides[::-1] if swapped else sides)})"
    values |= {name: alias[name.lower()] for name in visible_columns(secondary) if name.lower() not in own}
    values |= {name: name for name in primary.columns if name.startswith(INTERNAL)}
    values[ROW] = f"coalesce({ROW}, {_OTHER_ROW})"
    rows = judge(rows, f"if({_OTHER_ROW} is null, {literal(DROPPED)}, null)") if step.how == "inner" else rows
    return rows.selectExpr(*(f"{sql} as {quote(name)}" for name, sql in values.items()))


def _types(rows: DataFrame) -> dict[str, Type]:
    visible = set(visible_columns(rows))
    return {column.name.lower(): from_spark(column.dataType) for column in rows.schema if column.name in visible}


def _complete(key: Sequence[str]) -> str:
    return " and ".join(f"{quote(name)} is not null" for name in key)
