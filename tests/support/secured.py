"""Kafka and Cassandra that demand TLS, a client certificate and a login, and let that login create nothing."""

from contextlib import contextmanager, suppress

import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives import serialization as pem

from rowknit.config.load import load
from rowknit.errors import RowknitError
from rowknit.io.cassandra import Keyspace
from rowknit.local.process import free_port
from rowknit.local.servers import Servers
from tests.support.commands import wait_until

MARKER = "hunter2"  # In every secret.
PASSWORD = f'{MARKER} "\\;='

_KAFKA = r"""
listeners=OUTSIDE://127.0.0.1:$port,PLAINTEXT://127.0.0.1:{inside},CONTROLLER://127.0.0.1:$controller_port
advertised.listeners=OUTSIDE://localhost:$port,PLAINTEXT://127.0.0.1:{inside}
listener.security.protocol.map=OUTSIDE:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.outside.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
  user_jobs="hunter2 \\"\\\\;=";
listener.name.outside.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.outside.ssl.client.auth=required
ssl.keystore.type=PEM
ssl.keystore.location={folder}/server.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/ca.pem
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
"""
_CASSANDRA = """
authenticator: PasswordAuthenticator
authorizer: CassandraAuthorizer
permissions_validity: 200ms
client_encryption_options:
  enabled: true
  require_client_auth: true
  ssl_context_factory: {{class_name: org.apache.cassandra.security.PEMBasedSslContextFactory}}
  keystore: {folder}/server.pem
  truststore: {folder}/ca.pem
"""


class Secured:
    def __init__(self, folder):
        self.folder, self.ports, self._inside = folder, (free_port(), free_port()), free_port()
        authority = trustme.CA(key_type=trustme.KeyType.RSA)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
        self.certificate = authority.issue_cert("localhost", key_type=trustme.KeyType.RSA)
        client = authority.issue_cert("jobs.example")
        client.cert_chain_pems[0].write_to_path(folder / "client.pem")
        keys = [pem.load_pem_private_key(each.private_key_pem.bytes(), None) for each in (self.certificate, client)]
        plain = [key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()) for key in keys]
        (folder / "server.pem").write_bytes(plain[0] + self.certificate.cert_chain_pems[0].bytes())
        locked = pem.BestAvailableEncryption(MARKER.encode())
        (folder / "client.key").write_bytes(keys[1].private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, locked))
        self.key_text = plain[1].decode().splitlines()[2]
        self.tls = (
            f"{{ca: {folder}/ca.pem, cert: {folder}/client.pem, key: {folder}/client.key, key_password: {MARKER}}}"
        )

    def settings(self):
        kafka = _KAFKA.format(folder=self.folder, inside=self._inside)
        return {"kafka.properties": kafka, "cassandra.yaml": _CASSANDRA.format(folder=self.folder)}

    def admin(self):
        return AdminClient({"bootstrap.servers": f"127.0.0.1:{self._inside}"})

    def as_dba(self, *statements):
        login = f"hosts: localhost, port: {self.ports[1]}, username: cassandra, password: cassandra, tls: {self.tls}"
        file = self.folder / "dba.yaml"
        file.write_text(f"name: dba\ncassandra: {{{login}}}\nentities: {{c: {{key: id, fields: {{id: int}}}}}}")
        with Keyspace(load(file)) as keyspace:
            return [keyspace.execute(statement) for statement in statements]

    def add_user(self):
        def created():
            with suppress(RowknitError):  # Cassandra makes its superuser a while after it starts.
                return self.as_dba(f"create role jobs with login = true and password = '{PASSWORD}'")

        wait_until(created)
        admin, scram = self.admin(), ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        admin.alter_user_scram_credentials([UserScramCredentialUpsertion("jobs", scram, PASSWORD.encode())])[
            "jobs"
        ].result()
        rights = [
            AclBinding(
                ResourceType.TOPIC,
                "shop",
                ResourcePatternType.PREFIXED,
                "User:jobs",
                "*",
                right,
                AclPermissionType.ALLOW,
            )
            for right in (AclOperation.READ, AclOperation.WRITE)
        ]
        for answer in admin.create_acls(rights).values():
            answer.result()


@contextmanager
def secured_servers(folder):
    secured = Secured(folder)
    servers = Servers(folder, secured.settings())
    servers.up(*secured.ports)
    try:
        secured.add_user()
        yield secured
    finally:
        servers.down()
