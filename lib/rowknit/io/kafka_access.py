"""How to reach Kafka and be let in, for librdkafka and for Spark's Java client. Both check host names by default."""

import logging
from typing import Any

from rowknit.config.models import Config
from rowknit.io.certificates import Certificates

_LOGIN_MODULES = {"PLAIN": "plain.PlainLoginModule", "SCRAM": "scram.ScramLoginModule"}


def client_settings(config: Config) -> dict[str, Any]:
    kafka = config.kafka
    settings = {"bootstrap.servers": kafka.bootstrap_servers, "security.protocol": kafka.protocol}
    if sasl := kafka.sasl:
        settings["sasl.mechanism"] = sasl.mechanism
        settings |= {"sasl.username": sasl.username, "sasl.password": sasl.password.get_secret_value()}
    if kafka.tls:
        own = Certificates.read(config, kafka.tls)
        pems = {"ca": own.authorities_pem, "certificate": own.chain_pem, "key": own.key_pem}
        settings |= {f"ssl.{name}.pem": pem for name, pem in pems.items() if pem}
    return {**settings, "reconnect.backoff.max.ms": 2000, "logger": logging.getLogger("librdkafka")}


def spark_options(config: Config) -> dict[str, str]:
    """The certificates go as text, so that executors need no files."""
    kafka = config.kafka
    options = {"bootstrap.servers": kafka.bootstrap_servers, "security.protocol": kafka.protocol}
    if sasl := kafka.sasl:
        module = f"org.apache.kafka.common.security.{_LOGIN_MODULES[sasl.mechanism.partition('-')[0]]}"
        login = f"username={_quoted(sasl.username)} password={_quoted(sasl.password.get_secret_value())}"
        options |= {"sasl.mechanism": sasl.mechanism, "sasl.jaas.config": f"{module} required {login};"}
    if kafka.tls:
        own = Certificates.read(config, kafka.tls)
        if own.authorities:
            options |= {"ssl.truststore.type": "PEM", "ssl.truststore.certificates": own.authorities_pem}
        if own.key:
            options |= {"ssl.keystore.type": "PEM", "ssl.keystore.certificate.chain": own.chain_pem}
            options["ssl.keystore.key"] = own.key_pem
    return {f"kafka.{name}": value for name, value in options.items()}


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\r") + '"'
