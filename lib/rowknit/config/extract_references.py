"""The checks that relate an extract to the entities."""

from collections.abc import Iterator

from rowknit.config.extracts import Extract
from rowknit.config.flow_references import check_step
from rowknit.config.models import Config
from rowknit.config.names import ODM_VIEW
from rowknit.config.problems import KeyPath, Problem, suggest
from rowknit.config.steps import Step


def check_extract(extract: Extract, at: KeyPath, config: Config, cut: list[KeyPath]) -> Iterator[Problem]:
    known = [*config.entities, *[ODM_VIEW] * bool(config.entities)]
    if extract.entity not in known and ("entities", extract.entity) not in cut:
        yield Problem((*at, "entity"), f'"{extract.entity}" is not an entity; {suggest(extract.entity, known)}')
    if extract.entity == ODM_VIEW and extract.accumulating:
        yield Problem((*at, "table"), "precalculations have no event time; choose periodic, or extract the entities")
    if extract.entity in config.children and extract.children:
        yield Problem((*at, "children"), f"{extract.entity} is a child itself; make the root this extract's `entity`")
    yield from _steps(extract.steps, at)
    for name, child in extract.children.items():
        if name not in config.children and ("entities", name) not in cut:
            yield Problem((*at, "children"), f'"{name}" is not a child entity; {suggest(name, config.children)}')
        yield from _steps(child.steps, (*at, "children", name))


def _steps(steps: list[Step], at: KeyPath) -> Iterator[Problem]:
    for index, step in enumerate(steps):
        yield from check_step(step, (*at, "steps", index))
        if step.merge or step.model or step.explode:
            hint = "lists become tables by themselves" if step.explode else "use a flow, or `entity: odm`"
            yield Problem((*at, "steps", index, step.kind), f"an extract cannot have this step; {hint}")
