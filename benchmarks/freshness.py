"""The time from publishing a change to reading it, with all four queries running."""

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from benchmarks import data
from benchmarks.contenders import Pipeline, pipeline
from benchmarks.throughput import Backlog
from rowknit.config.models import LANES, Config

RATE = 500
_PROBE_EVERY = 50
_ENTITIES = ("customer", "purchases", "purchases", "customer", "devices")
_GIVE_UP_SECONDS = 120


def delays(name: str, backlog: Backlog, warm_up: int, seconds: int) -> list[float]:
    config = backlog.config()
    with pipeline(name, config) as contender, ThreadPoolExecutor(1) as pool:
        backlog.load(contender)
        queries = [job(lane).start(once=False) for job in (contender.ingest, contender.odm) for lane in LANES]
        probes: deque[tuple[str, float]] = deque()
        count = (warm_up + seconds) * RATE
        reading = pool.submit(_read, contender, config, probes, count // _PROBE_EVERY)
        try:
            _publish(config, backlog, probes, count)
            return reading.result()[warm_up * RATE // _PROBE_EVERY :]
        finally:
            for query in queries:
                query.stop()


def _publish(config: Config, backlog: Backlog, probes: deque[tuple[str, float]], count: int) -> None:
    """Changes to random customers. A probe marks a customer whom no other change touches."""
    topics = {feed.entity_name: feed.options.topic for feed in config.feeds("realtime")}
    kafka, generator, started = data.producer(config), backlog.generator, time.perf_counter()
    for number in range(count):
        time.sleep(max(0.0, started + number // 10 * 10 / RATE - time.perf_counter()))
        now = datetime.now(UTC).isoformat()
        if number % _PROBE_EVERY:
            entity = _ENTITIES[number % len(_ENTITIES)]
            customer = generator.random.randrange(count // _PROBE_EVERY, backlog.customers)
            record = generator.record(entity, customer, generator.random.randrange(data.ITEMS["devices"] + 1), now)
        else:
            entity = "customer"
            record = generator.record(entity, number // _PROBE_EVERY, 0, now) | {"attr_0": "probe"}
            probes.append((record["customer_id"], time.perf_counter()))
        data.send(kafka, topics[entity], record)
    kafka.flush()


def _read(contender: Pipeline, config: Config, probes: deque[tuple[str, float]], count: int) -> list[float]:
    """Only the oldest probe is polled, so that reading takes little from the two cores."""
    keyspace, found = contender.keyspace, list[float]()
    select = keyspace.prepare(f"select attr_0 from {keyspace.table(config.odm_table)} where customer_id = ?")
    while len(found) < count:
        if probes and keyspace.execute(select, [probes[0][0]]) == [("probe",)]:
            found.append(time.perf_counter() - probes.popleft()[1])
        elif probes and time.perf_counter() - probes[0][1] > _GIVE_UP_SECONDS:
            raise SystemExit("a change never reached the ODM table")
        else:
            time.sleep(0.025)
    return found
