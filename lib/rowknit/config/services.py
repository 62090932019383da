"""The servers that a project uses, and how to be let in."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, PositiveInt, SecretStr, model_validator

from rowknit.config.scalars import Name, Servers, Words
from rowknit.config.section import Section

LOOPBACK = {"127.0.0.1", "localhost"}


class Tls(Section):
    """Paths of PEM files."""

    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    key_password: SecretStr | None = None

    @model_validator(mode="after")
    def _key_has_cert(self) -> Self:
        if (self.key or self.key_password) and not self.cert:
            raise ValueError("a `key` needs its `cert`")
        return self


def _switch(written: Any) -> Any:
    """A key with nothing under it is on."""
    return {"true": {}, "none": {}, "false": None}.get(str(written).lower(), written)


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s@,]+(, ?https?://[^\s@,]+)*", text):  # Not repeated: it may hold a password.
        raise ValueError("write https://host:port, with any credentials under `username` and `password`")
    return text


def _factors(written: Any) -> dict[str | None, int]:
    factors = written if isinstance(written, dict) else {None: written}
    if not factors or not all(re.fullmatch(r"[1-9]\d?", str(factor)) for factor in factors.values()):
        raise ValueError("write a number of replicas, or one for each data centre, as in {east: 3, west: 3}")
    return {name: int(factor) for name, factor in factors.items()}


class _Secured(Section):
    tls: Annotated[Tls | None, BeforeValidator(_switch)] = None


class _WithLogin(_Secured):
    username: str | None = None
    password: SecretStr = SecretStr("")


class Sasl(Section):
    mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], BeforeValidator(lambda name: str(name).upper())
    ] = Field(description="PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
    username: str
    password: SecretStr = Field(description='it, as in `password: "${KAFKA_PASSWORD}"`')


class SchemaRegistry(_WithLogin):
    url: Annotated[str, AfterValidator(_url)]

    @property
    def hosts(self) -> list[str]:
        """Those that it reaches without TLS."""
        return re.findall(r"http://([^:/,]+)", self.url)


class Kafka(_Secured):
    bootstrap_servers: Servers = "127.0.0.1:9092"
    replication: PositiveInt | None = None
    partitions: PositiveInt = 2
    sasl: Sasl | None = None
    schema_registry: Annotated[
        SchemaRegistry | None, BeforeValidator(lambda written: {"url": written} if type(written) is str else written)
    ] = None

    @property
    def hosts(self) -> list[str]:
        return [server.strip().rpartition(":")[0] for server in self.bootstrap_servers.split(",")]

    @property
    def protocol(self) -> str:
        return "SASL_" * bool(self.sasl) + ("SSL" if self.tls else "PLAINTEXT")


class Cassandra(_WithLogin):
    hosts: Words = Field(default=["127.0.0.1"], min_length=1)
    port: int = Field(default=9042, ge=1, le=65535)
    keyspace: Name | None = None
    datacenter: str | None = None
    replication: Annotated[dict[str | None, int], PlainValidator(_factors)] = {}  # None is the local data centre.
