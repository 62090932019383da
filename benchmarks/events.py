"""Web events through `archive` and `flatten`: a backlog, against a bare stream."""

import json
import random
import time
import uuid
from collections.abc import Iterator
from importlib.resources import files
from itertools import islice

from ruamel.yaml import YAML

from benchmarks import data
from benchmarks.contenders import Site
from rowknit.archive.job import ArchiveJob
from rowknit.config.event_topics import event_tables
from rowknit.config.load import load
from rowknit.config.models import Config
from rowknit.flatten.job import FlattenJob
from rowknit.io.kafka import Topics
from rowknit.io.lake import Lake
from rowknit.io.spark import session

PEAK = 5000  # Events a second.


def events() -> Iterator[bytes]:
    """Each gives about three rows. One in a thousand is rejected, and one in twenty has no experiment."""
    chance = random.Random(1)
    while True:
        variations = chance.sample("ABCD", 2 * (chance.random() > 0.05))
        event = {
            "user_id": f"C{chance.randrange(10**6)}",
            "event_timestamp": f"2024-06-01T09:{chance.randrange(60):02}:00Z" if chance.random() > 0.001 else "never",
            "session_id": f"{chance.getrandbits(64):x}",
            "event_type": chance.choice(("click", "view", "search")),
            "user": {"device_type": chance.choice(("phone", "laptop")), "platform": chance.choice(("ios", "web"))},
            "experiment": {name: chance.sample(range(100), chance.randint(1, 2)) for name in variations},
        }
        yield json.dumps(event).encode()


def project(site: Site, topic: str) -> Config:
    """With the starter's event table."""
    starter = YAML(typ="safe").load((files("rowknit._conf") / "starter" / "rowknit.yaml").read_text())
    name, kafka = f"bench_{uuid.uuid4().hex[:8]}", {"bootstrap_servers": f"127.0.0.1:{site.kafka_port}"}
    settings = {"name": name, "storage": name, "kafka": kafka, "events": {topic: starter["events"]["web.events"]}}
    (file := site.folder / f"{name}.yaml").write_text(json.dumps(settings))
    Topics(config := load(file)).create(topic, {})
    return config


def send(config: Config, values: Iterator[bytes], count: int) -> None:
    kafka, (topic,) = data.producer(config), config.events
    for number, value in enumerate(islice(values, count)):
        kafka.produce(topic, value, partition=number % 2)
        if number % 20_000 == 19_999:
            kafka.flush()
    kafka.flush()


def backlog_rates(site: Site, count: int, rounds: int) -> dict[str, list[float]]:
    """Events a second, for a bare stream, for `archive`, and for both jobs. The first rounds do not count.

    Landing is brief, so it has four times the rounds. They come first, since `flatten` leaves the JVM busy.
    """
    topic, rates = f"web.{uuid.uuid4().hex[:8]}", {name: list[float]() for name in ("baseline", "rowknit", "both")}
    send(project(site, topic), events(), count)
    for round_ in range(4 * (rounds + 1)):
        lake = Lake(session(config := project(site, topic)), config)
        for name in ("baseline", "rowknit")[:: -1 if round_ % 2 else 1]:
            start = time.monotonic()
            _bare_stream(lake, topic) if name == "baseline" else list(ArchiveJob(lake).catch_up())
            rates[name].append(count / (time.monotonic() - start))
    for _ in range(rounds + 1):
        lake = Lake(session(config := project(site, topic)), config)
        job, start = FlattenJob(lake, event_tables(config)[0]), time.monotonic()
        list(ArchiveJob(lake).catch_up())
        if sum(counts["messages"] for counts in job.catch_up()) != count:
            raise SystemExit("the event table lacks events")
        rates["both"].append(count / (time.monotonic() - start))
    return {name: values[len(values) // (rounds + 1) :] for name, values in rates.items()}


def _bare_stream(lake: Lake, topic: str) -> None:
    options = {"kafka.bootstrap.servers": lake.config.kafka.bootstrap_servers, "kafka.max.poll.records": "5000"}
    options |= {"subscribe": topic, "startingOffsets": "earliest", "includeHeaders": "true"}
    messages = lake.spark.readStream.format("kafka").options(**options, **{"kafka.fetch.max.wait.ms": "5"}).load()
    rows = messages.selectExpr("struct(topic, partition, offset, timestamp, key, headers) as metadata", "value")
    folder = f"{lake.config.storage_uri}/bare"
    writer = rows.writeStream.format("delta").option("checkpointLocation", f"{folder}/_checkpoint")
    writer.trigger(availableNow=True).start(folder).awaitTermination()
