"""Taking erased customers out of the owner index."""

from pyspark.sql import DataFrame

from rowknit.config.names import OWNERS
from rowknit.io.cassandra import FOR_GOOD, Keyspace
from rowknit.io.connector import ANY_OWNER, WRITE_TIME, Connector
from rowknit.io.erased import Ids
from rowknit.io.generations import in_generation
from rowknit.record.cell import as_delete, claimant, event_time, order_of
from rowknit.steps.sql import literal


def claims_of(index: DataFrame, ids: Ids) -> DataFrame:
    return index.where(ids.has(claimant("cell")))


def withdraw(claims: DataFrame, connector: Connector, keyspace: Keyspace) -> None:
    """The last claim on an item becomes a delete, which at the same write time has the greater bytes."""
    rows, written = claims.localCheckpoint(), f"unix_micros({event_time(order_of('cell'))}) as {WRITE_TIME}"
    last = rows.where(f"owner = {literal(ANY_OWNER)}")
    connector.write(
        OWNERS, last.selectExpr("entity", "item", "owner", "lane", "part", f"{as_delete('cell')} as cell", written)
    )
    table = keyspace.table(in_generation(OWNERS, connector.generation))
    own = rows.where(f"owner != {literal(ANY_OWNER)}").select("entity", "item", "owner").distinct()
    delete = f"delete from {table} {FOR_GOOD} where entity = ? and item = ? and owner = ?"
    keyspace.execute_each(delete, list(map(tuple, own.collect())))
