import textwrap

import pytest

from rowknit.config.load import load
from rowknit.errors import UsageError

ROOT = "customer: {key: id, fields: {id: string}}"
CHILD = "customer: id, fields: {id: string, n: int}"
FEED = "topic: t, timestamp: _timestamp"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        (tmp_path / "rowknit.yaml").write_text(textwrap.dedent(text).lstrip("\n"))
        return "rowknit.yaml"

    return write


def refusal(file, **options):
    with pytest.raises(UsageError) as caught:
        load(file, **options)
    return str(caught.value).splitlines()


def test_all_errors_come_at_once_with_line_path_and_hint(file):
    text = """
        name: shop
        timezone: Europe/Lundun
        cassandra: {port: many}
        entities:
          customer:
            key: [id]
            fields: {id: string, born: datetime, price: decimal(12,2)}
            daily: {topic: customer}
            realtime:
              topic: customer_rt
              timestamp: _timestamp
              steps:
                - fliter: id != ''
          purchases:
            customer: xyz
            key: [id, number]
            keep: {lats: 3}
            fields: {id: string, nmber: int}
        odm:
          precalculations:
            spend: {of: purchase, value: sum(amount)}
            purchases_count: "1"
    """
    assert [line.removeprefix("rowknit.yaml:") for line in refusal(file(text))] == [
        '2 timezone: unknown time zone "Europe/Lundun"; use a name such as UTC or Europe/London',
        "3 cassandra.port: expected a valid integer, unable to parse string as an integer",
        '7 entities.customer.fields.born: unknown type "datetime"; did you mean "timestamp"?',
        "7 entities.customer.fields.price: the type ends too soon; inside {...}, quote a type that has a comma, "
        'as in "decimal(12,2)"',
        "8 entities.customer.daily.timestamp: missing; add the event time, as in `timestamp: updated_at`",
        '13 entities.customer.realtime.steps[0].fliter: unknown key; did you mean "filter"?',
        '15 entities.purchases.customer: "xyz" is not a field of purchases; choose from id, nmber',
        '16 entities.purchases.key: "number" is not a field of purchases; did you mean "nmber"?',
        '17 entities.purchases.keep.lats: unknown key; did you mean "last"?',
        '21 odm.precalculations.spend.of: "purchase" is not a child entity; did you mean "purchases"?',
        '22 odm.precalculations.purchases_count: the column "purchases_count" is taken by entities.purchases, '
        "letter case aside; choose another name",
    ]


@pytest.mark.parametrize(
    ("entities", "message"),
    [
        ("", "missing; add the customer"),
        (f"{ROOT}, other: {{key: id, fields: {{id: int}}}}", "customer is the root already"),
        ("customer: {key: [a, b], fields: {a: int, b: int}}", "one string or integer field"),
        ("customer: {key: id, fields: {id: int, ID: int}}", "is taken by"),
        ("customer: {key: id, fields: {id: int, built_at: int}}", "is taken by rowknit"),
        ("customer: {key: id, fields: {id: int, _offset: int}}", "a column that rowknit adds"),
        ("customer: {key: id, fields: {id: int, a b: int}}", "use letters, digits and _"),
        ("customer: {key: id, fields: {id: int}, daily: {topic: shop.rejects, timestamp: id}}", "own topics"),
        (f"{ROOT}, c: {{customer: id, key: [id, n], fields: {{id: int, n: int}}}}", "give both the same type"),
        ("customer: {fields: {id: int}}", "customer.key: missing"),
        ("odm: {key: id, fields: {id: int}}", "has a view of that name"),
        (f"{ROOT}, c: {{{CHILD}, key: id}}, d: {{{CHILD}, key: id}}", '"n" is taken by entities.c.fields.n'),
        (f"{ROOT}, c: {{{CHILD}, key: id, keep: {{last: 1}}}}", "no list to keep"),
        (f"{ROOT}, c: {{{CHILD}, daily: {{{FEED}}}}}", "each dump would append"),
        (f"{ROOT}, c: {{{CHILD}, realtime: {{{FEED}, delete_when: n = 0}}}}", "a delete cannot name its item"),
        (f"{ROOT}, c: {{{CHILD}, realtime: {{{FEED}, patch_when: n = 0}}}}", "cannot be patched"),
        (f"{ROOT}, c: {{{CHILD}, key: n, realtime: {{{FEED}, patch_when: n = 0}}}}", "cannot be patched"),
        (f"{ROOT}, c: {{customer: id, key: [id, n], fields: {{id: string, n: double}}}}", "n is a double"),
        ("customer: 3", "expected keys and values"),
    ],
)
def test_entities_that_cannot_work(file, entities, message):
    (line,) = refusal(file(f"name: shop\nentities: {{{entities}}}"))
    assert message in line


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("r: {of: c}", "r.value: missing"),
        ("r: {value: '1', within: 9d}", "name the child with `of`"),
        ("r: {of: c, value: count(*), within: 12h}", "not a number of days"),
        ("r: {of: c, value: count(*), within: 0d}", "not a number of days"),
        ("r: {of: c, value: count(*), within: 9d, by: n}", "choose a date or a timestamp"),
        ("r: {of: c, value: count(*), within: 9d, by: nn}", 'did you mean "n"?'),
        ("r: {eligible: {}}", "at least one entry"),
        ("r: {eligible: {a: true}, of: c}", "has only conditions"),
        ("r: {eligible: {a: true}}, r_failed: 1", "is taken by odm.precalculations.r,"),
        ("Today: 1", "is taken by rowknit"),
    ],
)
def test_precalculations_that_cannot_work(file, rules, message):
    (line,) = refusal(file(f"name: shop\nentities: {{{ROOT}, c: {{{CHILD}}}}}\nodm: {{precalculations: {{{rules}}}}}"))
    assert message in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "rowknit.yaml:1 expected keys"),
        ("name: a\nname: b", 'rowknit.yaml:2 found duplicate key "name"'),
        ("name: a\nentities:\n\tx: 1", "rowknit.yaml:3 "),
        ("name: &a [*a]", "name"),
        ("name: !!bool q", "plain YAML"),
        (
            "a: &a [x, x, x, x]\n"
            + "".join(f"a{'a' * n}: &a{'a' * n} [{f'*{chr(97) * n},' * 9}]\n" for n in range(1, 12)),
            "aliases",
        ),
    ],
)
def test_files_that_are_not_a_configuration(file, text, message):
    assert message in refusal(file(text))[0]


