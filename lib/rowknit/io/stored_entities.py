"""Whether a configuration's entities can read the records that earlier configurations stored."""

from collections.abc import Iterator, Mapping
from typing import Any

from rowknit.config.models import Entity
from rowknit.config.problems import KeyPath, Problem
from rowknit.config.types import INTEGERS, holds, parse_type


def entity_note(entity: Entity, stored: Mapping[str, Any] | None) -> dict[str, Any]:
    """A field that is no longer read keeps its type on record, since cells still have it."""
    fields = (stored["fields"] if stored else {}) | {name: str(type_) for name, type_ in entity.fields.items()}
    return {"customer": entity.customer, "key": sorted(entity.key), "fields": fields, "read": list(entity.fields)}


def entity_changes(name: str, entity: Entity, stored: Mapping[str, Any]) -> Iterator[str]:
    for field in stored["read"]:
        if field not in entity.fields:
            yield f"stop reading {name}.{field}; its stored values stay, under that name"
    for field, type_ in entity.fields.items():
        if field not in stored["read"]:
            yield f"add {name}.{field}; records that were read without it have null"
        elif stored["fields"][field] != str(type_):
            yield f"widen {name}.{field} from {stored['fields'][field]} to {type_}"


def entity_problems(at: KeyPath, entity: Entity, stored: Mapping[str, Any]) -> Iterator[Problem]:
    if (stored["customer"], stored["key"]) != (entity.customer, sorted(entity.key)):
        was = f"key [{', '.join(stored['key'])}] and customer {stored['customer'] or 'unset'}"
        yield Problem((*at, "key"), f"the stored records have {was}; restore that, or rename the entity and reload it")
    by_lower = {name.lower(): (name, parse_type(ddl)) for name, ddl in stored["fields"].items()}
    for name, type_ in entity.fields.items():
        was_name, was_type = by_lower.get(name.lower(), (name, type_))
        # A key is stored as text too, and 1.5 as a wider decimal would be another key.
        fits = holds(type_, was_type) and (name not in entity.key or type_ == was_type or type_.kind in INTEGERS)
        if was_name != name or not fits:
            way_out = "rename the entity and reload it" if name in entity.key else "add a field under a new name"
            yield Problem(
                (*at, "fields", name), f"the stored records have {was_name}: {was_type}; restore that, and {way_out}"
            )
