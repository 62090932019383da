"""Roughly how many customers the entity tables have. Cassandra's own estimates are minutes old."""

import math

from rowknit.config.models import LANES
from rowknit.config.names import entity_table
from rowknit.io.cassandra import Keyspace
from rowknit.io.generations import in_generation

_SAMPLE = 500
_RING = 2**64


def stored_customers(keyspace: Keyspace, generation: int) -> float:
    """In the larger table. Infinite where it cannot be told."""
    if not keyspace.execute("select partitioner from system.local")[0][0].endswith(".Murmur3Partitioner"):
        return math.inf
    return max(_partitions(keyspace, in_generation(entity_table(lane), generation)) for lane in LANES)


def _partitions(keyspace: Keyspace, table: str) -> float:
    """Tokens are spread evenly, so the share of the ring that the first few take up tells."""
    tokens = keyspace.execute(f"select distinct token(customer) from {keyspace.table(table)} limit {_SAMPLE}")
    return len(tokens) if len(tokens) < _SAMPLE else _SAMPLE * _RING / (tokens[-1][0] + _RING // 2)
