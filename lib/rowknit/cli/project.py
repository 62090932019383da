"""The verbs that set a project up."""

import shlex
from pathlib import Path

import click

from rowknit.cli import options


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="rowknit-demo")
def demo(folder: Path) -> None:
    """Show the whole product on generated data, and leave a project to play with."""
    from rowknit.cli.tour import tour

    tour(folder)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@options.config_file
def init(folder: Path, file: Path) -> None:
    """Write a starter project, with sample data."""
    from rowknit.ops import init as starter

    config_file = folder / file
    click.echo(f"Wrote {', '.join(map(str, starter.init(config_file)))}.\n\nNext:")
    if config_file.parent != Path():
        click.echo(f"  cd {shlex.quote(str(config_file.parent))}")
    flag = "" if file.name == starter.CONFIG_FILE else f" -c {shlex.quote(file.name)}"
    for command in starter.FIRST_COMMANDS:
        click.echo(f"  rowknit {command}{flag}")


@click.group()
def local() -> None:
    """Run Kafka, Cassandra and HDFS on this machine. Their data is in .rowknit, beside the configuration."""


@local.command()
@click.option("--hdfs", is_flag=True, help="Start an HDFS too. A project with only flows gets nothing else.")
@options.config_file
@options.as_json
def up(hdfs: bool, file: Path, as_json: bool) -> None:
    """Start them, on the configuration's ports or else on 9092 and 9042."""
    from rowknit.cli.printing import report
    from rowknit.config.load import load
    from rowknit.config.services import Cassandra, Kafka
    from rowknit.local.process import HOST
    from rowknit.local.servers import Servers, local_ports

    configured = file.exists() or file != Path("rowknit.yaml")
    config = load(file, without=("feeds", "jobs")) if configured else None
    servers, places, lines = Servers.of(file.parent), {}, []
    if not (hdfs and config and not (config.entities or config.events)):
        ports = local_ports(config.kafka, config.cassandra) if config else local_ports(Kafka(), Cassandra())
        servers.up(*ports)
        places = {name: f"{HOST}:{port}" for name, port in zip(("kafka", "cassandra"), ports, strict=True)}
        lines.append(f"Kafka is up at {places['kafka']}, and Cassandra at {places['cassandra']}.")
    if hdfs:
        places["hdfs"] = servers.hdfs.up()
        lines.append(f"HDFS is up at {places['hdfs']}, which is hdfs:/// to this project. To copy files to it:")
        lines.append(f"  export HADOOP_CONF_DIR={shlex.quote(str(servers.hdfs.settings))}")
        lines.append("  spark-class org.apache.hadoop.fs.FsShell -put FILE /")
    report(as_json, places, "\n".join([*lines, "`rowknit local down` stops them."]))


@local.command()
@options.config_file
@options.as_json
def down(file: Path, as_json: bool) -> None:
    """Stop them, and keep their data."""
    from rowknit.cli.printing import report
    from rowknit.local.servers import Servers

    stopped = Servers.of(file.parent).down()
    words = f"Stopped {' and '.join(stopped)}." if stopped else "This project has no servers running."
    report(as_json, {"stopped": stopped}, words)
