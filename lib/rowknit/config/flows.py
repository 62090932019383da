"""The shape of a flow."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from rowknit.config.problems import KeyPath
from rowknit.config.scalars import Words
from rowknit.config.section import Section
from rowknit.config.steps import Origin, Place, Step


class Output(Place):
    mode: Literal["replace", "overwrite", "append"] = "replace"  # Spark's users say overwrite.
    partition_by: Words = []

    @property
    def appends(self) -> bool:
        return self.mode == "append"


class Destination(Output):
    entity: str | None = None
    steps: list[Step] = []


def one_or_more(written: Any) -> Any:
    return [written] if isinstance(written, dict) else written


def _csv_by_default(written: Any) -> Any:
    return {"csv": written} if isinstance(written, str) else written


class Flow(Section):
    origin: Origin = Field(alias="from", description="the source, as in `from: {csv: PATH}`")
    steps: list[Step] = []
    to: Annotated[list[Destination], BeforeValidator(one_or_more)] = Field(
        min_length=1, description="a destination, as in `to: {parquet: PATH}`"
    )
    rejects: Annotated[Output | None, BeforeValidator(_csv_by_default)] = None

    def all_steps(self, at: KeyPath) -> Iterator[tuple[Step, KeyPath]]:
        """Those of its merges and destinations too. `at` is the flow's path."""
        yield from _walk(self.steps, at)
        for index, destination in enumerate(self.to):
            yield from _walk(destination.steps, (*at, "to", index))

    def origins(self, at: KeyPath) -> list[tuple[Origin, KeyPath]]:
        merges = [(step.merge, (*here, "merge")) for step, here in self.all_steps(at) if step.merge]
        return [(self.origin, (*at, "from")), *merges]

    def outputs(self, at: KeyPath) -> list[tuple[Output, KeyPath]]:
        rejects = [(self.rejects, (*at, "rejects"))] if self.rejects else []
        return [*((destination, (*at, "to", index)) for index, destination in enumerate(self.to)), *rejects]

    @property
    def entities(self) -> list[str]:
        return [destination.entity for destination in self.to if destination.entity]

    @property
    def reads_odm(self) -> bool:
        return any(origin.odm for origin, _ in self.origins(()))


def _walk(steps: Sequence[Step], at: KeyPath) -> Iterator[tuple[Step, KeyPath]]:
    for index, step in enumerate(steps):
        yield step, (*at, "steps", index)
        if step.merge:
            yield from _walk(step.merge.steps, (*at, "steps", index, "merge"))
