"""The checks that relate the parts of a flow, and of a step, to each other and to the entities."""

from collections.abc import Iterator

from rowknit.config.flows import Destination, Flow
from rowknit.config.models import Config
from rowknit.config.problems import KeyPath, Problem, clashes, suggest
from rowknit.config.steps import CSV_OPTIONS, Step


def check_flow(flow: Flow, at: KeyPath, config: Config, cut: list[KeyPath]) -> Iterator[Problem]:
    for step, here in flow.all_steps(at):
        yield from check_step(step, here)
    for origin, here in flow.origins(at):
        yield from clashes((name, (*here, "fields", name)) for name in origin.fields or ())
        for key in sorted(origin.model_fields_set.intersection(CSV_OPTIONS)) if not origin.csv else ():
            yield Problem((*here, key), "this is for a CSV source; remove it")
        if origin.odm and not config.entities and not cut:
            yield Problem(here, "the project has no ODM table; add its `entities`")
    for index, destination in enumerate(flow.to):
        if destination.entity and ("entities", destination.entity) not in cut:
            yield from _entity(destination, destination.entity, (*at, "to", index), config)
            if destination.entity in (earlier.entity for earlier in flow.to[:index]):
                yield Problem((*at, "to", index), "an earlier destination fills that entity; remove one")


def check_step(step: Step, at: KeyPath) -> Iterator[Problem]:
    yield from clashes((name, (*at, "set", name)) for name in step.set or ())
    if step.model:
        yield from clashes((name, (*at, "model", "outputs", name)) for name in step.model.outputs)
    if convert := step.convert:
        yield from clashes((name, (*at, "convert", "fields", name)) for name in convert.fields)
        for name in convert.map.keys() - convert.fields.keys():
            yield Problem((*at, "convert", "map", name), f"not among `fields`; {suggest(name, convert.fields)}")


def _entity(destination: Destination, name: str, at: KeyPath, config: Config) -> Iterator[Problem]:
    if not (child := config.children.get(name)):
        yield Problem((*at, "entity"), f'"{name}" is not a child entity; {suggest(name, config.children)}')
    elif child.daily or child.realtime:
        yield Problem(
            (*at, "entity"), f"{name} has a feed, which would wipe the flow's rows; add an entity without one"
        )
    elif not child.key:
        yield Problem((*at, "entity"), f"without a `key`, a rerun would add every row again; give {name} a key")
    if destination.partition_by:
        yield Problem((*at, "partition_by"), "an entity has no partitions; remove it")
