from datetime import date
from threading import Event

from rowknit.ops.run import run
from tests.support.registry import record, schema_registry

SHOP = """
    entities:
      customer:
        key: id
        fields: {id: bigint, tier: string, born: date}
        realtime: {topic: "@.c", format: avro, timestamp: _timestamp}
"""


def test_a_new_schema_needs_no_restart_and_an_outage_rejects_nothing(project):
    with schema_registry() as registry:
        shop, stop = project(SHOP, registry), Event()
        topic, day = shop.topic("@.c"), {"type": "int", "logicalType": "date"}
        old = registry.serializer(topic, "value", record("C", id="int", tier="string"))
        shop.send("@.c", old({"id": 1, "tier": "a"}), old({"id": 2, "tier": "b"}))

        def after_batch(_job, _lane, counts, _seconds):
            if counts["rejected"]:
                stop.set()
            elif len(registry.schemas) == 1:
                new = registry.serializer(topic, "value", record("C", id="long", born=day))
                key = registry.serializer(topic, "key", record("K", id="long"))({"id": 2})
                values = [
                    new({"id": 3, "born": date(1969, 12, 31)}),
                    old({"id": 4, "tier": "d"}),
                ]
                registry.failures = [503, 500]
                shop.send("@.c", *values, None, b"\0\0\0\0\x63", key=key)

        totals = run(shop.config, ["ingest"], ["realtime"], once=False, stop=stop, on_progress=after_batch)
    assert totals["ingest", "realtime"]["messages"] == 6
    assert registry.failures == []
    assert [reject["reason"] for reject in shop.rejects()] == ["unknown schema: the registry has no value schema 99"]
    assert shop.sql("select * from customer order by id") == [
        {"id": 1, "tier": "a", "born": None},
        {"id": 3, "tier": None, "born": "1969-12-31"},
        {"id": 4, "tier": "d", "born": None},
    ]
