import json
from datetime import UTC, datetime
from decimal import Decimal

from rowknit.config.types import Type, parse_type
from rowknit.config.values import column_reader, text_reader, to_json


def test_a_time_that_the_driver_rounded_is_whole_milliseconds_again():
    read = column_reader(Type("timestamp"))
    assert read(datetime(3440, 5, 12, 19, 40, 19, 1999)) == datetime(3440, 5, 12, 19, 40, 19, 2000, UTC)


def test_a_record_that_was_stored_as_it_came_is_read_in_each_of_its_spellings():
    read = text_reader(parse_type("struct<at:array<timestamp>,price:array<decimal(5,2)>>"))
    times = ["2024-06-01 14:00:00.000001+02", "2024-06-01T08:30:00.000001000-0330", "2024-06-01T12:00:00.0000010"]
    assert read(json.dumps({"at": times, "price": [0.1, "0.10"]})) == {
        "at": [datetime(2024, 6, 1, 12, 0, 0, 1, UTC)] * 3,
        "price": [Decimal("0.1")] * 2,
    }


def test_json_is_one_line_to_any_reader_and_has_no_control_characters():
    text = "é\n\x1c\x85\x9b\u2028\u2029"
    assert to_json({text: text}).isprintable()
    assert json.loads(to_json({text: text})) == {text: text}
