"""How far a table has got in its topics, as the marks of its commits."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rowknit.steps.sql import any_of, literal


class Partition(NamedTuple):
    topic: str
    topic_id: str  # A topic that is deleted and made again starts its offsets anew.
    number: int


Offsets = dict[Partition, int]  # Of the next message.
Ranges = dict[Partition, range]


def offsets_in(marks: Mapping[str, int], prefix: str) -> Offsets:
    named = ((name.split(" "), mark) for name, mark in marks.items())
    return {Partition(name[1], name[2], int(name[3])): mark for name, mark in named if name[0] == prefix}


def as_marks(offsets: Offsets, prefix: str) -> dict[str, int]:
    return {" ".join((prefix, *map(str, partition))): offset for partition, offset in offsets.items()}


def ends_of(ranges: Ranges) -> Offsets:
    return {partition: each.stop for partition, each in ranges.items()}


def batches(starts: Offsets, ends: Offsets, most: int) -> Iterator[Ranges]:
    """Each of one topic, with about that many offsets at most, shared evenly among its partitions."""
    for log in sorted({partition[:2] for partition in ends}):
        whole = {each: range(starts[each], end) for each, end in ends.items() if each[:2] == log and starts[each] < end}
        count = -(-sum(map(len, whole.values())) // most)
        for index in range(count):
            parts = {
                p: each[len(each) * index // count : len(each) * (index + 1) // count] for p, each in whole.items()
            }
            yield {partition: part for partition, part in parts.items() if part}


def within(ranges: Ranges) -> str:
    """A condition on a raw table's rows, by which Delta can skip files."""
    each = [
        f"metadata.topic_id = {literal(partition.topic_id)} and metadata.partition = {partition.number} "
        f"and metadata.offset >= {offsets.start}L and metadata.offset < {offsets.stop}L"
        for partition, offsets in ranges.items()
    ]
    return any_of(each) if each else "false"
