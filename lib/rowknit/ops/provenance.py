"""Putting an item's outcome into words: the message behind each cell, what it beat, and by which rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rowknit.config.models import LANES, Config
from rowknit.config.types import struct_of
from rowknit.config.values import text_reader
from rowknit.io.schema import feed_note
from rowknit.record.cell import PATCH, RECORD, order_parts, time_of

_RULES = {
    "time": "later event time",
    "lane": "real-time over daily",
    "sequence": "higher sequence",
    "sent": "later Kafka timestamp",
    "log": "newer topic",
    "partition": "higher partition",
    "offset": "later offset",
    "position": "later in the message",
    "revision": "newer feed definition",
}


@dataclass(frozen=True)
class _Change:
    order: dict[str, int]
    message: dict[str, Any]
    values: dict[str, Any]  # The fields that it gives.


class Provenance:
    def __init__(self, config: Config, notes: Mapping[str, Any]) -> None:
        self._config, self._notes = config, notes
        self._readers = {
            name: text_reader(struct_of({"v": struct_of(entity.fields)})) for name, entity in config.entities.items()
        }

    def item(self, outcome: Mapping[str, Any], cells: list[tuple[str, str]]) -> dict[str, Any]:
        """`outcome` is a row of `contest`, and `cells` has each `part` and `cell` that went into it."""
        entity = outcome["entity"]
        changes = {(part, cell): self._change(entity, part, cell) for part, cell in sorted(cells, reverse=True)}
        by_cell = {cell: change for (_, cell), change in changes.items()}
        winner, patches = by_cell.get(outcome["winner"]), [by_cell[cell] for cell in outcome["patches"] or ()]
        rivals = [change for (part, _), change in changes.items() if part == RECORD and change is not winner]
        fields = {}
        for name in self._config.entities[entity].fields if outcome["live"] else ():
            if source := next((each for each in [*reversed(patches), winner] if each and name in each.values), None):
                lost = [each for each in changes.values() if name in each.values and each is not source]
                beat = [self._beaten(source, each) | {"value": each.values[name]} for each in lost]
                fields[name] = {"value": source.values[name], "from": source.message, "beat": beat}
        idle = [change for (part, _), change in changes.items() if part.startswith(PATCH) and not outcome["live"]]
        return {
            "entity": entity,
            "item": outcome["item"],
            "live": outcome["live"],
            "winner": winner and winner.message,
            "beat": [self._beaten(winner, rival) for rival in rivals if winner],
            "removed_by": [by_cell[cell].message for cell in outcome["removals"] or ()],
            "fields": fields,
            "unapplied": [change.message | {"values": change.values} for change in idle],
        }

    def _change(self, entity: str, part: str, cell: str) -> _Change:
        fields = self._config.entities[entity].fields
        stored = self._readers[entity](cell)
        order, record = order_parts(stored["o"]), stored["v"]
        lane = LANES[order["lane"]]
        feed = self._notes.get(feed_note(f"{entity}.{lane}"))  # Without one, it came from a flow.
        message = {
            "kind": part.partition(":")[0] or ("move" if "to" in stored else "delete" if record is None else "record"),
            "lane": lane,
            "topic": feed["logs"][order["log"]][0] if feed else self._config.edits_topic(lane),
            **{name: order[name] if feed else None for name in ("partition", "offset")},
            "event_time": time_of(order),
        }
        named = [] if record is None else [part.removeprefix(PATCH)] if part else fields
        return _Change(
            order,
            message | ({"owner": stored["to"]} if "to" in stored else {}),
            {name: record.get(name) for name in named},
        )

    def _beaten(self, winner: _Change, loser: _Change) -> dict[str, Any]:
        differing = [name for name in _RULES if winner.order[name] != loser.order[name]]
        if self._config.odm.precedence == "realtime" and "lane" in differing:
            return loser.message | {"rule": "precedence: realtime"}
        return loser.message | {"rule": _RULES[differing[0]]}
