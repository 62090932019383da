"""The versions that records should have, and the entries that bring a journal to them."""

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

ID = ["customer", "item"]  # `customer` is empty for a movable item, whose `owner` may change.
VERSION = [*ID, "version"]
JOURNAL = (
    "run bigint, entity string, customer string, item string, version int, "
    "key string, owner string, op string, time timestamp, record string, gone boolean"
)
_FACTS = ("key", "owner", "op", "time", "record")
_IN_ORDER = "over (partition by customer, item order by as_of)"


def current(records: DataFrame) -> DataFrame:
    """One version of each live record."""
    rest = ("key", "owner", "string(null) as op", "timestamp(null) as time", "record")
    return records.where("record is not null").selectExpr(*ID, "0 as version", *rest)


def accumulated(records: DataFrame) -> DataFrame:
    """A version for each change that made the record differ. That of a delete has only the key."""
    rows = records.selectExpr("*", f"lag(struct(key, record)) {_IN_ORDER} as before")
    return rows.where("not record <=> before.record").selectExpr(
        *ID,
        f"row_number() {_IN_ORDER} as version",
        "if(record is null, before.key, key) as key",
        "if(record is null, nullif(customer, ''), owner) as owner",
        "case when record is null then 'delete' when before.record is null then 'insert' else 'update' end as op",
        "time",
        "coalesce(record, before.key) as record",
    )


def last_entries(entries: DataFrame) -> DataFrame:
    rest = ", ".join(name for name in entries.columns if name not in ("entity", *VERSION))
    last = entries.groupBy("entity", *VERSION).agg(expr(f"max_by(struct({rest}), run) as last"))
    return last.select("entity", *VERSION, "last.*")


def differences(wanted: DataFrame, standing: DataFrame | None) -> DataFrame:
    """Each version that is new or has changed, and each that is `gone`."""
    if standing is None:
        return wanted.selectExpr("*", "false as gone")
    facts = f"struct({', '.join(_FACTS)})"
    both = wanted.selectExpr(*VERSION, f"{facts} as new").join(
        standing.where("not gone").selectExpr(*VERSION, f"{facts} as old"), VERSION, "full"
    )
    gone = "named_struct('key', old.key, 'owner', nullif(customer, ''), 'op', null, 'time', null, 'record', old.key)"
    changed = both.where("not new <=> old").selectExpr(*VERSION, f"coalesce(new, {gone}) as e", "new is null as gone")
    return changed.select(*VERSION, "e.*", "gone")
