"""What the record is, in plain Python. It shares no code with rowknit, and sees every message at once."""

from collections import defaultdict
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Change:
    entity: str  # customer, orders, usage (keyed by its owner), devices (movable) or notes (no key)
    customer: str | None
    item: str | None
    lane: str
    kind: str  # record, delete, tombstone, patch or bad
    time: int  # Milliseconds, like `sent`, the Kafka timestamp.
    sequence: int | None
    sent: int
    partition: int
    a: int | None
    b: int | None
    names: str = "ab"  # The fields that a patch names.
    offset: int = -1


def place(change, precedence):
    live = change.lane == "realtime"
    rest = (change.time, live, change.sequence or 0, change.sent, change.partition, change.offset)
    return (live, *rest) if precedence == "realtime" else rest


def is_rejected(change):
    return change.kind == "bad" or (change.entity == "notes" and change.kind == "tombstone")


def current(changes, precedence):
    """The record that one key's changes come to, or None."""
    changes = sorted(changes, key=lambda change: place(change, precedence))
    ordered = [change for change in changes if change.kind in ("record", "delete")]
    tombstones = [change for change in changes if change.kind == "tombstone"]
    if not ordered:
        alone = changes[0].entity == "usage" and not tombstones
        return patched(replace(changes[0], a=None, b=None), changes) if alone else None
    winner = ordered[-1]
    for tombstone in tombstones:
        own = [change for change in ordered if change.lane == tombstone.lane]
        if own and own[-1].partition == tombstone.partition and own[-1].offset > tombstone.offset:
            continue
        if (winner.lane, winner.partition) == (tombstone.lane, tombstone.partition) or winner.time <= tombstone.sent:
            return None
    return patched(winner, changes[changes.index(winner) :]) if winner.kind == "record" else None


def versions(changes, precedence):
    """One key's records in event order, each with its time. A tombstone comes after what it removes."""

    def moment(change):
        if change.kind != "tombstone":
            return change.time, 0, place(change, "timestamp")
        log = [c for c in changes if (c.lane, c.partition) == (change.lane, change.partition)]
        removed = [c.time for c in log if c.offset < change.offset and c.kind in ("record", "delete")]
        return max([change.sent, *removed]), 1, place(replace(change, time=change.sent, sequence=0), "timestamp")

    changes, found, before = sorted(changes, key=moment), [], None
    for count, change in enumerate(changes, 1):
        record = current(changes[:count], precedence)
        values = (record.customer, record.a, record.b) if record and record.customer else None
        if values != before:
            found.append(("delete" if not values else "update" if before else "insert", moment(change)[0], values))
        before = values
    return found


def by_key(changes):
    histories = defaultdict(list)
    for change in changes:
        if not is_rejected(change):
            histories[key_of(change)].append(change)
    return histories


def patched(record, later):
    for patch in (change for change in later if change.kind == "patch"):
        record = replace(record, **{name: getattr(patch, name) for name in patch.names})
    return record


def key_of(change):
    if change.entity == "notes":
        return "notes", change.partition, change.offset
    return change.entity, None if change.entity == "devices" else change.customer, change.item


def odm(changes, precedence, keep):
    """Each existing customer's row."""
    histories, owned = by_key(changes), defaultdict(lambda: defaultdict(list))
    for record in filter(None, (current(history, precedence) for history in histories.values())):
        owned[record.customer][record.entity].append(record)
    return {customer: row(customer, live, keep) for customer, live in owned.items() if live["customer"]}


def row(customer, live, keep):
    (root,), usage = live["customer"], next(iter(live["usage"]), None)
    columns = {"id": customer, "a": root.a, "b": root.b, "u": usage and usage.a, "v": usage and usage.b}
    for child in ("orders", "devices", "notes"):
        items = sorted(live[child], key=lambda change: place(change, "timestamp"), reverse=True)
        columns[child] = [{"id": customer, "item": item.item, "a": item.a, "b": item.b} for item in items[:keep]]
        columns[f"{child}_count"] = len(items)
    amounts = [item.a for item in live["orders"] if item.a is not None]
    total = sum(amounts) if amounts else None
    share = 12 // root.a if root.a else None
    failed = [name for name, holds in {"spends": (total or 0) > 3, "shares": root.a != 0}.items() if not holds]
    return columns | {
        "total": total,
        "recent": sum(item.time > 0 for item in live["devices"]),
        "share": share,
        "offer": not failed,
        "offer_failed": failed,
        "failed_rules": ["share"] if root.a == 0 else None,
    }
