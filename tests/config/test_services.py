import pytest

from rowknit.errors import UsageError
from tests.support.frames import config_of

ENTITIES = "entities: {c: {key: id, fields: {id: int}, realtime: {topic: t, timestamp: _timestamp, %s}}}"
SASL = "sasl: {mechanism: plain, username: u, password: hunter2}"


@pytest.mark.parametrize(
    ("servers", "feed", "message"),
    [
        (f"kafka: {{bootstrap_servers: 'far:9092', {SASL}}}", "", "kafka: the login would cross the network"),
        ("cassandra: {hosts: far, username: u, password: hunter2}", "", "cassandra: the login would cross"),
        ("kafka: {schema_registry: {url: 'http://far', username: u, password: hunter2}}", "", "the login would cross"),
        ("kafka: {schema_registry: 'https://u:hunter2@far'}", "", "credentials under `username` and `password`"),
        ("cassandra: {password: hunter2}", "", "go together"),
        ("cassandra: {password: hunter2, password: hunter2}", "", 'duplicate key "password"'),
        ("cassandra: {password: *hunter2}", "", "undefined alias"),
        ("cassandra: {tls: {key: a.pem}}", "", "needs its `cert`"),
        ("cassandra: {replication: {east: 0}}", "", "one for each data centre"),
        ("", "format: avro", "add `schema_registry: URL`"),
        ("", "format: debezium, encodings: {idd: scale 2}", 'did you mean "id"'),
        ("", "encodings: {id: days}", "these are for `format: debezium`"),
    ],
)
def test_a_fault_is_named_and_no_secret_is(servers, feed, message):
    with pytest.raises(UsageError, match=message) as refusal:
        config_of(f"{servers}\n{ENTITIES % feed}")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("tls", "protocol"), [("true", "SASL_SSL"), ("", "SASL_SSL"), ("'${TLS:-false}'", "SASL_PLAINTEXT")]
)
def test_tls_is_a_switch_too(tls, protocol):
    config = config_of(f"kafka: {{bootstrap_servers: 'far:9092', {SASL}, tls: {tls} }}\n{ENTITIES % ''}")
    assert config.kafka.protocol == protocol
    assert "hunter2" not in repr(config)
