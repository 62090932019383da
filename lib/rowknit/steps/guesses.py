"""What Spark would make up in an expression: a number from text, or a value for `user` if no column has that name."""

from typing import Any

from pyspark import SparkContext

from rowknit.config.types import NUMBERS
from rowknit.steps.sql import tokens, words

DECLARE = "give its type in the source's `fields`, or in a `convert` step"


def guess(analysed: Any, text: str) -> str | None:
    pending = [analysed] * (len(tokens(text)) > 1 or "user" in words(text))
    while pending:
        node = pending.pop()
        name, children = node.nodeName(), node.children()
        if name == "CurrentUser" and "current_user" not in words(text):
            return 'unknown column "user"'
        if name == "Cast" and _makes_a_number(node) and not _is_written(node):
            return f"{node.child().sql()} is text, and is used as a number; {DECLARE}"
        pending += [children.apply(index) for index in range(children.size())]
    return None


def _makes_a_number(cast: Any) -> bool:
    from_text = cast.child().dataType().typeName() == "string" and not cast.foldable()
    return from_text and cast.dataType().simpleString().partition("(")[0] in NUMBERS


def _is_written(cast: Any) -> bool:
    """As `cast(x as double)`, which Spark marks, or as `double(x)`, which only its place in the text tells."""
    jvm: Any = SparkContext._jvm
    if cast.getTagValue(jvm.org.apache.spark.sql.catalyst.expressions.Cast.USER_SPECIFIED_CAST()).isDefined():
        return True
    depth, outer = 0, []
    for token in tokens(cast.origin().context().fragment()):
        outer += [token[0].lower()] * (depth == 0)
        depth += (token[0] == "(") - (token[0] == ")")
    return outer in ([kind, "("] for kind in NUMBERS)
