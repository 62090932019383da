"""`get --explain` and `sql`, on one project."""

import csv
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from click.testing import CliRunner

from rowknit.cli.main import cli
from rowknit.errors import RowknitError
from tests.support.project import Project

SHOP = """
    lanes: {daily: {day_tables: true}}
    entities:
      Customer:
        key: id
        fields: {id: int, Select: string, wide: "decimal(38,2)", home: "struct<city:string,tags:array<int>>"}
        daily: {topic: "@.c", timestamp: _headers.at}
        realtime: {topic: "@.c_rt", timestamp: _headers.at, patch_when: _headers.op = 'P'}
      devices:
        customer: id
        key: device
        fields: {id: int, device: string}
        realtime: {topic: "@.d", timestamp: _headers.at}
    odm:
      precalculations:
        Limit: {of: devices, value: count(*), within: 1d}
        share: 1 / `Limit`
        offer: {eligible: {gold: "`Select` = 'gold'", shares: share is null, dated: today = date'2024-06-03'}}
"""
WIDE = "123456789012345678901234567890.10"


@pytest.fixture(scope="module")
def shop(tmp_path_factory, ports, spark_session):
    shop = Project(tmp_path_factory.mktemp("looking"), ports, SHOP)
    home = {"city": "Leeds", "tags": [1]}
    shop.send("@.c", {"id": 1, "Select": "old"}, {"id": 3}, headers={"at": "2024-06-01"})
    shop.send("@.c", {"id": 2, "Select": "=1+1"}, {"id": "x"}, headers={"at": "2024-06-01"})
    shop.send("@.c_rt", {"id": 1, "Select": "silver", "wide": WIDE, "home": home}, headers={"at": "2024-06-01"})
    shop.send("@.c_rt", {"id": 1, "select": "gold", "home": {"city": "York"}}, headers={"at": "2024-06-02", "op": "P"})
    shop.send("@.c_rt", None, key="3")
    shop.send("@.d", {"id": 2, "device": "D"}, headers={"at": "2024-06-03"})
    shop.send("@.d", {"id": 1, "device": "D"}, headers={"at": "2024-06-02"})
    shop.command("run", "--once", "--today", "2024-06-03", "--max-rejects", "50%")
    return shop


def test_explain_names_each_fields_message_and_each_conditions_result(shop):
    def message(kind, lane, topic, offset, day):
        place = {"topic": shop.topic(topic), "partition": 0, "offset": offset}
        return {"kind": kind, "lane": lane, **place, "event_time": f"2024-06-0{day}T00:00:00Z"}

    found = json.loads(shop.command("get", "1", "--explain", "--json"))
    root, device = found["items"]
    dump, live = message("record", "daily", "@.c", 0, 1), message("record", "realtime", "@.c_rt", 0, 1)
    assert (root["winner"], root["beat"]) == (live, [dump | {"rule": "real-time over daily"}])
    assert root["fields"]["Select"] == {
        "value": "gold",
        "from": message("patch", "realtime", "@.c_rt", 1, 2),
        "beat": [
            lost | {"rule": "later event time", "value": value} for lost, value in ((live, "silver"), (dump, "old"))
        ],
    }
    assert root["fields"]["wide"]["from"] == live
    assert (device["live"], device["winner"]) == (False, message("move", "realtime", "@.d", 0, 3) | {"owner": "2"})
    conditions = found["eligibilities"]["offer"]["conditions"]
    assert [(each["name"], each["holds"], each["error"], each["inputs"]) for each in conditions] == [
        ("gold", True, False, {"Select": "gold"}),
        ("shares", False, True, {"share": None}),
        ("dated", True, False, {"today": "2024-06-03"}),
    ]
    row = found["row"]
    assert (row["offer_failed"], row["home"]) == (["shares"], {"city": "York", "tags": None})