@pytest.mark.parametrize("timing", ["timestamp: _timestamp", "timestamp: at, steps: [set: {at: date(_TIMESTAMP)}]"])
def test_a_dump_is_timed_by_its_publication_only_if_live_changes_always_win(file, timing):
    feeds = f"daily: {{topic: a, {timing}}}, realtime: {{topic: b, timestamp: _timestamp}}"
    text = f"name: shop\nentities: {{customer: {{key: id, fields: {{id: int}}, {feeds}}}}}\n"
    (line,) = refusal(file(text))
    assert "entities.customer.daily.timestamp: a dump is older than its Kafka timestamp" in line
    assert load(file(text + "odm: {precedence: realtime}")).odm.precedence == "realtime"


def test_a_missing_file_points_to_init(tmp_path):
    assert "rowknit init" in refusal(tmp_path / "none.yaml")[0]


def test_the_environment_is_read_only_for_the_parts_in_use(file, monkeypatch):
    monkeypatch.setenv("HOST", "db: #1")
    path = file(f"""
        name: ${{PROJECT:-shop}}
        storage: $${{kept}}
        kafka: {{bootstrap_servers: "${{BROKERS}}"}}
        cassandra: {{hosts: ["${{HOST}}"], port: "${{PORT:-19042}}"}}
        entities: {{{ROOT}}}
    """)
    hint = "BROKERS is not set; export it, or write ${BROKERS:-default}"
    assert refusal(path) == [f"rowknit.yaml:3 kafka.bootstrap_servers: {hint}"]
    config = load(path, without=["kafka"])
    assert (config.name, config.storage) == ("shop", "${kept}")
    assert (config.cassandra.hosts, config.cassandra.port) == (["db: #1"], 19042)


def test_relative_storage_starts_at_the_files_folder(file, tmp_path, monkeypatch):
    path = tmp_path / file(f"name: shop\nentities: {{{ROOT}}}")
    monkeypatch.chdir("/")
    assert load(path).storage_uri == f"file://{tmp_path.resolve()}/data"


def test_words_that_older_yaml_takes_for_booleans_stay_names(file):
    config = load(file("\ufeffname: shop\r\nentities: {customer: {key: NO, fields: {NO: STRING, on: Long}}}\r\n"))
    assert {name: str(type_) for name, type_ in config.root.fields.items()} == {"NO": "string", "on": "bigint"}


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        ("to: {csv: o}", "flows.f.from: missing; add the source"),
        ("form: odm, to: {csv: o}", 'did you mean "from"'),
        ("from: {csv: a, parquet: b}, to: {csv: o}", "name exactly one of csv, parquet, delta, odm"),
        ("from: {parquet: a, decimal: ','}, to: {csv: o}", "this is for a CSV source"),
        ("from: odm, to: {csv: o, mode: upsert}", "to[0].mode: expected"),
        ("from: odm, to: out", "expected a list"),
        ("from: odm, to: {entity: customer}", "is not a child entity"),
        ("from: odm, to: {csv: o}, steps: [merge: {csv: b, key: id, prefers: x}]", 'did you mean "prefer"'),
        ("from: odm, to: {csv: o}, steps: [model: {file: m, outputs: [0, 1]}]", "expected text"),
        ("from: odm, to: {csv: o}, steps: [model: {file: m, inputs: [{a: b}]}]", "expected text"),
    ],
)
def test_flows_that_cannot_work(tmp_path, flow, message):
    (file := tmp_path / "rowknit.yaml").write_text(f"name: a\nentities: {{{ROOT}}}\nflows: {{f: {{{flow}}}}}")
    assert message in "\n".join(refusal(file))
