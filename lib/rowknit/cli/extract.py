"""The verb that fills the warehouse."""

import signal
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from typing import Any

import click

from rowknit.cli import options
from rowknit.cli.flow import progress


@click.command()
@click.argument("name")
@click.option("--full", is_flag=True, help="Read the whole archive again. Periodic history stays.")
@click.option("--accept-loss", is_flag=True, help="Read the archive afresh though it lacks messages.")
@options.max_rejects
@options.today
@options.config_file
@options.as_json
def extract(
    name: str, full: bool, accept_loss: bool, max_rejects: float, today: date | None, file: Path, as_json: bool
) -> None:
    """Bring an extract's warehouse tables up to date."""
    from rowknit.cli.printing import report
    from rowknit.ops import extract as extracts

    config = extracts.load_extract(file, name)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with nullcontext() if as_json else progress():
        counts = extracts.run(config, name, full=full, accept_loss=accept_loss, today=today)
    if as_json:
        for each in counts:
            report(as_json, each, "")
    else:
        print_extract(counts)
    options.require_few_rejects(counts[0], max_rejects, "see `rowknit rejects`, or `rowknit check --sample`")


def print_extract(counts: Sequence[Mapping[str, Any]]) -> None:
    from rowknit.cli.printing import plural, table_of, terminal

    read, *written = counts
    rejected = f", {read['rejected']:,} rejected" * bool(read["rejected"])
    click.echo(
        f"{read['extract']}: {plural(read['messages'], 'message')}{rejected}, {plural(read['changes'], 'change')}"
    )
    table = table_of(
        ["to", "table", "rows written"], ([each["to"], each["table"], f"{each['rows']:,}"] for each in written)
    )
    table.columns[2].justify = "right"
    terminal().print(table)
