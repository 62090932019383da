"""Text that a spreadsheet would run as a formula gets an apostrophe, which can be taken off again.

The patterns read the same in Python and in Java.
"""

import re

from rowknit.steps.sql import literal

_NUMBER_OR_PHONE = r"(?:[-+](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|\+[0-9][-0-9 ().]*)(?![\s\S])"
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # Java's \s has fewer than Python's.
_FORMULA = rf"(?:(?!{_NUMBER_OR_PHONE})[{_SPACES}]*[-+=@]|[\t\r])"
# One that has apostrophes already gets another, so that there is only one way back.
_NEEDS_GUARD, _GUARD = f"^'*{_FORMULA}", f"^'(?='*{_FORMULA})"
_FIRST_SIGNS = tuple(map(ord, f"'-+=@{_SPACES}"))


def guarded(text: str) -> str:
    return f"'{text}" if re.match(_NEEDS_GUARD, text) else text


def unguarded(text: str) -> str:
    return re.sub(_GUARD, "", text)


def guarded_sql(text: str) -> str:
    suspect = f"ascii({text}) in {_FIRST_SIGNS}"  # Much quicker than the pattern.
    return f"""if({suspect} and {text} rlike {literal(_NEEDS_GUARD)}, concat("'", {text}), {text})"""


def unguarded_sql(text: str) -> str:
    return f"""if(startswith({text}, "'"), regexp_replace({text}, {literal(_GUARD)}, ''), {text})"""
