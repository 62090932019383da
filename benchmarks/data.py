"""Generated customers and their children, and the topics that hold them."""

import json
import random
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from confluent_kafka import Producer

from rowknit.config.models import Config
from rowknit.io.kafka import Topics
from rowknit.io.kafka_access import client_settings

Record = dict[str, Any]
ITEMS = {"purchases": 10, "devices": 2, "payments": 4, "claims": 2, "bookings": 4}  # For each customer.
KEYS = {"customer": [], **{child: [f"{child[:-1]}_id"] for child in ITEMS}}  # After customer_id.
_MIX = ("string", "int", "string", "double", "string", "boolean", "bigint", "string", "decimal(12,2)", "timestamp")
_DUMP_TIME = "2024-06-01T02:00:00Z"


def entities(width: int, *, children: int) -> dict[str, dict[str, str]]:
    shared = {"customer_id": "string", "updated_at": "timestamp"}
    fields = {"customer": shared | {f"attr_{index}": _MIX[index % len(_MIX)] for index in range(width - len(shared))}}
    for child in list(ITEMS)[:children]:
        own = {"os": "string"} if child == "devices" else {"amount": "decimal(12,2)", "bought_at": "timestamp"}
        fields[child] = shared | {KEYS[child][0]: "string"} | own
    return fields


class Generator:
    def __init__(self, fields: dict[str, dict[str, str]]) -> None:
        self.fields, self.random = fields, random.Random(1)
        self._pools = {type_: [self._value(type_) for _ in range(20_000)] for type_ in dict.fromkeys(_MIX)}

    def record(self, entity: str, customer: int, item: int = 0, updated_at: str = _DUMP_TIME) -> Record:
        record = {name: self.random.choice(self._pools[type_]) for name, type_ in self.fields[entity].items()}
        record |= {"customer_id": f"C{customer}", "updated_at": updated_at}
        record |= {name: f"{name[0].upper()}{customer}-{item}" for name in KEYS[entity]}
        return record | ({"os": self.random.choice(("ios", "android"))} if entity == "devices" else {})

    def dump(self, entity: str, customers: int) -> Iterator[Record]:
        """Every record of an entity, shuffled."""
        each = ITEMS.get(entity, 1)
        for number in self.random.sample(range(customers * each), customers * each):
            yield self.record(entity, *divmod(number, each))

    def _value(self, type_: str) -> Any:
        number = self.random.randrange(10**6)
        return {
            "string": f"{self.random.getrandbits(48):x}",
            "int": number,
            "bigint": number * 7919,
            "double": number / 1000,
            "boolean": number % 2 == 0,
            "decimal(12,2)": number / 100,
            "timestamp": f"{datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=number):%Y-%m-%dT%H:%M:%SZ}",
        }[type_]


def producer(config: Config) -> Producer:
    return Producer(client_settings(config) | {"compression.type": "lz4", "linger.ms": 5})


def send(kafka: Producer, topic: str, record: Record, value: bytes | None = None) -> None:
    kafka.produce(topic, value or json.dumps(record, separators=(",", ":")), record["customer_id"])


def fill(
    config: Config, topic: str, records: Iterable[Record], encode: Callable[[Record, int], bytes] | None = None
) -> int:
    Topics(config).create(topic, {})
    kafka, count = producer(config), 0
    for count, record in enumerate(records, 1):
        send(kafka, topic, record, encode and encode(record, count))
        if count % 20_000 == 0:
            kafka.flush()
    kafka.flush()
    return count
