"""The files that a source's path names: a file, a folder, a pattern, or folders of partitions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from urllib.parse import unquote

from pyspark.sql import DataFrameReader, SparkSession

from rowknit.errors import UsageError
from rowknit.flow.marker import Marker, read_marker
from rowknit.flow.table import NoSource
from rowknit.io.hadoop_path import NO_CHECKSUMS, Entry, HadoopPath
from rowknit.steps.sql import one_of, quote

MAX_FILES = 100_000
READING = {"__globPaths__": "false", **NO_CHECKSUMS}  # The names of listed files are not patterns.
_PATTERN = re.compile(r"[*?[{]")
_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class DataFile:
    path: HadoopPath
    size: int
    partitions: dict[str, str | None]  # From the folders NAME=VALUE that it is in.
    marker: Marker | None  # If a flow wrote it.

    @property
    def base(self) -> str:
        """The folder above its partitions, if it has any."""
        return self.path.uri.rsplit("/", len(self.partitions) + 1)[0] if self.partitions else ""


def list_files(path: HadoopPath) -> list[DataFile]:
    fixed = len(list(takewhile(lambda part: not _PATTERN.search(part), path.uri.split("/"))))

    @cache
    def marker(folder: str) -> Marker | None:
        above, _, name = folder.rpartition("/")
        if HadoopPath(f"{folder}/_delta_log").exists():
            raise UsageError(f"{HadoopPath(folder)} is a Delta table, whose files hold old rows too; use `delta:`")
        return read_marker(HadoopPath(folder)) or (marker(above) if "=" in name else None)

    files: list[DataFile] = []
    for entry in _files(path.matches(), top=True):
        folders = takewhile(lambda part: "=" in part, entry.path.uri.split("/")[fixed:-1][::-1])
        pairs = (map(unquote, folder.split("=", 1)) for folder in reversed(list(folders)))
        partitions = {name: None if value == _NULL else value for name, value in pairs}
        files.append(DataFile(entry.path, entry.size, partitions, marker(entry.path.uri.rpartition("/")[0])))
        if len(files) > MAX_FILES:
            raise UsageError(f"{path} has over {MAX_FILES:,} files; name fewer")
        if list(partitions) != list(files[0].partitions):
            raise UsageError(f"{files[0].path} and {entry.path} are partitioned differently; name one kind")
    if not files:
        raise NoSource(f"{path}: there is no such file, or only files that are empty or start with _ or .")
    return files


def reader_of(spark: SparkSession, files: Sequence[DataFile]) -> DataFrameReader:
    """For files of one base."""
    return spark.read.options(**READING, **({"basePath": files[0].base} if files[0].base else {}))


def partition_values(files: Sequence[DataFile]) -> dict[str, str]:
    """SQL for each. Spark reads each byte of an escaped letter, as in Z%C3%BCrich, as a letter."""
    values = {}
    for name in files[0].partitions:
        column, right = quote(name), {file.partitions[name] or "" for file in files}
        garbled = one_of(column, sorted(value.encode().decode("latin-1") for value in right if not value.isascii()))
        values[name] = f"if({garbled}, string(encode({column}, 'ISO-8859-1')), {column})"
    return values


def _files(entries: list[Entry], *, top: bool = False) -> Iterator[Entry]:
    for entry in entries:
        name = entry.path.name
        if name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_"):
            continue
        if entry.is_folder and not top and "=" not in name:
            hint = f"move it, or name the files, as in {entry.path.parent}/*"
            raise UsageError(f"{entry.path} is a folder inside a folder, and no partition NAME=VALUE; {hint}")
        yield from _files(entry.path.entries()) if entry.is_folder else [entry] * bool(entry.size)
