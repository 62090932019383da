"""`Client.get`, beside a prepared query whose JSON columns go through `json.loads`."""

import json
import time

from cassandra import ConsistencyLevel
from cassandra.cluster import Cluster
from cassandra.query import dict_factory

from benchmarks.contenders import CONTENDERS, pipeline
from benchmarks.throughput import Backlog
from rowknit.client import Client


def reads_a_second(backlog: Backlog, rounds: int) -> dict[str, list[float]]:
    """One at a time. The two take turns, and the first round does not count."""
    config, rates = backlog.config(), {name: list[float]() for name in CONTENDERS}
    with pipeline("rowknit", config) as contender, Cluster(port=config.cassandra.port, protocol_version=4) as cluster:
        backlog.load(contender)
        session = cluster.connect(config.keyspace)
        session.row_factory = dict_factory
        select = session.prepare(f"select * from {config.odm_table} where customer_id = ?")
        select.consistency_level = ConsistencyLevel.LOCAL_QUORUM

        def by_hand(customer: str) -> dict[str, object]:
            row = session.execute(select, [customer]).one()
            return row | {name: json.loads(row[name]) for name in config.lists}

        with Client(config.source.file) as client:
            for _ in range(rounds + 1):
                for name, get in zip(CONTENDERS, (by_hand, client.get), strict=True):
                    start = time.perf_counter()
                    if not all(get(f"C{number}")["purchases"] for number in range(backlog.customers)):
                        raise SystemExit("a row lacks its purchases")
                    rates[name].append(backlog.customers / (time.perf_counter() - start))
    return {name: values[1:] for name, values in rates.items()}
