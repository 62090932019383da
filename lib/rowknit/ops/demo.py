"""The demo's project: the starter configuration, and generated files for it."""

import csv
import json
import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

from rowknit.local.process import free_port
from rowknit.ops.init import CONFIG_FILE, init

CUSTOMERS = 1000
DAILY = {"customer": "customers.csv", "purchase": "purchases.csv", "device": "devices.csv"}
LIVE = {"customer_rt": "changes.jsonl", "purchase_rt": "new-purchases.jsonl", "device_rt": "new-devices.jsonl"}
FLOW = "calls"
EXTRACT = "history"
VERSIONS = "select city, tier, _effective_at, _expires_at from delta.{} where customer_id = 'C1' order by 3"
EVENTS = {"web.events": "events.jsonl"}
QUERIES = (
    "select content.user.platform, count(content.coupon) as coupons from raw_web_events group by 1 order by 1",
    "select variation, count(distinct user_id) as users from fct_web_events group by 1 order by 1",
)
STORY = (
    "C1 moves to London, buys a phone, and takes over C3's device",
    "a patch makes C1 gold, and says nothing else",
    "a late record says that C1 was bronze two days ago",
    "C2 is deleted",
    "a purchase arrives with an amount that does not fit decimal(12,2)",
)

Record = dict[str, Any]
_NAMES = ("Ada Okafor", "Bram Visser", "Chen Yu", "Dara Quinn", "Elif Kaya", "Femi Adeyemi", "Greta Lind")
_CITIES = ("Leeds", "York", "Bath", "Derby", "Hull")


def make_project(wanted: Path) -> Path:
    """Returns its configuration. An earlier demo's folder may hold someone's work, so this one goes beside it."""
    folders = (wanted if number == 1 else Path(f"{wanted.absolute()}-{number}") for number in count(1))
    folder = next(folder for folder in folders if not folder.exists() or not any(folder.iterdir()))
    file = folder / CONFIG_FILE
    init(file)
    file.write_text(re.sub(r"\$\{\w+_PORT:-(\d+)\}", lambda port: str(free_port(int(port[1]))), file.read_text()))
    now = datetime.now(UTC).replace(microsecond=0)
    for name, records in zip(
        (*DAILY.values(), "survey.csv"), (*_dump(now - timedelta(hours=8)), _survey()), strict=True
    ):
        with (folder / name).open("w", newline="") as output:
            writer = csv.DictWriter(output, list(records[0]))
            writer.writeheader()
            writer.writerows(records)
    for name, records in zip((LIVE | EVENTS).values(), (*_changes(now), _events(now)), strict=True):
        (folder / name).write_text("".join(json.dumps(record, default=str) + "\n" for record in records))
    return file


def _dump(cut: datetime) -> tuple[list[Record], list[Record], list[Record]]:
    chance = random.Random(1)
    customers, purchases, devices = [], [], []
    for number in range(1, CUSTOMERS + 1):
        owner, updated = {"customer_id": f"C{number}"}, {"updated_at": cut}
        name, city = _NAMES[(number - 1) % len(_NAMES)], chance.choice(_CITIES)
        customers.append(owner | {"name": name, "city": city, "tier": "silver"} | updated)
        for index in range(chance.randint(2, 4)):
            bought = {"amount": chance.randint(500, 9000) / 100, "bought_at": cut - timedelta(chance.randint(1, 90))}
            purchases.append(owner | {"purchase_id": f"P{number}-{index + 1}"} | bought | updated)
        devices.append(owner | {"device_id": f"D{number}", "os": chance.choice(("ios", "android"))} | updated)
    return customers, purchases, devices


def _survey() -> list[Record]:
    return [{"account": f"C{number}", "rating": (number * 9) % 11} for number in range(1, CUSTOMERS, 3)]


def _events(now: datetime) -> list[Record]:
    """The last hundred have a field that no configuration names."""
    chance, events = random.Random(2), []
    for number in range(500):
        user = {"device_type": "phone", "platform": chance.choice(("android", "ios", "web"))}
        event = {"user_id": f"C{chance.randint(1, CUSTOMERS)}", "event_timestamp": now, "event_type": "click"}
        event |= {"user": user, "experiment": {name: [chance.randint(11, 19)] for name in chance.sample("ABC", 2)}}
        events.append(event | ({"coupon": "SPRING"} if number >= 400 else {}))
    return events


def _changes(now: datetime) -> Iterator[list[Record]]:
    def millis(moment: datetime) -> int:
        return int(moment.timestamp()) * 1000

    ada = {"custId": "C1", "name": _NAMES[0], "city": "London", "op": "U"}
    yield [
        ada | {"tier": "silver", "ts": millis(now - timedelta(minutes=1))},
        {"custId": "C1", "tier": "gold", "op": "P", "ts": millis(now)},
        ada | {"tier": "bronze", "ts": millis(now - timedelta(days=2))},
        {"custId": "C2", "op": "D", "ts": millis(now)},
    ]
    times = {"bought_at": now, "updated_at": now}
    yield [
        {"customer_id": "C1", "purchase_id": "P1-9", "amount": 649.5} | times,
        {"customer_id": "C3", "purchase_id": "P3-9", "amount": 1.239} | times,
    ]
    yield [{"customer_id": "C1", "device_id": "D3", "os": "ios", "updated_at": now}]
