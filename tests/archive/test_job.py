import os
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Event

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from rowknit.archive.job import ArchiveJob
from rowknit.errors import RowknitError
from rowknit.io import upkeep
from rowknit.io.delta_table import State
from rowknit.io.kafka import Topics
from rowknit.io.kafka_access import client_settings
from rowknit.io.lake import Lake
from rowknit.ops.lake_jobs import archive_loops, only_copy
from tests.support.events import places, stored, table

RAW = "raw/@.a"


def test_every_byte_is_kept_and_a_pattern_finds_new_topics(project, spark):
    shop = project("events: {'@.*': }")
    values = [b'{"a": 1}', b"{not json", None, b"\0\xff\xfe", b"", b"x" * 2_000_000]
    shop.send("@.a", *values, key=b"\xff", headers=[("h", b"\x80"), ("h", None)], timestamp=1717228800123)
    job = ArchiveJob(Lake(spark, shop.config))
    assert [counts["messages"] for counts in job.catch_up()] == [6]
    rows = sorted(stored(shop, RAW), key=lambda row: row["metadata"]["offset"])
    assert [row["content"] for row in rows] == values
    assert abs(rows[0]["metadata"].pop("archived_at").timestamp() - time.time()) < 300
    assert rows[0]["metadata"] == {
        **{"topic": shop.topic("@.a"), "topic_id": Topics(shop.config).identity(shop.topic("@.a"))},
        **{"partition": 0, "offset": 0, "timestamp": datetime(2024, 6, 1, 8, 0, 0, 123000, UTC), "key": b"\xff"},
        "headers": [{"key": "h", "value": b"\x80"}, {"key": "h", "value": None}],
    }
    assert table(shop, RAW).protocol().min_reader_version == 1

    shop.send("@.new", b"1")
    shop.send("@.rejects", b"rowknit's own")
    list(job.catch_up())
    assert Lake(spark, shop.config).topics() == [shop.topic("@.a"), shop.topic("@.new")]
    assert table(shop, RAW).version() == 0


def test_each_message_lands_once_through_a_crash_two_copies_and_new_partitions(project, spark, monkeypatch):
    shop = project("archive: {max_records: 4}\nevents: {'@.a': }")
    shop.send_all([{"topic": "@.a", "value": b"x", "partition": n % 2} for n in range(10)])

    def crash_on_second(self, marks, commit=State.commit):
        monkeypatch.setattr(State, "commit", lambda *_: 1 / 0)
        commit(self, marks)

    monkeypatch.setattr(State, "commit", crash_on_second)
    with pytest.raises(ZeroDivisionError):
        shop.run("archive")
    monkeypatch.undo()
    before = len(places(shop, RAW))
    assert 0 < before < 10

    admin = AdminClient(client_settings(shop.config))
    admin.create_partitions([NewPartitions(shop.topic("@.a"), 3)])[shop.topic("@.a")].result()
    shop.send("@.a", b"x", partition=2)
    lake, landed = Lake(spark, shop.config), Counter()
    copies = [loop for _ in range(2) for loop in archive_loops(lake, accept_loss=False)[0]]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda loop: loop.run(lake, Event(), True, lambda counts, _: landed.update(counts)), copies))
    assert places(shop, RAW) == [(0, n) for n in range(5)] + [(1, n) for n in range(5)] + [(2, 0)]
    assert landed["messages"] == 11 - before
    with only_copy(shop.config, "archive"), pytest.raises(RowknitError, match="running already"):
        shop.run("archive")


def test_aborted_and_open_transactions_are_not_landed(project):
    shop = project("events: {'@.a': }")
    shop.send("@.a", b"plain")
    producer = Producer(client_settings(shop.config) | {"transactional.id": shop.name})
    producer.init_transactions()
    for value in (b"aborted", b"open"):
        producer.begin_transaction()
        producer.produce(shop.topic("@.a"), value, partition=0)
        producer.flush()
        if value == b"aborted":
            producer.abort_transaction()
    shop.run("archive")
    assert [row["content"] for row in stored(shop, RAW)] == [b"plain"]
    producer.commit_transaction()
    time.sleep(1)  # The broker writes the commit's marker after it has answered.
    shop.run("archive")
    assert sorted(row["content"] for row in stored(shop, RAW)) == [b"open", b"plain"]


@pytest.mark.slow
def test_messages_that_kafka_lost_stop_the_job_until_that_is_accepted(project):
    shop = project("events: {'@.a': }")
    topic, admin = shop.topic("@.a"), AdminClient(client_settings(shop.config))
    shop.send("@.a", b"kept")
    shop.run("archive")
    shop.send("@.a", b"lost", b"after the gap")
    next(iter(admin.delete_records([TopicPartition(topic, 0, 2)]).values())).result()
    with pytest.raises(RowknitError, match="no longer has up to 1 messages"):
        shop.run("archive")
    shop.command("run", "--once", "--accept-loss")

    admin.delete_topics([topic])[topic].result()
    time.sleep(1)
    shop.send("@.a", b"anew")
    with pytest.raises(RowknitError, match="was deleted since"):
        shop.run("archive")
    shop.command("run", "--once", "--accept-loss")
    shop.run("archive")
    assert sorted(row["content"] for row in stored(shop, RAW)) == [b"after the gap", b"anew", b"kept"]


@pytest.mark.slow
def test_upkeep_merges_small_files_and_later_deletes_them(project, monkeypatch):
    shop = project("archive: {max_records: 1}\nevents: {'@.a': }")
    monkeypatch.setattr(upkeep, "_CROWD", 3)
    shop.send("@.a", b"1", b"2", b"3")
    shop.run("archive")
    folder = shop.file.parent / "data" / shop.topic(RAW)
    (live,) = table(shop, RAW).file_uris()
    stray = shutil.copy(live, folder / "part-of-a-crashed-batch.parquet")
    two_days_ago = time.time() - 2 * 24 * 3600
    os.utime(stray, (two_days_ago, two_days_ago))
    monkeypatch.setattr(upkeep, "_DAY", 0)
    shop.run("archive")
    assert not stray.exists()
    assert len(list(folder.glob("*.parquet"))) == 4  # A reader may still be at the merged ones.
    assert places(shop, RAW) == [(0, 0), (0, 1), (0, 2)]
