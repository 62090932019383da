"""A flow on its first rows, with nothing written."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pyspark import StorageLevel

from rowknit.config.problems import KeyPath
from rowknit.config.steps import Origin
from rowknit.flow.job import attempt, with_survey
from rowknit.flow.plan import Plan
from rowknit.flow.sources import Sources
from rowknit.flow.stages import LEFT_AT, Ledger, place
from rowknit.flow.table import Table
from rowknit.io.collect import python_rows
from rowknit.steps.checker import Checker, visible_columns
from rowknit.steps.sql import quote
from rowknit.steps.verdict import VERDICT

SAMPLE, _SHOWN = 1000, 5


def preview(name: str, sources: Sources) -> list[dict[str, Any]]:
    """For each stage: its `columns`, a few `rows`, and the first reason that it `rejected` one for."""
    return with_survey(sources, lambda each: list(_stages(name, each)))


def _stages(name: str, sources: Sources) -> Iterator[dict[str, Any]]:
    def sampled(origin: Origin, at: KeyPath, checker: Checker) -> Table:
        """A merged source is read whole, or the sample would find no match in it."""
        table = sources.open(origin, at, checker)
        return replace(table, rows=table.rows.limit(SAMPLE).localCheckpoint()) if at[2:] == ("from",) else table

    ledger = Ledger(keeps_rejects=True)
    plan = Plan(sources.config, ledger, sampled, lambda rows: rows.persist(StorageLevel.DISK_ONLY))
    with attempt(plan, ledger, sources):
        plan.outputs(sources.config.flows[name], ("flows", name))
        for stage in ledger.stages:
            names = visible_columns(stage.rows)
            sample = list(python_rows(stage.rows.limit(SAMPLE).selectExpr(VERDICT, LEFT_AT, *map(quote, names))))
            yield {
                "at": place(stage.at),
                "step": stage.label,
                "columns": {column: type_ for column, type_ in stage.rows.dtypes if column in names},
                "rows": [values for verdict, _, *values in sample if verdict is None][:_SHOWN],
                "rejected": next((verdict for verdict, left, *_ in sample if verdict and left == stage.number), None),
            }
