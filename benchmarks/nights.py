"""Two full dumps: a first load, and one in which one record in twenty has other values and a later time."""

import sys
import uuid

from benchmarks import data
from benchmarks.contenders import CONTENDERS, Site, pipeline
from benchmarks.throughput import drain, result

NIGHTS = ("a first load", "the next night's dump")
_NEXT = "2024-06-02T02:00:00Z"


def rates_by_night(site: Site, customers: int, rounds: int) -> dict[str, dict[str, list[float]]]:
    """Messages a second, from Kafka to the ODM table."""
    generator = data.Generator(fields := data.entities(50, children=2))
    first = {entity: list(generator.dump(entity, customers)) for entity in fields}
    second = {entity: [_again(generator, entity, record) for record in records] for entity, records in first.items()}
    rates, results = {night: {name: list[float]() for name in CONTENDERS} for night in NIGHTS}, set()
    for round_ in range(rounds):
        for name in CONTENDERS[:: -1 if round_ % 2 else 1]:
            config = site.config(fields, {lane: uuid.uuid4().hex[:8] for lane in ("daily", "realtime")})
            with pipeline(name, config) as contender:
                for night, dump in zip(NIGHTS, (first, second), strict=True):
                    count = sum(data.fill(config, f.options.topic, dump[f.entity_name]) for f in config.feeds("daily"))
                    seconds = drain([contender.ingest("daily"), contender.odm("daily")])
                    rates[night][name].append(count / seconds)
                    print(f"  {name}, {night}: {count / seconds:,.0f} messages a second", file=sys.stderr)
                    results.add((night, result(name, contender, config, customers)))
    if len(results) != len(NIGHTS):
        raise SystemExit("the contenders stored different results")
    return rates


def _again(generator: data.Generator, entity: str, record: data.Record) -> data.Record:
    keys = {name: record[name] for name in ("customer_id", *data.KEYS[entity])}
    return generator.record(entity, 0, updated_at=_NEXT) | keys if generator.random.random() < 0.05 else record
