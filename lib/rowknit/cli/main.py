"""The `rowknit` command. Verbs import what they need when they run, so that `--help` is quick and starts no JVM."""

import logging
import sys
from collections.abc import Sequence

import click

from rowknit.cli import check, data, extract, flow, jobs, project, publish, repair, status, submit
from rowknit.errors import RowknitError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="rowknit")
def cli() -> None:
    """One current record per customer in Cassandra, from daily and real-time Kafka feeds.

    Start with `rowknit demo`, or `rowknit init` for a project of your own.
    """


for command in (
    *(project.demo, project.init, check.check, project.local),
    *(jobs.run, flow.flow, extract.extract, submit.submit),
    *(repair.rebuild, repair.sweep, repair.erase, status.status),
    *(publish.publish, data.get, data.sql, data.rejects),
):
    cli.add_command(command)


def main(arguments: Sequence[str] | None = None) -> None:
    logging.getLogger().addHandler(logging.NullHandler())  # Libraries stay quiet: their failures arrive as errors.
    own = logging.getLogger("rowknit")
    own.setLevel(logging.INFO)
    own.handlers = [logging.StreamHandler()]
    try:
        cli(arguments, prog_name="rowknit")
    except RowknitError as error:
        click.echo(error, err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        sys.exit(f"{error.filename or 'rowknit'}: {error.strerror or error}")
