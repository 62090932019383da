"""A configuration for a driver on another machine: its text, its variables' values, and the files that it names."""

import json
import os
import re
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path

import click
from pydantic import BaseModel

from rowknit.config.load import load, shipment_of
from rowknit.config.models import Config
from rowknit.config.problems import KeyPath, Problem
from rowknit.config.services import Tls
from rowknit.config.steps import ModelFile

CONFIG = "rowknit.yaml"
IDS = "ids.txt"


def config_for(file: Path, job: str, options: list[str]) -> Config:
    if job != "flow":
        return load(file)
    without = ("kafka", "cassandra", "entities", "lake")
    return load(file, without, flow=next((name for name in load(file, without).flows if name in options), None))


def require_shared_paths(config: Config, job: str, options: list[str]) -> None:
    """Each executor would read and write its own disk, and the output would seem to be written."""
    paths: dict[KeyPath, str] = {} if job == "flow" else {("storage",): config.storage}
    for name, flow in config.flows.items() if job == "flow" else ():
        places = [*flow.origins(("flows", name)), *flow.outputs(("flows", name))] * (name in options)
        paths |= {at: place.path for place, at in places}
    for name, extract in config.extracts.items():
        if job == "erase" or (job == "extract" and name in options):
            paths |= {("extracts", name, "to", index): target.path for index, target in enumerate(extract.to)}
    fault = "on a cluster, this cannot be a folder of this machine"
    hint = "give a URI such as hdfs:///PATH, or file:///PATH for a folder that every node shares"
    config.source.refuse(Problem(at, f"{fault}; {hint}") for at, path in paths.items() if path and ":/" not in path)


def packed_project(config: Config, private: Path, ids: str | None) -> Path:
    """`private` is a folder that nobody else can read: the values are passwords too. `ids` is a file for `erase`."""
    (folder := private / "project").mkdir(0o700)
    text = shutil.copyfile(config.source.file, folder / CONFIG).read_text(errors="replace")
    named = sorted(each for each in set(_files(config)) if ":/" not in each and config.path(each).is_file())
    copies = {each: f"{number}-{config.path(each).name}" for number, each in enumerate(named)}
    for written, name in copies.items():
        shutil.copyfile(config.path(written), folder / name)
    if ids:
        with click.open_file(ids, "rb") as listed:
            (folder / IDS).write_bytes(listed.read())
    variables = {name: os.environ[name] for name in re.findall(r"\$\{(\w+)", text) if name in os.environ}
    shipment_of(folder / CONFIG).write_text(json.dumps({"variables": variables, "files": copies}))
    with tarfile.open(archive := private / "project.tar", "w") as packed:
        for file in folder.iterdir():
            file.chmod(0o600)
            packed.add(file, file.name)
    archive.chmod(0o600)  # YARN puts a file that all may read in a cache that all may read.
    return archive


def _files(part: object) -> Iterator[str]:
    if isinstance(part, Tls):
        yield from filter(None, (part.ca, part.cert, part.key))
    elif isinstance(part, ModelFile):
        yield part.file
    elif isinstance(part, BaseModel | dict | list):
        for each in part if isinstance(part, list) else dict(part).values():
            yield from _files(each)
