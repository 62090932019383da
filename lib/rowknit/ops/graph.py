"""A project's topics, jobs and tables as a Mermaid flowchart."""

from rowknit.config.event_topics import event_tables
from rowknit.config.models import LANES, Config
from rowknit.config.names import DAYS, OWNERS, entity_table

_SHAPES = {"topic": '(["{}"])', "job": '["{}"]', "table": '[("{}")]', "files": '[/"{}"/]'}
_Node = tuple[str, str]  # A kind and a name.


def mermaid(config: Config) -> str:
    ids: dict[_Node, str] = {}

    def drawn(node: _Node) -> str:
        """A name may be one of Mermaid's words, or hold its signs, so it is only ever a quoted label."""
        if node in ids:
            return ids[node]
        ids[node] = f"{node[0]}{1 + sum(kind == node[0] for kind, _ in ids)}"
        return ids[node] + _SHAPES[node[0]].format(node[1].replace('"', "#quot;"))

    every = [*(_arrows(config) if config.entities else ()), *_flow_arrows(config), *_event_arrows(config)]
    for name, extract in config.extracts.items():
        every += [
            (("job", "archive"), job := ("job", f"extract {name}"), ", ".join([extract.entity, *extract.children]))
        ]
        every += [
            (job, ("files" if target.path else "table", target.path or target.label), "") for target in extract.to
        ]
    arrows = (f"""  {drawn(start)} -->{f'|"{label}"|' * bool(label)} {drawn(end)}""" for start, end, label in every)
    return "\n".join(["flowchart LR", *arrows])


def _event_arrows(config: Config) -> list[tuple[_Node, _Node, str]]:
    """The feeds' topics are archived too, which would only crowd the picture."""
    arrows = []
    for pattern in config.events:
        arrows += [(("topic", pattern), ("job", "archive"), ""), (("job", "archive"), ("table", f"raw/{pattern}"), "")]
    for table in event_tables(config):
        job = ("job", f"flatten {table.name}")
        arrows += [(("table", f"raw/{table.pattern}"), job, ""), (job, ("table", table.name), "")]
    return arrows


def _flow_arrows(config: Config) -> list[tuple[_Node, _Node, str]]:
    arrows = []
    for name, flow in config.flows.items():
        job = ("job", f"flow {name}")
        for origin, _ in flow.origins(()):
            arrows.append((("table", config.odm_table) if origin.odm else ("files", origin.path), job, ""))
        arrows += [(job, ("files", output.path), "") for output, _ in flow.outputs(()) if output.path]
        arrows += [(job, ("job", "ingest daily"), entity) for entity in flow.entities]
    return arrows


def _arrows(config: Config) -> list[tuple[_Node, _Node, str]]:
    arrows: list[tuple[_Node, _Node, str]] = []
    odm, read = ("job", "odm"), dict[_Node, None]()
    for lane in filter(config.filled, LANES):
        ingest, feeds = ("job", f"ingest {lane}"), config.feeds(lane)
        arrows += [(("topic", feed.options.topic), ingest, feed.entity_name) for feed in feeds]
        shared = [("table", entity_table(lane)), ("topic", config.queue_topic(lane))]
        shared += [("table", OWNERS)] * bool(set(config.filled(lane)) & set(config.movables))
        ends = [("topic", config.rejects_topic)] + [("table", DAYS)] * (
            lane == "daily" and config.lanes.daily.day_tables
        )
        arrows += [(ingest, end, "") for end in shared + ends]
        read |= dict.fromkeys(shared)
    return [*arrows, *((start, odm, "") for start in read), (odm, ("table", config.odm_table), "")]
