"""Seeded random histories, against the plain-Python model."""

import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import model
from tests.support.histories import KEEP, LISTS, configuration, histories, publish, stored_rows
from tests.support.warehouse import Warehouse, in_postgres, picked

VALUES = {"customer": "ab", "orders": "ab", "usage": "uv", "devices": "ab", "notes": "ab"}
EPOCH = datetime.fromtimestamp(0, UTC)


def shuffled(count, seed):
    changes = histories(count, seed)
    random.Random(seed).shuffle(changes)
    return changes


def live(changes, entity, precedence):
    records = (model.current(each, precedence) for key, each in model.by_key(changes).items() if key[0] == entity)
    return Counter((r.customer, r.item, r.a, r.b) for r in records if r and r.customer)


def records(rows, entity):
    return picked([{"item": None} | row for row in rows], "id", "item", *VALUES[entity])


@pytest.mark.parametrize("precedence", ["timestamp", pytest.param("realtime", marks=pytest.mark.slow)])
def test_late_changes_take_their_place_in_an_accumulating_table(project, postgres_port, precedence):
    entities = ["customer", *(["orders", "usage", "notes"] if precedence == "realtime" else ["devices"])]
    to = in_postgres(postgres_port) if precedence == "realtime" else "{delta: dwh}"
    extract = f"extracts: {{log: {{entity: customer, children: {entities[1:]}, table: accumulating, to: {to}}}}}"
    shop, published = project(configuration(precedence) + extract), []
    warehouse, changes = Warehouse(shop, postgres_port), shuffled(150, 11)
    for part in (changes[::2], changes[1::2]):
        published += publish(shop, part)
        warehouse.extract("log")
    for entity in entities:
        expected = Counter(
            (values[0] if values else key[1], each[0].item, *(values or [None] * 3)[1:], number, op, time)
            for key, each in model.by_key(published).items()
            if key[0] == entity
            for number, (op, time, values) in enumerate(model.versions(each, precedence), 1)
        )
        assert len(expected) > 50
        rows = warehouse.postgres(entity) if precedence == "realtime" else warehouse.delta(f"dwh/{entity}")
        rows = [{"item": None, "ms": (row["_event_time"] - EPOCH) // timedelta(milliseconds=1)} | row for row in rows]
        assert picked(rows, "id", "item", *VALUES[entity], "_version", "_op", "ms") == expected
    if precedence == "timestamp":
        assert warehouse.extract("log", "--full")["changes"] == 0


@pytest.mark.slow
def test_periodic_tables_give_the_state_at_each_run_and_a_transaction_table_equals_the_odm(project, postgres_port):
    extracts = f"""
    extracts:
      past: {{entity: devices, table: periodic, to: {in_postgres(postgres_port)}}}
      now: {{entity: odm, to: {{parquet: now}}}}
    """
    shop, published, states = project(configuration("timestamp") + extracts), [], {}
    warehouse, changes = Warehouse(shop, postgres_port), shuffled(100, 12)
    for index in range(3):
        published += publish(shop, changes[index::3])
        states[EPOCH + timedelta(microseconds=warehouse.extract("past")["run_id"])] = list(published)
        if index:
            warehouse.extract("now")
    rows = warehouse.postgres("devices")
    for time, seen in states.items():
        then = [row for row in rows if row["_effective_at"] <= time < (row["_expires_at"] or datetime.now(UTC))]
        assert records(then, "devices") == live(seen, "devices", "timestamp")

    rows = {row.pop("id"): row for row in warehouse.parquet("now/odm")}
    for field in (*LISTS, "offer_failed", "failed_rules"):
        lists = defaultdict(list)
        for row in sorted(warehouse.parquet(f"now/odm__{field}"), key=lambda row: row["_position"]):
            lists[row["id"]].append(row.get("value") or {name: row[name] for name in ("id", "item", "a", "b")})
        for id_, row in rows.items():
            row.pop("_extracted_at", None)
            row |= {"id": id_, field: lists[id_] or (None if field == "failed_rules" else [])}
    shop.run()
    assert rows == stored_rows(shop) == model.odm(published, "timestamp", KEEP)
