"""What can be told of Spark SQL from its text alone."""

import re

_TOKEN = re.compile(
    r"""[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`]|``)*`|--[^\n]*|/\*.*?\*/|\w+|\S""", re.S
)


def tokens(expression: str) -> list[re.Match[str]]:
    """The words, quoted texts and signs of an expression, without its comments."""
    return [token for token in _TOKEN.finditer(expression) if not token[0].startswith(("--", "/*"))]


def words(expression: str) -> set[str]:
    """In lower case, every word that could be a column's name."""
    found = (token[0].lower() for token in tokens(expression))
    return {word[1:-1].replace("``", "`") if word.startswith("`") else word for word in found}


def conjuncts(condition: str) -> list[str]:
    """The parts between its outermost `and`s; or all of it, where an `and` there may belong to something else."""
    depth, outer = 0, []
    for token in tokens(condition):
        depth += (token[0] in "([") - (token[0] in ")]")
        outer += [token] * (depth == 0)
    if any(token[0].lower() in ("or", "between", "case") for token in outer):
        return [condition]
    edges = [0, *(edge for token in outer if token[0].lower() == "and" for edge in token.span()), len(condition)]
    return [condition[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
