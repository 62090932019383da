"""Running, previewing and checking a flow. Only one that needs them gets Kafka and Cassandra."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame

from rowknit.config.load import load
from rowknit.config.models import Config
from rowknit.config.problems import KeyPath, suggest
from rowknit.config.steps import Origin
from rowknit.config.types import NAMES, Type, array_of
from rowknit.errors import UsageError
from rowknit.flow.job import run_flow
from rowknit.flow.plan import Plan
from rowknit.flow.preview import preview
from rowknit.flow.sources import Sources
from rowknit.flow.stages import Ledger
from rowknit.flow.table import ROW, NoSource, Table
from rowknit.io.project import Project
from rowknit.io.spark import session
from rowknit.odm.build import odm_columns
from rowknit.odm.scope import null_row
from rowknit.ops.prepare import analyse, explained, opened, prepared
from rowknit.ops.sql import odm_rows
from rowknit.steps.checker import Checker
from rowknit.steps.verdict import unjudged

_ALL_ELSE = ("kafka", "cassandra", "entities", "lake")
_SMALL_BYTES = 16 * 2**20


def load_flow(file: Path, name: str) -> Config:
    config = load(file, without=_ALL_ELSE, flow=name)
    if not (flow := config.flows.get(name)):
        raise UsageError(f'{file} has no flow "{name}"; {suggest(name, config.flows)}')
    if flow.entities or flow.reads_odm:
        return load(file, without=("lake",) if flow.entities else ("lake", "kafka", "feeds"), flow=name)
    return config


def run(config: Config, name: str) -> list[dict[str, Any]]:
    with _sources(config, name, writes=True) as (sources, project):
        return run_flow(name, sources, project if config.flows[name].entities else None)


def look(config: Config, name: str) -> list[dict[str, Any]]:
    with _sources(config, name, writes=False) as (sources, _):
        return preview(name, sources)


def check_flows(config: Config) -> Iterator[str]:
    """Refuses steps that cannot work. Gives the reason for each flow that cannot be checked now."""
    for name in config.flows:
        try:
            loaded = load(config.source.file, without=_ALL_ELSE, flow=name)
        except UsageError as unset:
            yield f"The steps of {name} are not checked: {unset}"
            continue
        try:
            _check(loaded, name)
        except NoSource as error:
            yield f"The steps of {name} are not checked: {error}"


def _check(config: Config, name: str) -> None:
    spark, flow, at = session(config, brief=True), config.flows[name], ("flows", name)

    def odm() -> DataFrame:
        columns = odm_columns(config, analyse(spark, config, feeds=False))
        return null_row(
            spark, {name: array_of(Type("string")) if each == NAMES else each for name, each in columns.items()}
        )

    def declared(origin: Origin, here: KeyPath, checker: Checker) -> Table:
        """A source with `fields` need not be there."""
        if not origin.fields:
            return Sources(spark, config, odm).open(origin, here, checker)
        rows = unjudged(null_row(spark, origin.fields).selectExpr("*", f"0L as {ROW}"))
        return Table(rows, lambda: rows, 0)

    with explained(config):
        Plan(config, Ledger(keeps_rejects=False), declared, lambda rows: rows).outputs(flow, at)


@contextmanager
def _sources(config: Config, name: str, *, writes: bool) -> Iterator[tuple[Sources, Project | None]]:
    flow = config.flows[name]
    connectors = any(each.kind not in ("csv", "parquet") for each, _ in [*flow.origins(()), *flow.outputs(())])
    with explained(config), ExitStack() as stack:
        spark = session(config, brief=not writes or _is_small(config, name), batch=True, connectors=connectors)
        spark.conf.set("spark.sql.codegen.hugeMethodLimit", "8000")  # The JVM never compiles a longer method.
        project = None
        if flow.entities and writes:
            project, _ = stack.enter_context(prepared(config))
        elif flow.reads_odm:
            project = stack.enter_context(opened(config))

        def odm() -> DataFrame:
            assert project
            return odm_rows(project)

        yield Sources(spark, config, odm), project


def _is_small(config: Config, name: str) -> bool:
    """As far as can be told before there is a JVM."""
    size = 0
    for origin, _ in config.flows[name].origins(()):
        if origin.odm or ":/" in origin.path or not (path := config.path(origin.path)).exists():
            return False
        size += sum(file.stat().st_size for file in (path, *path.rglob("*")))
    return size <= _SMALL_BYTES
