"""The files that paths name: local ones, or on any file system that Hadoop knows."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rowknit.errors import UsageError

_URI = re.compile(r"[a-zA-Z][-+.\w]+:/")


@dataclass(frozen=True)
class File:
    path: str
    size: int
    open: Callable[[], BinaryIO]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@contextmanager
def found_files(paths: Sequence[str]) -> Iterator[list[File]]:
    """A folder stands for the files in it."""
    with ExitStack() as stack:
        if any(map(_URI.match, paths)):
            from rowknit.files.hadoop import hadoop

            remote = stack.enter_context(hadoop())
        files = []
        for path in paths:
            listed = [File(*each) for each in remote.files(path)] if _URI.match(path) else _local(Path(path))
            named = [file for file in listed if not file.name.startswith(("_", ".")) or path.endswith(file.name)]
            if not named:
                raise UsageError(f"{path}: there is no such file, or no file in that folder")
            files += named
        yield files


def _local(path: Path) -> list[File]:
    paths = sorted(path.iterdir()) if path.is_dir() else [path] * path.exists()
    for each in paths:
        if not each.is_file() and not each.name.startswith(("_", ".")):
            raise UsageError(f"{each} is a folder or a pipe; name plain files, since each is read twice")
    return [File(str(each), each.stat().st_size, partial(_open, each)) for each in paths]


def _open(path: Path) -> BinaryIO:
    return path.open("rb")
