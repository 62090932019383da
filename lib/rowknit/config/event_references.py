"""The checks that relate event tables to the rest of a configuration."""

from collections.abc import Iterator

from rowknit.config.event_topics import event_tables
from rowknit.config.flow_references import check_step
from rowknit.config.models import LANES, Config
from rowknit.config.names import ODM_VIEW, RAW_VIEWS, REJECTS_VIEW, rejects_table
from rowknit.config.problems import KeyPath, Problem, clashes


def check_events(config: Config) -> Iterator[Problem]:
    views: list[tuple[str, KeyPath]] = [(ODM_VIEW, ()), (REJECTS_VIEW, ())]
    for name in config.entities:
        views += [(view, ("entities", name)) for view in (name, *(f"{name}_{lane}" for lane in LANES))]
    taken = len(views)
    for table in event_tables(config):
        views += [(table.name, table.at), (rejects_table(table.name), table.at)]
        if table.name.lower().startswith(RAW_VIEWS):
            yield Problem(table.at, f"names that start with {RAW_VIEWS} are those of the topics' views; choose another")
        yield from clashes((name, (*table.at, "fields", name)) for name in table.options.fields)
        for index, step in enumerate(table.options.steps):
            yield from check_step(step, (*table.at, "steps", index))
            if step.merge:
                yield Problem((*table.at, "steps", index, "merge"), "only a flow can merge; join the tables in SQL")
    yield from (problem for problem in clashes(views, "name") if problem.at in dict(views[taken:]).values())
    for pattern in filter(config.is_own_topic, config.events):
        yield Problem(("events", pattern), "that is one of rowknit's own topics; choose another")
