"""A streaming query's checkpoint folder."""

import json
from dataclasses import dataclass

from rowknit.errors import RowknitError
from rowknit.io.hadoop_path import HadoopPath

Places = dict[tuple[str, int], int]  # For a topic and a partition, the offset of the next message.

_FORMAT = 1
_MARKER = "_rowknit_format_"  # Then the number. An empty file cannot be half written.


@dataclass(frozen=True)
class Checkpoint:
    folder: HadoopPath

    def has_run(self) -> bool:
        return (self.folder / "offsets").exists()

    def claim(self) -> None:
        """Refuses one of a later format."""
        names = [entry.path.name for entry in self.folder.entries()] if self.folder.exists() else []
        formats = [int(name.removeprefix(_MARKER)) for name in names if name.startswith(_MARKER)]
        if max(formats, default=0) > _FORMAT:
            raise RowknitError(f"{self.folder} was written by a newer rowknit; upgrade this one")
        if not formats:
            (self.folder / f"{_MARKER}{_FORMAT}").write("")

    def places(self, batch: int | None = None) -> Places:
        """After that batch, or the last one that was committed. Of two readers of a topic, the slower counts."""
        if batch is None:
            commits = (self.folder / "commits").entries() if (self.folder / "commits").exists() else []
            batch = max((int(each.path.name) for each in commits if each.path.name.isdecimal()), default=-1)
        places: Places = {}
        lines = (self.folder / "offsets" / str(batch)).read(2**26).splitlines()[2:] if batch >= 0 else []
        for source in (json.loads(line) for line in lines if line.startswith(b"{")):
            for topic, offsets in source.items():
                for number, at in offsets.items():
                    places[topic, int(number)] = min(at, places.get((topic, int(number)), at))
        return places
