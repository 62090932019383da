"""Rows and counts for people."""

from collections.abc import Iterable, Mapping
from typing import Any

import click
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rowknit.config.values import to_json


def report(as_json: bool, facts: Mapping[str, Any], words: str) -> None:
    click.echo(to_json(dict(facts)) if as_json else words)


def print_customer(row: Mapping[str, Any]) -> None:
    """The single values first, then a table for each list of items."""
    lists = {name: value for name, value in row.items() if value and _is_items(value)}
    fields = Table(box=None, show_header=False, pad_edge=False)
    fields.add_column(style="bold")
    fields.add_column(overflow="fold")
    for name, value in row.items():
        if name not in lists:
            fields.add_row(name, Text(plain(value)))
    console = terminal()
    console.print(fields)
    for name, items in lists.items():
        table = table_of(items[0], (item.values() for item in items))
        console.print(Text(name, style="bold"), Padding(table, (0, 0, 0, 2), expand=False))


def table_of(columns: Iterable[str], rows: Iterable[Iterable[Any]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for column in columns:
        table.add_column(Text(plain(column)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(value)) for value in row))
    return table


def plain(value: Any) -> str:
    """Stored text never reaches the terminal as control characters."""
    if isinstance(value, str):
        return value if value.isprintable() else repr(value)
    text = to_json(value)
    return plain(text.strip('"'))


def counts_line(job: str, lane: str, counts: Mapping[str, int]) -> str:
    what = "queued change" if job == "odm" else "message"
    rows = f", {plural(counts['rows'], 'row')}" if "rows" in counts else ""
    others = "".join(f", {counts[name]:,} {name}" for name in ("empty", "filtered", "rejected") if counts.get(name))
    return f"{f'{job} {lane}'.strip()}: {plural(counts['messages'], what)}{rows}{others}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _is_items(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) and item.keys() == value[0].keys() for item in value)


def terminal() -> Console:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # A pipe or a log has no edge to wrap at.
    return console
