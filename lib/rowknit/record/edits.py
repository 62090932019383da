"""An edit is a decoded change on its way to ingest. Its key says where its cell belongs, and its value is the cell."""

from collections.abc import Collection

from pyspark.sql import DataFrame

from rowknit.errors import NEWER
from rowknit.record.cell import event_time, order_of
from rowknit.steps.sql import literal, named_struct, one_of, to_json

_PLACE = {"entity": "string", "customer": "string", "item": "string", "part": "string", "sent": "timestamp"}


def edit_messages(changes: DataFrame, topic: str, run: str) -> DataFrame:
    key = named_struct({"format": "1", "run": literal(run)} | {name: name for name in _PLACE})
    return changes.where("cell is not null").selectExpr(
        f"{literal(topic)} as topic", f"{to_json(key, nulls=True)} as key", "cell as value"
    )


def edited(messages: DataFrame, without: Collection[str] = ()) -> DataFrame:
    """The changes again, but for those of these runs."""
    schema = literal(
        ", ".join(f"{name} {type_}" for name, type_ in ({"format": "int", "run": "string"} | _PLACE).items())
    )
    place = f"inline(array(from_json(string(key), {schema}, map('mode', 'FAILFAST'))))"
    changes = messages.selectExpr(place, "string(value) as cell", "true as first")
    newer = f"raise_error({literal(NEWER.format('the edits topic'))})"
    changes = changes.where(f"if(format > 1, {newer}, not {one_of('run', without)})").drop("format", "run")
    return changes.selectExpr("*", f"{event_time(order_of('cell'))} as event_time")
