"""TLS for the Python driver. Like the Java driver, it checks each node against a name, and not against its address."""

import socket
import ssl
from contextlib import suppress
from typing import Any

from rowknit.config.models import Config
from rowknit.config.services import Tls
from rowknit.io.certificates import Certificates, key_password


class _ByName(ssl.SSLContext):
    listed: dict[str, str]

    def wrap_socket(self, *arguments: Any, server_hostname: str, **options: Any) -> ssl.SSLSocket:  # type: ignore[override]
        options["server_hostname"] = self.listed.get(server_hostname) or _reverse_name(server_hostname)
        return super().wrap_socket(*arguments, **options)


def tls_context(config: Config, tls: Tls) -> ssl.SSLContext:
    """A listed host has the name that it is listed by. Another node has its name in DNS, or else its address."""
    own, context = Certificates.read(config, tls), _ByName(ssl.PROTOCOL_TLS_CLIENT)
    context.listed = {address: host for host in config.cassandra.hosts for address in _addresses(host)}
    if own.authorities:
        context.load_verify_locations(cadata=own.authorities_pem)
    else:
        context.load_default_certs()
    if tls.cert:
        context.load_cert_chain(config.path(tls.cert), config.path(tls.key or tls.cert), key_password(tls))
    return context


def _addresses(host: str) -> set[str]:
    with suppress(OSError):
        return {str(found[4][0]) for found in socket.getaddrinfo(host, None)}
    return set()


def _reverse_name(address: str) -> str:
    name = socket.getnameinfo((address, 0), 0)[0]
    return name if address in _addresses(name) else address
