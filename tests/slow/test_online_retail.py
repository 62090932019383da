"""The example configuration on the whole UCI Online Retail data set, where a copy is at hand."""

import json
import random
import shutil
from decimal import Decimal

import pytest

from rowknit.config.load import load
from rowknit.io.cassandra import Keyspace
from tests.support.commands import CHECKOUT, DATA, succeed

DAYS = sorted((DATA / "online-retail" / "by-day").glob("*.csv.gz"))


@pytest.mark.slow
@pytest.mark.skipif(not DAYS, reason="ROWKNIT_TEST_DATA has no online-retail/by-day")
def test_days_shuffled_and_some_twice_give_the_exact_totals(ports, tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PORT", str(ports[0]))
    monkeypatch.setenv("CASSANDRA_PORT", str(ports[1]))
    file = shutil.copy(CHECKOUT / "examples" / "online-retail" / "rowknit.yaml", tmp_path)
    chance = random.Random(1)
    days = DAYS + chance.sample(DAYS, 20)
    chance.shuffle(days)
    succeed("publish", "invoice_lines", *days, cwd=tmp_path)
    succeed("run", "--once", "--max-rejects", "0", cwd=tmp_path)

    with Keyspace(load(file)) as keyspace:
        counts, totals = zip(
            *keyspace.execute("select lines_count, total from online_retail.customer_odm"), strict=True
        )
    assert (len(counts), sum(counts), sum(totals)) == (4372, 406_829, Decimal("8300065.814"))
    row = json.loads(succeed("get", "17850", "--json", cwd=tmp_path).stdout)
    assert (row["country"], len(row["lines"])) == ("United Kingdom", 20)
