import json

SHOP = """
    entities:
      customer:
        key: id
        fields: {id: string, spend: "decimal(9,2)", city: string}
        realtime:
          topic: "@.c"
          fields: {id: string, spend: "%s", city: string}
          steps: [%s]
          timestamp: "'2024-06-01'"
"""


def test_rejects_are_sampled_grouped_and_redriven_to_their_own_places(project):
    shop = project(SHOP % ("decimal(9,2)", ""))
    sent = [("C1", 1), ("C1", 1.239), ("C2", 2.555), ("C2", 2), ("C3", 0.001), ("C4", "x")]
    shop.send("@.c", *({"id": id_, "spend": spend, "Extra": 1} for id_, spend in sent), timestamp=1_720_000_000_000)
    found = json.loads(shop.command("check", "--sample", "--max-rejects", "70", "--json"))
    assert [group["count"] for group in found.pop("reasons")] == [3, 1]
    assert found == {
        **{"feed": "customer.realtime", "topic": shop.topic("@.c"), "exists": True},
        **{"messages": 6, "filtered": 0, "rejected": 4, "absent": ["city"], "undeclared": ["Extra"]},
    }
    shop.run("ingest", lanes=["realtime"])
    lines = shop.command("rejects").splitlines()
    assert [line.partition(': "')[0] for line in lines[:6:3]] == ["3 x rounding: spend", "1 x wrong type: spend"]

    shop.configure(SHOP % ("decimal(9,3)", "filter: spend > 0.01, set: {spend: 'round(spend, 2)'}"))
    redriven = [json.loads(shop.command("rejects", "--redrive", "--json")) for _ in range(2)]
    assert redriven == [
        {"accepted": 2, "filtered": 1, "rejected": 1, "left": 0},
        {"accepted": 0, "filtered": 0, "rejected": 1, "left": 0},
    ]
    assert [(reject["offset"], json.loads(reject["value"])["id"]) for reject in shop.rejects()] == [(5, "C4")]
    shop.run(lanes=["realtime"])
    assert [row and float(row["spend"]) for row in map(shop.get, ("C1", "C2", "C3"))] == [1.24, 2, None]
