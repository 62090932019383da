import pytest

from rowknit.errors import UsageError
from rowknit.files.id_list import read_ids


def read(tmp_path, text):
    (file := tmp_path / "ids.txt").write_text(text)
    with file.open() as lines:
        return read_ids(lines)


def test_quotes_blank_lines_and_trailing_separators_change_nothing(tmp_path):
    assert read(tmp_path, 'C1;\r\n\n ,,\n "C 2, Ltd" \nC3\t\n') == ["C1", "C 2, Ltd", "C3"]


@pytest.mark.parametrize("line", ["Erasure requests", "# ids", "```csv", "C1,Ada", "C1\tAda"])
def test_a_line_that_is_more_than_an_id_is_refused(tmp_path, line):
    with pytest.raises(UsageError, match=r"ids\.txt:2 is not one id"):
        read(tmp_path, f"C0\n{line}\n")
