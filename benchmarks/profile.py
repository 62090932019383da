"""A large profile: 250 attributes, 5 children and 100 aggregates. rowknit is compared with itself."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import product
from typing import Any

from pyspark.sql import SparkSession

from benchmarks import data
from benchmarks.throughput import Backlog, drain
from rowknit.client import Client
from rowknit.config.load import load
from rowknit.config.models import Config
from rowknit.ingest.job import ingest_stream
from rowknit.io.cassandra import Keyspace
from rowknit.odm.job import OdmJob
from rowknit.ops.prepare import prepared

LARGE_CUSTOMER = 100_000
_CALLS = ("sum(amount)", "count(*)", "avg(amount)", "max(amount * 2)", "count(distinct date(bought_at))")
_DEVICE_CALLS = ("count(*)", "count_if(os = 'ios')", "max(updated_at)", "count(distinct os)", "min(os)")
_WINDOWS = ({}, {"within": "30d"}, {"within": "365d"}, {"within": "9999d"})


def aggregates() -> Iterator[tuple[str, dict[str, str]]]:
    for child in data.ITEMS:
        calls, by = (_DEVICE_CALLS, "updated_at") if child == "devices" else (_CALLS, "bought_at")
        for number, (window, call) in enumerate(product(_WINDOWS, calls)):
            yield f"{child}_{number}", {"of": child, "value": call} | (window and window | {"by": by})


class Profile:
    """One project, loaded once, with an ODM table for each of two sets of rules."""

    def __init__(self, backlog: Backlog) -> None:
        self._backlog, base = backlog, backlog.config()
        self.plain, self.full = _with_rules(base, "plain", {}), _with_rules(base, "full", dict(aggregates()))
        with prepared(self.plain) as (project, _):
            drain([ingest_stream(project, "daily")])

    def close(self) -> None:
        with Keyspace(self.full) as keyspace:
            keyspace.execute(f"drop keyspace {keyspace.name}")

    def customers_a_second(self, config: Config) -> float:
        with prepared(config) as (project, rules):
            stream = OdmJob(project, rules).stream("daily")
            stream.checkpoint.folder.delete()
            return self._backlog.customers / drain([stream])

    def small_batches(self, size: int, count: int) -> list[float]:
        """Medians of the later half of the batches: the seconds in all, for the plan, and with no Spark job running.

        The plan is built between asking for the stamp and calling the connector's write.
        """
        config, stamped, planned = self.full, [], []
        with prepared(config) as (project, rules):
            project.keyspace.next_stamp = _noting(
                project.keyspace.next_stamp, lambda: stamped.append(time.perf_counter())
            )
            project.connector.write = _noting(
                project.connector.write, lambda: planned.append(time.perf_counter() - stamped[-1])
            )
            kafka, query = data.producer(config), OdmJob(project, rules).stream("realtime").start(once=False)
            for batch in range(count):
                message = json.dumps({"format": 1, "entities": [list(config.entities)[batch % len(config.entities)]]})
                for number in self._backlog.generator.random.sample(range(self._backlog.customers), size):
                    kafka.produce(config.queue_topic("realtime"), message, f"C{number}", partition=0)
                kafka.flush()
                query.processAllAvailable()
            batches = [each for each in query.recentProgress if each["numInputRows"]][-count // 2 :]
            seconds = {each["batchId"]: each["durationMs"]["triggerExecution"] / 1000 for each in batches}
            outside = [total - _job_seconds(project.spark, query.runId, batch) for batch, total in seconds.items()]
            query.stop()
        return list(map(statistics.median, (seconds.values(), planned[-count // 2 :], outside)))

    def large_customer(self) -> float:
        """Seconds for the real-time lane to take in its purchases and build its row."""
        config, generator = self.full, self._backlog.generator
        records = [generator.record("purchases", 0, item, "2024-07-01T00:00:00Z") for item in range(LARGE_CUSTOMER)]
        data.fill(config, config.entities["purchases"].realtime.topic, records)
        with prepared(config) as (project, rules):
            seconds = drain([ingest_stream(project, "realtime"), OdmJob(project, rules).stream("realtime")])
        with Client(config.source.file) as client:
            row = client.get("C0")
        newest = sorted((record["bought_at"] for record in records), reverse=True)[:100]
        expected = newest, LARGE_CUSTOMER, sum(Decimal(str(record["amount"])) for record in records)
        times = [f"{item['bought_at']:%Y-%m-%dT%H:%M:%SZ}" for item in row["purchases"]]
        if (times, row["purchases_count"], row["purchases_0"]) != expected:
            raise SystemExit("the large customer's row is wrong")
        return seconds


def _noting(call: Callable[..., Any], note: Callable[[], None]) -> Callable[..., Any]:
    def noted(*arguments: Any) -> Any:
        note()
        return call(*arguments)

    return noted


def _with_rules(base: Config, table: str, rules: dict[str, Any]) -> Config:
    file = base.folder / f"{base.name}-{table}.yaml"
    odm = {"table": f"odm_{table}", "precalculations": rules}
    file.write_text(json.dumps(json.loads(base.source.file.read_text()) | {"odm": odm}))
    return load(file)


def _job_seconds(spark: SparkSession, run_id: str, batch: int) -> float:
    store, seconds = spark.sparkContext._jsc.sc().statusStore(), 0.0
    for job in map(store.job, spark.sparkContext.statusTracker().getJobIdsForGroup(run_id)):
        if job.description().get().endswith(f"batch = {batch}"):
            seconds += (job.completionTime().get().getTime() - job.submissionTime().get().getTime()) / 1000
    return seconds
