"""`get --explain` for people."""

from collections.abc import Iterator, Mapping
from typing import Any

from rowknit.cli.printing import plain

_Facts = Mapping[str, Any]


def explanation_lines(found: _Facts) -> Iterator[str]:
    for item in found["items"]:
        yield from _item(item, plain(found["customer"]))
    for name, eligibility in found["eligibilities"].items():
        yield f"{name}: {'eligible' if eligibility['eligible'] else 'not eligible'} on {found['today']}"
        if found["row"] and found["row"].get(name) != eligibility["eligible"]:
            yield f"  the ODM row still says {plain(found['row'].get(name))}; the odm job has yet to build it"
        yield from map(_condition, eligibility["conditions"])
    if found["exists"] != bool(found["row"]):
        yield f"The odm job has yet to {'build' if found['exists'] else 'remove'} this customer's row."


def _item(item: _Facts, customer: str) -> Iterator[str]:
    """A list's items show only the fields that a patch contested."""
    yield f"{item['entity']} {plain(item['item']) or customer}{'' if item['live'] else ' (absent)'}"
    if item["winner"]:
        yield f"  winner: {_message(item['winner'])}"
    yield from (f"    beat {_message(rival)}, by {rival['rule']}" for rival in item["beat"])
    yield from (f"  removed by {_message(tombstone)}" for tombstone in item["removed_by"])
    yield from (f"  not applied to {', '.join(patch['values'])}: {_message(patch)}" for patch in item["unapplied"])
    for name, field in item["fields"].items():
        patched = any(message["kind"] == "patch" for message in (field["from"], *field["beat"]))
        if patched or not item["item"]:
            source = "the winner" if field["from"] == item["winner"] else _message(field["from"])
            yield f"  {name} = {plain(field['value'])}, from {source}"
        for rival in field["beat"] if patched else ():
            yield f"    beat {plain(rival['value'])} from {_message(rival)}, by {rival['rule']}"
    yield ""


def _message(message: _Facts) -> str:
    kind = message["kind"]
    if kind == "move":
        kind = f"record for {'nobody' if message['owner'] is None else plain(message['owner'])}"
    place = f"{message['topic']}, partition {message['partition']}, offset {message['offset']}"
    place = "a flow" if message["offset"] is None else place
    return f"{message['lane']} {kind} of {plain(message['event_time'])} ({place})"


def _condition(condition: _Facts) -> str:
    result = "an error" if condition["error"] else plain(condition["result"])
    inputs = ", ".join(f"{name} = {plain(value)}" for name, value in condition["inputs"].items())
    verdict = f"{'passed' if condition['holds'] else 'FAILED'} {condition['name']}"
    return f"  {verdict}: {' '.join(condition['expression'].split())} is {result}{f', with {inputs}' * bool(inputs)}"
