"""A day of one-minute batches. To take minutes and not hours, most commits are copies, written without Spark."""

import json
import shutil
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from benchmarks.contenders import Site
from benchmarks.events import events, project, send
from rowknit.archive.job import ArchiveJob
from rowknit.config.event_topics import event_tables
from rowknit.flatten.job import FlattenJob
from rowknit.io.delta_table import MarkedTable
from rowknit.io.lake import Lake
from rowknit.io.spark import session
from rowknit.io.upkeep import compact
from rowknit.ops.sql import query

_EVENTS = 100  # In a batch.


def before_and_after(site: Site) -> dict[str, dict[str, list[float]]]:
    """The seconds of a batch through both jobs, and of a query on both tables."""
    config, values = project(site, topic := f"web.{uuid.uuid4().hex[:8]}"), events()
    lake = Lake(session(config), config)
    archive, flatten = ArchiveJob(lake), FlattenJob(lake, event_tables(config)[0])

    def batch() -> None:
        send(config, values, _EVENTS)
        list(archive.catch_up())
        list(flatten.catch_up())

    def ask() -> None:
        raw = f"select count(content.user.platform) from raw_{topic.replace('.', '_')}"
        with query(config, f"{raw} union all select count(platform) from fct_web_events") as rows:
            rows.collect()

    def measure() -> dict[str, list[float]]:
        times = [(_seconds(batch), _seconds(ask)) for _ in range(8)][3:]
        return dict(zip(("a batch through both jobs", "a query"), map(list, zip(*times, strict=True)), strict=True))

    before = measure()
    for table in (lake.raw(topic), flatten.table):
        _age(table)
    after = measure()
    return {work: {"baseline": before[work], "rowknit": after[work]} for work in before}


def _age(table: MarkedTable) -> None:
    folder = Path(str(table.path))
    lines = (line for file in sorted(folder.glob("_delta_log/*.json")) for line in file.read_text().splitlines())
    *_, added = (action["add"] for action in map(json.loads, lines) if "add" in action)
    for _hour in range(24):
        last = max(int(file.name[:20]) for file in folder.glob("_delta_log/*.json"))
        for version in range(last + 1, last + 61):
            copy = shutil.copy(folder / added["path"], folder / f"part-{uuid.uuid4()}.parquet")
            (folder / "_delta_log" / f"{version:020}.json").write_text(json.dumps({"add": added | {"path": copy.name}}))
        compact(table)
        spark = table.spark
        spark._jvm.org.apache.spark.sql.delta.DeltaLog.forTable(spark._jsparkSession, table.path.uri).checkpoint()


def _seconds(work: Callable[[], None]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start
