"""From all the cells that there have ever been, those that the entity tables hold: now, or after each change."""

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from rowknit.record.cell import RECORD, SWEEP, TOMBSTONE, event_time, log_partition, order_of, order_part
from rowknit.steps.sql import literal

_IS_TOMBSTONE, _IS_SWEEP = f"startswith(part, {literal(TOMBSTONE)})", f"part = {literal(SWEEP)}"
_ITEM = "partition by customer, entity, item"
_TIME, _OFFSET = order_part("cell", "time"), order_part("cell", "offset")


def kept(cells: DataFrame) -> DataFrame:
    """The last cell of each part in each lane, with all its columns."""
    place = ["customer", "entity", "item", "part"]
    rest = ", ".join(["cell", *(name for name in cells.columns if name not in (*place, "cell"))])
    last = cells.groupBy(*place, expr(order_part("cell", "lane"))).agg(expr(f"max(struct({rest})) as last"))
    return last.select(*place, "last.*")


def as_of_each(cells: DataFrame) -> DataFrame:
    """For each item's changes in event order, numbered `as_of`, the cells that count then. One has their `time`.

    A cell is repeated only until another takes its place, so the rows grow with the changes, and not their square.
    """
    rows = _timed(cells).selectExpr(
        "*",
        f"dense_rank() over ({_ITEM} order by moment, {_IS_TOMBSTONE} or {_IS_SWEEP}, {order_of('cell')}) as first",
        f"if({_IS_TOMBSTONE}, {log_partition('cell')}, concat({order_part('cell', 'lane')}, binary(part))) as slot",
    )
    following = f"over ({_ITEM}, slot order by first)"
    covered = f"lead({_OFFSET}) {following} >= {_OFFSET} and lead({_TIME}) {following} >= {_TIME}"
    until = f"if(not {_IS_TOMBSTONE} or {covered}, lead(first) {following} - 1, null)"
    rows = rows.selectExpr("*", f"greatest(first, coalesce({until}, max(first) over ({_ITEM}))) as last")
    return rows.selectExpr("*", "explode(sequence(first, last)) as as_of").selectExpr(
        *("customer", "entity", "item", "part", "cell", "as_of"),
        f"if(as_of = first, {event_time('moment')}, null) as time",
    )


def _timed(cells: DataFrame) -> DataFrame:
    """A tombstone or sweep has no place in the order. Its `moment` is its own time or that of what it removes."""
    in_partition = f"over ({_ITEM}, {log_partition('cell')} order by {_OFFSET})"
    by_arrival = f"over ({_ITEM} order by {order_part('cell', 'sent')}, not {_IS_SWEEP})"
    before_tombstone = f"max(if(part = {literal(RECORD)}, {_TIME}, null)) {in_partition}"
    before_sweep = f"max(if({_IS_TOMBSTONE}, null, {_TIME})) {by_arrival}"
    removed = f"case when {_IS_TOMBSTONE} then {before_tombstone} when {_IS_SWEEP} then {before_sweep} end"
    return cells.selectExpr("*", f"greatest({_TIME}, {removed}) as moment")
