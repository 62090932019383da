"""A list of customers' ids, one to a line."""

import re
from typing import TextIO

from rowknit.errors import UsageError

_ID = re.compile(r'(?:"([^"\x00-\x1f]*)"|(?![#`])([^\s\x00-\x1f,;|"]*))[,;|\s]*')


def read_ids(file: TextIO) -> list[str]:
    """An id that was misread would be reported as erased, so a line that may be more than an id is refused."""
    try:
        lines = [line.strip() for line in file]
    except UnicodeError:
        raise UsageError(f"{file.name} is not UTF-8 text; save it so") from None
    ids: list[str] = []
    for number, line in enumerate(lines, 1):
        if not (found := _ID.fullmatch(line)):
            hint = "write one to a line, with no title, and in quotes if it has a space or a separator"
            raise UsageError(f"{file.name}:{number} is not one id; {hint}")
        ids += filter(None, found.groups())
    return ids
