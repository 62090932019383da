"""What a job works with."""

from dataclasses import dataclass

from pyspark.sql import SparkSession

from rowknit.config.models import Config
from rowknit.io.cassandra import Keyspace
from rowknit.io.connector import Connector


@dataclass(frozen=True)
class Project:
    """A configuration whose tables exist, and the connections to them."""

    config: Config
    spark: SparkSession
    keyspace: Keyspace
    connector: Connector
    store_id: str  # New each time that the keyspace is made.
    generation: int = 0  # Of the entity tables.
