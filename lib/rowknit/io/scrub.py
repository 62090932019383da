"""Leaving nothing of removed rows in a Delta table's folder: no old file, and no statistics of one."""

import json
import re

from rowknit.io.delta_table import MarkedTable
from rowknit.io.hadoop_path import HadoopPath

_VERSIONED = re.compile(r"\.?(\d{20})\.(.*)")


def scrub(table: MarkedTable) -> None:
    """VACUUM with no retention would also delete the files of a commit that is under way. This fails that commit."""
    files = [entry.path for entry in table.path.entries() if entry.path.name.endswith(".parquet")]
    table.fence()
    state = table.state()
    live = state.file_names()
    for file in files:
        if file.name not in live:
            file.delete()
    if "delta.dataSkippingStatsColumns" in state.properties:  # Its statistics are of nobody's values.
        return
    state.checkpoint()
    for entry in (table.path / "_delta_log").entries():
        if (found := _VERSIONED.fullmatch(entry.path.name)) and int(found[1]) < state.version:
            if found[2] == "json":
                _without_statistics(entry.path, live)
            else:  # An older checkpoint, or a checksum file, which lists the files too.
                entry.path.delete()


def _without_statistics(commit: HadoopPath, live: set[str]) -> None:
    """The commit itself stays: a writer that is behind would take its number for free."""
    actions = [json.loads(line) for line in commit.read(2**30).splitlines()]
    files = [action.get("add") or action.get("remove") for action in actions]
    if [file.pop("stats") for file in files if file and "stats" in file and file["path"] not in live]:
        commit.replace("".join(json.dumps(action) + "\n" for action in actions))
