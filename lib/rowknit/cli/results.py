"""A query's result as a table, as JSON lines or as CSV."""

import csv
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from rowknit.cli.printing import plural, table_of, terminal
from rowknit.config.values import to_json
from rowknit.errors import UsageError
from rowknit.steps.formulas import guarded

TABLE_ROWS = 1000


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    terminal().print(table_of(columns, rows[:TABLE_ROWS]))
    cut = f"The first {TABLE_ROWS:,} rows; --csv and --json print all."
    click.echo(cut if len(rows) > TABLE_ROWS else f"{plural(len(rows), 'row')}.")


def print_json(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    if twice := next((name for name in columns if columns.count(name) > 1), None):
        raise UsageError(f'two columns are called "{twice}", and JSON would lose one; rename one with `as`')
    sys.stdout.writelines(to_json(dict(zip(columns, row, strict=True))) + "\n" for row in rows)


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return guarded(value)
    return "" if value is None else to_json(value).strip('"')