def test_explain_for_people_and_for_a_customer_who_is_gone(shop):
    lines = shop.command("get", "2", "--explain").splitlines()
    rival = f"realtime record for 1 of 2024-06-02T00:00:00Z ({shop.topic('@.d')}, partition 0, offset 1)"
    assert f"    beat {rival}, by later event time" in lines
    assert "  FAILED gold: `Select` = 'gold' is false, with Select = =1+1" in lines
    result = CliRunner().invoke(cli, ["get", "3", "--explain", "-c", str(shop.file)])
    assert "removed by realtime tombstone" in result.stdout
    assert str(result.exception) == "there is no customer 3"
    with pytest.raises(RowknitError, match="there is no customer 4"):
        shop.command("get", "4", "--explain")


def test_sql_reaches_every_view(shop):
    weekday = shop.cql("select day from @.entities_days")[0][0].date().strftime("%A")
    views = ["odm", "customer", "customer_daily", "Customer_Realtime", f"customer_{weekday}"]
    selects = [f"select '{view}' as view, id, `select` as value from {view}" for view in views]
    selects += ["select 'devices', id, device from devices", "select 'rejects', offset, left(reason, 10) from rejects"]
    daily = [(1, "old"), (2, "=1+1"), (3, None)]
    assert sorted(tuple(row.values()) for row in shop.sql(" union all ".join(selects))) == sorted(
        [
            *((view, *row) for view in views[:2] for row in ((1, "gold"), (2, "=1+1"))),
            *((view, *row) for view in views[2::2] for row in daily),
            ("Customer_Realtime", 1, "gold"),
            ("devices", 2, "D"),
            ("rejects", 3, "wrong type"),
        ]
    )


def test_sql_prints_exact_values_in_each_form(shop):
    query = "select wide, `Select`, -id as n, home.city, devices, offer_failed, built_at from odm order by id"
    first = json.loads(shop.command("sql", query, "--json").splitlines()[0], parse_float=Decimal)
    assert (first["wide"], first["city"], first["devices"]) == (Decimal(WIDE), "York", [])
    assert abs(datetime.now(UTC) - datetime.fromisoformat(first["built_at"])).total_seconds() < 3600
    header, one, two = csv.reader(io.StringIO(shop.command("sql", query, "--csv")))
    assert (header[:2], one[:3]) == (["wide", "Select"], [WIDE, "gold", "-1"])
    assert two[:6] == ["", "'=1+1", "-2", "", '[{"id": 2, "device": "D"}]', '["gold", "shares"]']
    assert shop.sql("select map(1, 2.5d) as m, null as n") == [{"m": {"1": 2.5}, "n": None}]
    table = shop.command("sql", "select id from range(2000)").splitlines()
    assert (table[1].strip(), len(table), table[-1][:20]) == ("0", 1002, "The first 1,000 rows")


def test_looking_before_the_run_that_a_change_needs_says_so(shop):
    shop.cql("drop table @.entities_days")
    try:
        with pytest.raises(RowknitError, match="`rowknit run` must first create table entities_days"):
            shop.sql("select * from odm")
    finally:
        shop.configure(SHOP.replace("day_tables: true", "day_tables: false"))
    assert {"odm", "rejects", "devices_realtime"} < {view["viewName"] for view in shop.sql("show views")}
    assert shop.sql("show tables like 'od*'") == [{"viewName": "odm"}]


@pytest.mark.parametrize(
    ("query", "message", "exit_code"),
    [
        ("select * from device", 'unknown view "device"; did you mean "devices"', 2),
        ("select nothing from odm", "`nothing` cannot be resolved", 2),
        ("selcet 1", "Syntax error", 2),
        ("select 1 / 0", "Division by zero", 1),
        ("select timestamp_seconds(1e12)", "outside the years", 1),
        ("select 1 as a, 2 as a", 'two columns are called "a"', 2),
    ],
)
def test_a_bad_query_gets_one_line(shop, query, message, exit_code):
    with pytest.raises(RowknitError, match=message) as caught:
        shop.sql(query)
    assert "\n" not in str(caught.value)
    assert caught.value.exit_code == exit_code
