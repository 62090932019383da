"""The checks that keep a login whole, and off the open network."""

from collections.abc import Iterator

from rowknit.config.models import Config
from rowknit.config.problems import KeyPath, Problem
from rowknit.config.services import LOOPBACK, Cassandra, Kafka, SchemaRegistry

_UNENCRYPTED = "the login would cross the network unencrypted; turn `tls` on, or accept that with `tls: false`"


def check_logins(config: Config, cut: list[KeyPath]) -> Iterator[Problem]:
    registry, at_registry = config.kafka.schema_registry, ("kafka", "schema_registry")
    servers: dict[KeyPath, Kafka | Cassandra | SchemaRegistry | None]
    servers = {("kafka",): config.kafka, ("cassandra",): config.cassandra, at_registry: registry}
    for at, server in servers.items():
        if not server or any(place[:-1] == at for place in cut):
            continue
        written = server.model_fields_set
        if len(written & {"username", "password"}) == 1:
            yield Problem(at, "a `username` and a `password` go together; add the other")
        if written & {"username", "sasl"} and "tls" not in written and not LOOPBACK.issuperset(server.hosts):
            yield Problem(at, _UNENCRYPTED)
    if registry and registry.tls and "http://" in registry.url:
        yield Problem((*at_registry, "url"), "with `tls`, it must start with https://")
