"""Random histories. Every number comes from a tiny range, so that ties are the rule."""

import json
from dataclasses import replace

from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

from tests.support.model import Change

START = 1_700_000_000_000
KEEP = 2
LISTS = ("orders", "devices", "notes")
COLUMNS = (
    *("id", "a", "b", "u", "v", *LISTS, *(f"{name}_count" for name in LISTS)),
    *("total", "recent", "share", "offer", "offer_failed", "failed_rules"),
)

_moments = st.integers(START, START + 2)
_values = st.none() | st.integers(0, 9)


def _changes(entity, items, kinds, owners="ppq", lanes=("daily", "realtime")):
    return st.builds(
        Change,
        entity=st.just(entity),
        customer=st.sampled_from(owners),
        item=st.sampled_from(items),
        lane=st.sampled_from(lanes),
        kind=st.sampled_from(["record"] * 6 + kinds),
        time=_moments | st.just(-1),
        sequence=st.sampled_from([None, None, 0, 1, -1, 16]),
        sent=_moments,
        partition=st.integers(0, 1),
        a=_values,
        b=_values,
        names=st.sampled_from(["a", "b", "ab"]),
    )


_ANY = ["patch"] * 4 + ["delete", "tombstone", "bad"]
_HISTORY = st.tuples(
    st.lists(_changes("customer", [None], _ANY), min_size=3, max_size=8),
    st.lists(_changes("orders", "xyz", _ANY), max_size=12),
    st.lists(_changes("usage", [None], _ANY + ["patch"] * 4), max_size=4),
    st.lists(_changes("devices", "xxy", ["delete", "tombstone", "bad"], owners=[*"ppqq", None]), max_size=8),
    st.lists(_changes("notes", "x", ["tombstone"], lanes=["realtime"]), max_size=3),
)


def in_household(change, name):
    """Its customers and devices get names of their own, so that many histories can share a run."""
    item = f"{name}-{change.item}" if change.entity == "devices" else change.item
    return replace(change, customer=change.customer and f"{name}-{change.customer}", item=item)


def histories(count, random_seed):
    """Each has two customers. They share a run, because a run takes seconds however little it holds."""
    found = []

    @seed(random_seed)
    @settings(max_examples=count, phases=[Phase.generate], database=None)
    @given(_HISTORY)
    def collect(history):
        found.append([in_household(change, f"H{len(found)}") for changes in history for change in changes])

    collect()
    return [change for history in found for change in history]


def configuration(precedence, max_records=100_000, prefix="@"):
    def feeds(entity, *options, lanes=("daily", "realtime")):
        rest = "fields: {id: string, item: string, a: int, b: int, t: bigint, s: bigint, op: string}, "
        rest += ", ".join(["timestamp: timestamp_millis(t), sequence: s", *options])
        return ", ".join(f'{lane}: {{topic: "{prefix}.{entity}.{lane}", {rest}}}' for lane in lanes)

    deletes, patches = "delete_when: op = 'delete'", "patch_when: op = 'patch'"
    listed = f"customer: id, keep: {{last: {KEEP}}}, fields: {{id: string, item: string, a: int, b: int}}"
    return f"""
    lanes: {{daily: {{max_records: {max_records}, every: 0s}}, realtime: {{max_records: {max_records}}}}}
    entities:
      customer: {{key: id, fields: {{id: string, a: int, b: int}}, {feeds("customer", deletes, patches)}}}
      orders: {{key: [id, item], {listed}, {feeds("orders", deletes, patches)}}}
      usage: {{customer: id, key: id, fields: {{id: string, u: int, v: int}},
               {feeds("usage", deletes, patches, "steps: [set: {u: a, v: b}]")}}}
      devices: {{key: item, {listed}, {feeds("devices", deletes)}}}
      notes: {{{listed}, {feeds("notes", lanes=["realtime"])}}}
    odm:
      precedence: {precedence}
      precalculations:
        total: {{of: orders, value: sum(a)}}
        recent: {{of: devices, value: count(*), within: 18000d}}
        share: 12 div a
        offer: {{eligible: {{spends: total > 3, shares: "coalesce(share, 1) > 0"}}}}
    """


def key_and_value(change):
    key = {"id": change.customer} | ({"item": change.item} if change.item else {})
    if change.entity == "devices" and change.kind != "record":
        key = {"item": change.item}
    value = key | {"t": change.time, "s": change.sequence, "op": change.kind}
    value |= {name: getattr(change, name) for name in {"record": "ab", "patch": change.names}.get(change.kind, "")}
    value |= {"a": 0.5} if change.kind == "bad" else {}
    return key if change.item else change.customer, None if change.kind == "tombstone" else value


def publish(project, changes):
    """Returns the changes with the offsets that Kafka gave them."""
    messages = []
    for change in changes:
        key, value = key_and_value(change)
        topic = f"@.{change.entity}.{change.lane}"
        messages.append(
            {"topic": topic, "key": key, "value": value, "partition": change.partition, "timestamp": change.sent}
        )
    return [replace(change, offset=offset) for change, offset in zip(changes, project.send_all(messages), strict=True)]


def with_lists(row):
    return row | {name: json.loads(row[name]) for name in LISTS}


def stored_rows(project):
    """The ODM table, by plain CQL, in the model's form."""
    rows = {}
    for *values, built_at in project.cql(f"select {', '.join(COLUMNS)}, built_at from @.customer_odm"):
        if built_at:
            rows[values[0]] = with_lists(dict(zip(COLUMNS, values, strict=True)))
        elif any(value is not None for value in values[1:]):
            # Only while the jobs run, between a write of some columns and the whole row's. No model has this.
            rows[values[0]] = f"left behind: {values}"
    return rows
