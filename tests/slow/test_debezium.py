"""Real PostgreSQL and the real connector."""

import json
import random
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial

import psycopg
import pytest
from psycopg.rows import dict_row

from rowknit import Client
from rowknit.io.kafka import Topics
from tests.support.commands import wait_until
from tests.support.postgres import debezium, postgres

SHOP = """
    entities:
      customer:
        key: id
        fields: {id: int, tier: string, notes: string, balance: "decimal(12,2)", ratio: "decimal(38,10)", born: date,
                 seen: timestamp, joined: timestamp, wakes: string, days: array<date>, photo: binary}
        realtime: {topic: "@.public.customers", format: debezium}
      orders:
        customer: owner
        key: [owner, n]
        fields: {n: int, owner: int, note: string}
        realtime: {topic: "@.public.orders", format: debezium}
      devices:
        customer: owner
        key: n
        fields: {n: int, owner: int, note: string}
        realtime: {topic: "@.public.devices", format: debezium}
"""
TABLES = """
    create table customers (id int primary key, tier text default 'basic', notes text, balance numeric(12,2),
        ratio numeric, born date, seen timestamp, joined timestamptz, wakes time(0), days date[], photo bytea);
    alter table customers alter notes set storage external, alter photo set storage external,
        alter days set storage external;
    create table orders (n int primary key, owner int not null, note text);
    alter table orders replica identity full, alter note set storage external;
    create table devices (n int primary key, owner int not null, note text not null);
"""
MARKED = (("customers", "tier"), ("orders", "note"), ("devices", "note"))
IDS = range(1, 13)


class Workload:
    def __init__(self, database):
        self.database, self.chance = database, random.Random(1)

    def customer(self):
        pick, number = self.chance.choice, self.chance.randrange(-(10**12) + 1, 10**12)
        moment = datetime(1970, 1, 1) + timedelta(milliseconds=number)
        values = {
            "tier": pick(["gold", "é'\""]),
            "notes": pick(["short", f"{number}" * 400]),
            "balance": Decimal(number).scaleb(-2),
            "ratio": Decimal(number * 10**9 + 1).scaleb(-pick([0, 3, 10])),
            **{"born": moment.date(), "seen": moment, "joined": moment.replace(tzinfo=UTC), "wakes": f"{moment:%T}"},
            "days": [date(1969, 12, 31), None, *[moment.date()] * pick([0, 700])],
            "photo": self.chance.randbytes(pick([0, 3, 3000])),
        }
        return {name: pick([value, value, value, None]) for name, value in values.items()}

    def change(self):
        table = self.chance.choice(["customers", "orders", "devices"])
        note = self.chance.choice(["a", "b" * (4000 if table == "orders" else 1)])
        key, row = (
            ("id", self.customer()) if table == "customers" else ("n", {"owner": self.chance.choice(IDS), "note": note})
        )
        one, other = self.chance.sample(IDS, 2)
        some = dict(self.chance.sample(list(row.items()), 1))
        moved = (row if table == "customers" else {}) | {key: other}  # The log must have all of a row with a new key.
        kind = self.chance.choice(["insert", "insert", some, some, some, moved, "delete"])
        with suppress(psycopg.errors.UniqueViolation), self.database.transaction():
            if kind == "insert":
                marks = ", %s" * len(row)
                self.database.execute(
                    f"insert into {table} ({key}, {', '.join(row)}) values (%s{marks})", [one, *row.values()]
                )
            elif kind == "delete":
                self.database.execute(f"delete from {table} where {key} = %s", [one])
            else:
                settings = ", ".join(f"{name} = %s" for name in kind)
                self.database.execute(f"update {table} set {settings} where {key} = %s", [*kind.values(), one])

    def run(self, transactions):
        for _ in range(transactions):
            with self.database.transaction():
                for _ in range(self.chance.choice([1, 5])):
                    self.change()


def rows_with(shop, table, value):
    topics, topic = Topics(shop.config), shop.topic(f"@.public.{table}")
    messages = topics.read(topic, topics.offsets(topic, end=True)) if topic in topics else ()
    rows = (json.loads(each.value())["payload"]["after"] for each in messages if each.value())
    return sum(value in row.values() for row in rows if row)


def check(shop, expected):
    assert shop.rejects() == []
    with Client(shop.file) as client:
        stored = {id_: row for id_ in IDS if (row := client.get(id_))}
    assert stored.keys() == expected.keys()
    for id_, row in stored.items():
        row |= {child: sorted(row[child], key=lambda item: item["n"]) for child in ("orders", "devices")}
        assert {name: row[name] for name in expected[id_]} == expected[id_]


def source_rows(database):
    rows = {}
    for row in database.execute("select * from customers"):
        row |= {"seen": row["seen"] and row["seen"].replace(tzinfo=UTC), "wakes": row["wakes"] and str(row["wakes"])}
        for child in ("orders", "devices"):
            row[child] = database.execute(f"select * from {child} where owner = %s order by n", [row["id"]]).fetchall()
        rows[row["id"]] = row
    return rows


@pytest.mark.slow
def test_after_a_random_workload_the_odm_table_equals_the_source(project, tmp_path):
    shop = project(SHOP)
    with (
        postgres() as port,
        psycopg.connect(
            host="127.0.0.1", port=port, user="postgres", autocommit=True, row_factory=dict_row
        ) as database,
    ):
        database.execute(TABLES)
        workload = Workload(database)
        workload.run(60)
        connector = partial(debezium, tmp_path, shop.ports[0], port, shop.name)

        def is_streaming():
            return database.execute("select from pg_replication_slots where active").rowcount

        def catch_up(mark):
            changed = {
                table: database.execute(f"update {table} set {name} = %s", [mark]).rowcount for table, name in MARKED
            }
            wait_for(mark, changed, 1)
            return changed

        def wait_for(mark, changed, times):
            for table, count in changed.items():
                wait_until(lambda table=table, count=count: rows_with(shop, table, mark) >= count * times, 120)

        with connector() as server:
            while not is_streaming() and server.process():
                workload.run(1)  # So that changes are committed as the snapshot begins.
                time.sleep(0.1)
            workload.run(100)
            catch_up("saved")
            server.stop()
        with connector():
            workload.run(100)
            changed = catch_up("sent twice")
        wait_until(lambda: not is_streaming())
        workload.run(30)
        with connector():
            wait_for("sent twice", changed, 2)
            changed = catch_up("in a second snapshot")
        shop.run(lanes=["realtime"])
        check(shop, source_rows(database))

        (tmp_path / "offsets").unlink()
        with connector():
            wait_for("in a second snapshot", changed, 2)
            workload.run(50)
            catch_up("last")
        shop.run(lanes=["realtime"])
        check(shop, source_rows(database))
    assert rows_with(shop, "customers", "__debezium_unavailable_value")
