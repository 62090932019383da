import gzip
import io
import json
import tracemalloc

import pytest

from rowknit.config.types import parse_type
from rowknit.errors import UsageError
from rowknit.files.options import FileOptions
from rowknit.files.records import Records
from tests.support.commands import DATA

CLEAN = 'id,note\n1,"a, ""b""\nc"\n2,é\n'
RECORDS = [{"id": "1", "note": 'a, "b"\nc'}, {"id": "2", "note": "é"}]


def read(name, content, fields="id:string note:string", **options):
    types = {name: parse_type(ddl) for name, ddl in (each.split(":") for each in fields.split())}
    records, raw = (
        Records(name, FileOptions(fields=types, **options)),
        content.encode() if type(content) is str else content,
    )
    list(records.read(io.BytesIO(raw)))
    return list(records.read(io.BytesIO(raw)))


def column(ddl, cells, separator="|", **options):
    found = read("a.csv", "".join(f"{cell}{separator}x\n" for cell in ["v", *cells]), f"v:{ddl} x:string", **options)
    return [json.loads(value)["v"] for _, value in found]


def test_csv_cells_go_as_strings_with_the_line_that_their_row_starts_on():
    assert [(line, json.loads(value)) for line, value in read("a.csv", CLEAN)] == [(2, RECORDS[0]), (4, RECORDS[1])]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("A.CSV.GZ", gzip.compress(CLEAN.encode())),
        ("a.csv", "\ufeff" + CLEAN),
        ("a.csv", 'id,note\r\n1,"a, ""b""\nc"\r\n2,é'),
        ("a.csv", 'sep=;\nid;note\n1;"a, ""b""\nc"\n2;é\n'),
        ("a.csv", 'id, "note"\n1, "a, ""b""\nc"\n2, é\n'),
        ("a.csv", CLEAN.replace("2,é", "\ufeffNote,ID\né,2")),
        ("a.tsv", 'id\tnote\n1\t"a, ""b""\nc"\n2\té\n'),
        ("a.csv", 'Notes, June\n\n NOTE , Id ,\n\n"a, ""b""\nc",1,\n,,\né,2,\n\n'),
        ("a.csv", CLEAN.replace("2,é", "id,note\n2,é")),
    ],
)
def test_csv_as_people_save_it(name, content):
    assert [json.loads(value) for _, value in read(name, content)] == RECORDS


def test_without_declared_fields_the_first_line_is_the_header():
    assert read("a.csv", "\nmail\na\nb|c\n", fields="") == [(3, '{"mail":"a"}'), (4, '{"mail":"b|c"}')]


def test_json_lines_go_unchanged_even_if_bad():
    assert read("a.jsonl", '\ufeff{"a": 1.10}\r\n\nnot json\n') == [(1, '{"a": 1.10}'), (3, "not json")]


