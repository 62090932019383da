"""One current record per customer in Cassandra, from daily and real-time Kafka feeds."""

from typing import TYPE_CHECKING, Any

from rowknit.errors import RowknitError

if TYPE_CHECKING:
    from rowknit.client import Client

__all__ = ["Client", "RowknitError"]


def __getattr__(name: str) -> Any:
    if name != "Client":
        raise AttributeError(name)
    from rowknit.client import Client  # On first use: the Cassandra driver would slow every command's start.

    return Client
