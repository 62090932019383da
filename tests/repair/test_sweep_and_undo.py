"""`sweep`, and `rebuild --from-archive`."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Event

import pytest
from confluent_kafka import TopicPartition

from rowknit.errors import RowknitError, UsageError
from rowknit.io.kafka import Topics
from rowknit.ops import refill
from rowknit.ops.prepare import prepared
from rowknit.ops.run import run
from tests.support.commands import wait_until
from tests.support.warehouse import Warehouse, picked

pytestmark = pytest.mark.slow

SHOP = """
    entities:
      customer:
        key: id
        fields: {id: string, n: int, t: bigint}
        daily: {topic: "@.c", timestamp: timestamp_millis(t), steps: [filter: "%s"]}
      devices:
        customer: id
        key: device
        fields: {id: string, device: string, t: bigint}
        daily: {topic: "@.d", timestamp: timestamp_millis(t)}
    extracts:
      log: {entity: customer, table: accumulating, to: {delta: dwh}}
"""
CUT = datetime(2024, 6, 2, tzinfo=UTC)
NIGHT = int(CUT.timestamp()) * 1000


def odm(shop):
    return {
        id_: (n, count)
        for id_, n, count, built in shop.cql("select id, n, devices_count, built_at from @.customer_odm")
        if built
    }


def test_a_sweep_removes_what_no_message_has_named_and_a_rebuild_can_leave_it_out(project):
    shop, lanes = project(SHOP % "true"), ["daily"]
    names = ["same", "older", "rejected", "cut", "gone", "back"]
    shop.send("@.c", *({"id": name, "n": 1, "t": 5} for name in names), timestamp=NIGHT - 1)
    shop.send(
        "@.d", {"id": "same", "device": "D1", "t": 5}, {"id": "same", "device": "D2", "t": 5}, timestamp=NIGHT - 1
    )
    shop.run(lanes=lanes)
    again = [{"id": "same", "n": 1, "t": 5}, {"id": "older", "n": 0, "t": 4}, {"id": "rejected", "n": "x", "t": 6}]
    shop.send("@.c", *again, timestamp=NIGHT)
    shop.send("@.c", '{"id": "cut", "n', key="cut", timestamp=NIGHT)
    shop.send("@.d", {"id": "same", "device": "D1", "t": 5}, timestamp=NIGHT)
    sweep = ("sweep", "customer", "--before", "2024-06-02")
    with pytest.raises(RowknitError, match="has yet to read 4 messages"):
        shop.command(*sweep)
    shop.run("ingest", lanes=lanes)
    with pytest.raises(RowknitError, match="2 of 6 items of customer would go, more than 2%"):
        shop.command(*sweep)
    assert shop.command(*sweep, "--dry-run").split() == ["id", "back", "gone"]
    bad = shop.facts(*sweep, "--max", "50%")["run"]
    assert shop.facts("sweep", "devices", *sweep[2:], "--max", "50")["swept"] == 1
    shop.send("@.c", {"id": "back", "n": 1, "t": 5})
    shop.run(lanes=lanes)
    kept = {name: (1, int(name == "same")) for name in names}
    assert odm(shop) == {name: row for name, row in kept.items() if name != "gone"}

    warehouse = Warehouse(shop)
    warehouse.extract("log")
    assert [(row["id"], row["_event_time"]) for row in warehouse.delta("dwh/customer") if row["_op"] == "delete"] == [
        ("gone", CUT)
    ]
    with pytest.raises(UsageError, match="is no run"):
        shop.command("rebuild", "--from-archive", "--without", "typo")
    shop.command("rebuild", "--from-archive", "--without", bad, "--max-rejects", "50")
    assert odm(shop) == kept
    warehouse.extract("log")
    assert picked(warehouse.delta("dwh/customer"), "_op") == Counter({("insert",): 6, ("update",): 1})
    shop.run("ingest", lanes=lanes)
    shop.forget_checkpoints("ingest-*")
    shop.run(lanes=lanes)
    assert odm(shop) == kept


def test_a_rebuild_undoes_a_bad_load_beside_the_streams_and_can_be_resumed(project, spark):
    shop, stop = project(SHOP % "true"), Event()
    shop.send("@.c", {"id": "A", "n": 1, "t": 1})
    shop.send("@.c", {"id": "A", "n": 666, "t": 9}, {"id": "ghost", "n": 666, "t": 9}, headers={"load": "bad"})
    shop.send("@.d", {"id": "A", "device": "D1", "t": 1})
    with prepared(shop.config):  # Cassandra lists a new table a moment before it can be read.
        pass

    def repair():
        spark._jvm.SparkSession.setActiveSession(spark._jsparkSession)
        try:
            wait_until(lambda: odm(shop) == {"A": (666, 1), "ghost": (666, 0)})
            shop.configure(SHOP % "not _headers['load'] <=> 'bad'")
            with pytest.raises(ZeroDivisionError):
                refill.refill(shop.config, on_progress=lambda *_: 1 / 0)
            assert shop.facts("status")["rebuild"]["of"] == "the entity tables"
            shop.send("@.c", {"id": "during", "n": 2, "t": 2})
            wait_until(lambda: "during" in odm(shop))
            assert refill.refill(shop.config)["messages"] == 5
            assert odm(shop) == {"A": (1, 1), "during": (2, 0)}
            shop.send("@.c", {"id": "after", "n": 3, "t": 3})
            shop.send("@.c", {"id": "ghost", "n": 666, "t": 9}, headers={"load": "bad"})
            wait_until(lambda: odm(shop) == {"A": (1, 1), "during": (2, 0), "after": (3, 0)})
        finally:
            stop.set()

    with ThreadPoolExecutor(1) as pool:
        repairing = pool.submit(repair)
        try:
            run(shop.config, ["ingest", "odm"], ["daily"], once=False, stop=stop)
        finally:
            repairing.result()
    tables = {name for (name,) in shop.cql("select table_name from system_schema.tables where keyspace_name = '@'")}
    assert {name for name in tables if name.startswith("entities")} == {
        f"entities_{each}_1" for each in ("daily", "realtime", "owners")
    }


def test_a_rebuild_refuses_an_archive_that_lacks_what_was_applied(project):
    shop = project(SHOP % "true")
    shop.send("@.c", {"id": "A", "n": 1, "t": 1}, {"id": "B", "n": 1, "t": 1})
    shop.run("ingest", lanes=["daily"])
    topics = Topics(shop.config)
    next(iter(topics.admin.delete_records([TopicPartition(shop.topic("@.c"), 0, 1)]).values())).result()
    with pytest.raises(RowknitError, match=r"the archive lacks messages of \w+\.c that ingest has applied"):
        shop.command("rebuild", "--from-archive")
    with pytest.raises(RowknitError, match="the tables would lack records"):
        shop.command("extract", "log")
