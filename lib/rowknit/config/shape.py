"""Validation that carries on past errors, so that a bad file gets all of them at once."""

from contextlib import suppress
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from rowknit.config.models import Config
from rowknit.config.problems import KeyPath, Problem, suggest
from rowknit.config.types import CUT_SHORT

_EXPECTED = {
    "model_type": "keys and values under it",
    "dict_type": "keys and values under it",
    "list_type": "a list, as in [a, b]",
    "string_type": "text; put it in quotes",
    "too_short": "at least one entry",
}


def validate(values: dict[str, Any]) -> tuple[Config | None, list[Problem], list[KeyPath]]:
    """What is left of the configuration without its bad parts, what was wrong, and where parts were cut out."""
    problems: list[Problem] = []
    cut: list[KeyPath] = []
    while () not in cut:
        try:
            return Config.model_validate(values), problems, cut
        except ValidationError as failure:
            errors = failure.errors()
        if not cut:  # Errors of later rounds only follow from the cuts.
            problems = [Problem(_place(error), _explain(error)) for error in errors]
            problems = [problem for problem in problems if not _type_tail(problem.at, problems)]
        for error in reversed(errors):  # Backwards, so that positions in lists hold.
            at = _place(error)[:-1] if error["type"] == "missing" else _place(error)
            cut.append(_remove(values, at))
    return None, problems, cut


def _place(error: ErrorDetails) -> KeyPath:
    return tuple(key for key in error["loc"] if key != "[key]")


def _type_tail(at: KeyPath, problems: list[Problem]) -> bool:
    """The key `2)` that YAML makes of `{price: decimal(12,2)}`. The type that lost it has the error."""
    cut_short = any(other.at[:-1] == at[:-1] and other.at != at and other.message == CUT_SHORT for other in problems)
    return cut_short and str(at[-1]).endswith((")", ">"))


def _remove(values: Any, at: KeyPath) -> KeyPath:
    """Remove the value at a path, or the plain value that the path leads into."""
    whole = values
    for depth, key in enumerate(at, 1):
        if key == 0 and isinstance(values, dict):  # A list of one, written without its brackets.
            continue
        if isinstance(values, list) and isinstance(key, str):  # A list that stands for names and values.
            break
        with suppress(LookupError):
            if depth < len(at) and isinstance(values[key], dict | list):
                values = values[key]
                continue
            del values[key]
        return at[:depth]
    return _remove(whole, at[:-1]) if at else ()


def _explain(error: ErrorDetails) -> str:
    key = str(error["loc"][-1])
    match error["type"]:
        case "extra_forbidden" if key.endswith((")", ">")):
            return "unknown key; inside {...}, a value that has a comma needs quotes"
        case "extra_forbidden":
            return f"unknown key; {suggest(key, _keys(_section(error['loc'][:-1])))}"
        case "missing":
            return f"missing; add {_keys(_section(error['loc'][:-1]))[key].description or 'it'}"
        case "value_error":
            return str(error["ctx"]["error"])
        case kind if kind in _EXPECTED:
            return f"expected {_EXPECTED[kind]}"
    return error["msg"].replace("Input should be", "expected")


def _keys(section: type[BaseModel]) -> dict[Any, FieldInfo]:
    return {field.alias or name: field for name, field in section.model_fields.items()}


def _section(at: KeyPath) -> type[BaseModel]:
    """The model that holds the keys at a path."""
    section: Any = Config
    keys = iter(at)
    for key in keys:
        section = _keys(section)[key].annotation
        while not isinstance(section, type):
            container = getattr(section, "__origin__", None)
            if container in (dict, list):
                next(keys)
            section = get_args(section)[-1 if container is dict else 0]
    return section  # type: ignore[no-any-return]
