from datetime import timedelta

import pytest

from rowknit.config.event_topics import retention
from rowknit.config.load import load
from rowknit.errors import UsageError

CUSTOMER = "entities: {customer: {key: id, fields: {id: int}, daily: {topic: app.feed, timestamp: _timestamp}}}"


def configured(tmp_path, events):
    (file := tmp_path / "rowknit.yaml").write_text(f"name: shop\n{CUSTOMER}\nevents: {{{events}}}")
    return load(file)


def test_the_longest_retention_counts(tmp_path):
    config = configured(tmp_path, "app.*: {retain: 7d}, app.a*: {retain: 9d}, app.audit: ")
    topics = ("app.web", "app.ads", "app.audit", "app.feed", "other")
    assert [retention(config, topic) for topic in topics] == [timedelta(7), timedelta(9), None, None, None]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ("web: {table: {}}", 'did you mean "tables"'),
        ("web: {tables: {t: {}}}", "fields: missing"),
        ("web: {tables: {customer: {fields: {a: int}}}}", "is taken by entities.customer"),
        ("a: {tables: {t: {fields: {a: int}}}}, b: {tables: {T_rejects: {fields: {a: int}}}}", "is taken by events.a"),
        ("web: {format: avro, tables: {t: {fields: {a: int}}}}", "add `schema_registry"),
        ("web: {tables: {t: {fields: {a: int}, steps: [merge: {csv: a, key: a}]}}}", "only a flow can merge"),
        ("shop.rejects: ", "one of rowknit's own topics"),
    ],
)
def test_events_that_cannot_work(tmp_path, events, message):
    with pytest.raises(UsageError, match=message):
        configured(tmp_path, events)
