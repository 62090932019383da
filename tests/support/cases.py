"""Short histories of kinds that pipelines get wrong, each with its right result."""

from dataclasses import replace

from tests.support.histories import START, in_household
from tests.support.model import Change

T1, T2, T3, LATER = START, START + 1, START + 2, START + 9


def change(kind, time, a=None, *, item=None, **rest):
    usual = Change("orders" if item else "customer", "p", item, "realtime", kind, time, None, LATER, 0, a, None)
    return replace(usual, **rest)


def device(kind, time, owner=None, **rest):
    return change(kind, time, item="d", entity="devices", customer=owner, **rest)


ROOT = change("record", T1, 1, b=1)


# Each has the changes in their order in Kafka, and part of p's row that they come to, or None for no row.
CASES = {
    "the latest event wins": ([change("record", T3, 7), change("record", T2, 5), change("record", T1, 2)], {"a": 7}),
    "offsets settle a full tie": ([change("record", T1, 9), change("delete", T1), change("record", T1, 1)], {"a": 1}),
    "a sequence beats offsets": (
        [change("record", T1, 1, sequence=-1), change("record", T1, 2, sequence=-2)],
        {"a": 1},
    ),
    "a late record undoes no delete": ([change("delete", T3), change("record", T1, 1)], None),
    "a tie never blends": (
        [change("record", T1, 1, b=9), change("record", T1, 9, b=1, lane="daily")],
        {"a": 1, "b": 9},
    ),
    "a null replaces a value": ([change("record", T1, 1, b=1), change("record", T2, 2)], {"a": 2, "b": None}),
    "a record spends a tombstone": (
        [change("record", T1, 1), change("tombstone", 0), change("record", T2, 2)],
        {"a": 2},
    ),
    "a tombstone brings no older record back": (
        [change("record", T1, 1, lane="daily"), change("record", T2, 2), change("tombstone", 0, sent=T1 - 5)],
        None,
    ),
    "a tombstone removes an older record of another feed": (
        [change("record", T1, 1, lane="daily"), change("tombstone", 0, sent=T1)],
        None,
    ),
    "a tombstone spares a newer record elsewhere": (
        [change("record", T2, 1, partition=1), change("tombstone", 0, sent=T1)],
        {"a": 1},
    ),
    "an item that came and went": (
        [change("record", T1, 1), change("record", T1, 1, item="p"), change("delete", T2, item="p")],
        {"orders": [], "orders_count": 0, "total": None},
    ),
    "children wait for the root": ([change("record", T1, 1, item="p")], None),
    "children outlive the root's delete": (
        [change("record", T1, 4, item="p"), change("record", T1, 1), change("delete", T2), change("record", T3, 2)],
        {"a": 2, "orders_count": 1, "total": 4},
    ),
    "a patch sets what it names": ([ROOT, change("patch", T2, 5, names="a")], {"a": 5, "b": 1}),
    "a patch's null is a value": ([ROOT, change("patch", T2, names="b")], {"a": 1, "b": None}),
    "a patch waits for its record": ([change("patch", T2, 5, names="a"), ROOT], {"a": 5, "b": 1}),
    "a later dump overrules a patch": ([change("patch", T1, 5), change("record", T2, 2, lane="daily")], {"a": 2}),
    "each field has its own last patch": (
        [ROOT, change("patch", T3, 3, names="a", lane="daily"), change("patch", T2, 2, b=2)],
        {"a": 3, "b": 2},
    ),
    "a patch creates nothing": ([change("patch", T1, 1)], None),
    "a patch undoes no delete": ([ROOT, change("delete", T2), change("patch", T3, 1)], None),
    "a patch alone extends a customer": (
        [ROOT, change("patch", T1, 7, entity="usage", names="a")],
        {"u": 7, "v": None},
    ),
    "and undoes no delete there either": (
        [ROOT, change("delete", T1, entity="usage"), change("patch", T2, 7, entity="usage")],
        {"u": None},
    ),
    "a dump spares another source's fields": (
        [change("record", T1, 7, entity="usage"), change("record", T2, 2, lane="daily")],
        {"a": 2, "u": 7},
    ),
    "equal messages append": ([ROOT, *[change("record", T1, 1, entity="notes", item="n")] * 2], {"notes_count": 2}),
    "a device leaves": ([ROOT, device("record", T2, "q"), device("record", T1, "p")], {"devices_count": 0}),
    "a device arrives": ([ROOT, device("record", T2, "p"), device("record", T1, "q")], {"devices_count": 1}),
    "a device goes to nobody": ([ROOT, device("record", T1, "p"), device("record", T2)], {"devices_count": 0}),
    "a device's delete needs no owner": ([ROOT, device("record", T1, "p"), device("delete", T2)], {"devices": []}),
    "a deleted device returns to no earlier owner": (
        [ROOT, device("record", T1, "p", lane="daily"), device("record", T2, "q"), device("tombstone", 0)],
        {"devices_count": 0},
    ),
}


def known_cases():
    return [in_household(each, name) for name, (history, _) in CASES.items() for each in history]