def test_another_encoding_and_format_can_be_named():
    found = read("a.txt", CLEAN.encode("cp1252"), encoding="cp1252", format="csv")
    assert [json.loads(value) for _, value in found] == RECORDS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", CLEAN, "pass --format"),
        ("a.csv", CLEAN.encode("cp1252"), "--encoding"),
        ("a.csv", CLEAN.encode("utf-16"), "--encoding"),
        ("a.csv", "id,notes\n1,a\n", "a.csv:1 no column for note; the header has id, notes"),
        ("a.csv", "1,a\n2,b\nid,note\n", "a.csv:1 looks like a record or a header, but the header is on line 3"),
        ("a.csv", "id,note,x\n1,a,b\nid,x,y\n2,b,c\n", "a.csv:3 no column for note"),
        ("a.csv", "id,note,ID\n1,a,2\n", '"id" twice'),
        ("a.csv", "id,note\n1,a,b\n", "a.csv:2 has 3 cells and the header 2"),
        ("a.csv", "id,note\n1\n", "a.csv:2 has 1 cells"),
        ("a.csv", 'id,note\n1,a\n2,"b\n3,c\n', "a.csv:3 unexpected end of data"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cannot be read to its end"),
        ("a.csv", CLEAN.replace("é", "e").encode("utf-16-le"), "--encoding"),
        ("a.json", '[\n{"id": 1},\n{"id": }]', "a.json:3 starts a record that is not valid JSON"),
        ("a.json", '[\n{"id": 1}\n', "a.json:3 lacks a comma, or the ]"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.jsonl", "x" * 2**21, "over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_exactly_names_the_cause(name, content, message):
    with pytest.raises(UsageError, match=message):
        read(name, content)


def test_cells_are_trimmed_only_if_they_are_padded_like_the_header():
    assert read("a.csv", "id , note\n1 , a\n") == [(2, '{"id":"1","note":"a"}')]
    assert read("a.csv", "id , note\n1,a\n2, b \n")[1] == (3, '{"id":"2","note":" b "}')


def test_only_a_near_miss_is_refused_where_columns_may_be_missing():
    assert read("a.csv", "id,other\n1,a\n", allow_missing=True) == [(2, '{"id":"1","other":"a"}')]
    with pytest.raises(UsageError, match="no column for note"):
        read("a.csv", "id,notes\n1,a\n", allow_missing=True)


def test_a_json_list_or_indented_objects_give_each_record_as_it_was_written():
    assert read("a.json", '{"a": [\n{"id": 2}\n]}') == [(1, '{"a": [\n{"id": 2}\n]}')]
    assert read("a.json", '\ufeff\n[{"a": 1.10},\r\n\n {"b": "]"} ]\n[]') == [(2, '{"a": 1.10}'), (4, '{"b": "]"}')]
    assert read("a.json", '{\n"a": 1\n}\n{\n}') == [(1, '{\n"a": 1\n}'), (4, "{\n}")]


def test_a_long_list_on_one_line_is_never_in_memory_at_once():
    record = json.dumps({"note": "x" * 30_001})
    raw = io.BytesIO(f"[{','.join([record] * 2000)}]".encode())
    tracemalloc.start()
    same = sum(value == record for _, value in Records("a.json", FileOptions()).read(raw))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert same == 2000
    assert peak < 20 * 2**20


def test_dates_and_numbers_in_another_spelling():
    june = ["2024-06-30", "30.6.2024", "20240630", "30-Jun-2024", "June 30, 2024", "2024.06.30"]
    assert column("date", [*june, "soon"]) == ["2024-06-30"] * len(june) + ["soon"]
    assert column("date", ["01/02/2024", "13/02/2024"]) == ["2024-02-01", "2024-02-13"]
    assert column("timestamp", ["1/2/2024 12:05 AM", "2/13/2024 1:05:07.5 pm +02:00"]) == [
        *("2024-01-02 00:05", "2024-02-13 13:05:07.5 +02:00")
    ]
    assert column("date", ["01/02/24", "2024-01-02"], date_format="%d/%m/%y") == ["2024-02-01", "2024-01-02"]
    assert column("double", ["1,234", "-1,234,567.5", "1 234", "1.234", "1e-3", "n/a"]) == [
        *("1234", "-1234567.5", "1234", "1.234", "1e-3", "n/a")
    ]
    assert column("double", ["1,234", "1.234", "-1.234,5"], ";", decimal=",") == ["1.234", "1234", "-1234.5"]
    assert column("string", ["1,5", "01/02/2024"]) == ["1,5", "01/02/2024"]


@pytest.mark.parametrize(
    ("ddl", "cells", "options", "message"),
    [
        ("date", ["02/02/2024", "01/02/2024"], {}, 'a.csv:3 v: "01/02/2024" could have its day or its month first'),
        ("date", ["13/02/2024", "02/13/2024", "01/02/2024"], {}, "--date-format"),
        ("date", ["13/02/24"], {}, "a year of two digits"),
        ("double", ["1.5", "12,50"], {}, 'a.csv:3 v: "12,50" is written with a decimal comma; pass --decimal ,'),
        ("double", ["1,234"], {}, "could have thousands or decimals"),
        ("double", ["1.200"], {"separator": "\t"}, "could have thousands or decimals"),
        ("int", ["1.000"], {}, "could have thousands or decimals"),
        ("double", ["1.200"], {"separator": ";"}, "could have thousands or decimals"),
        ("double", ["1.5"], {"decimal": ","}, "has a decimal point"),
    ],
)
def test_an_ambiguous_spelling_names_the_option(ddl, cells, options, message):
    with pytest.raises(UsageError, match=message):
        column(ddl, cells, **options)


@pytest.mark.skipif(not (DATA / "csv-spectrum").exists(), reason="ROWKNIT_TEST_DATA has no csv-spectrum")
def test_csv_spectrum():
    folder = DATA / "csv-spectrum"
    files = {file.stem: file for part in ("csvs", "csvs-crlf-restored") for file in (folder / part).glob("*.csv")}
    found = {
        name: [json.loads(value) for _, value in read("a.csv", file.read_bytes(), "")] for name, file in files.items()
    }
    assert found == {file.stem: json.loads(file.read_bytes()) for file in (folder / "json").glob("*.json")}
