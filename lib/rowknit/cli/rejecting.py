"""Rejects, redrives and samples for people."""

from collections.abc import Iterator, Mapping
from typing import Any

from rowknit.cli.printing import plain, plural


def reject_lines(reject: Mapping[str, Any]) -> str:
    return f"{_place(reject)}\n  {plain(reject['reason'])}\n  {_value(reject)}"


def group_lines(group: Mapping[str, Any]) -> str:
    example = group["example"]
    return f"{group['count']:,} x {plain(example['reason'])}\n  such as {_place(example)}\n  {_value(example)}"


def redrive_lines(counts: Mapping[str, int]) -> str:
    lines = [
        f"{counts['accepted']:,} accepted, {counts['filtered']:,} filtered, {counts['rejected']:,} rejected again."
    ]
    if counts["left"]:
        lines.append(f"Left {plural(counts['left'], 'reject')} that had been cut short, or whose feed is gone.")
    if counts["accepted"]:
        lines.append("Running jobs apply them now; otherwise, `rowknit run --once` does.")
    return "\n".join(lines)


def sample_lines(found: Mapping[str, Any]) -> Iterator[str]:
    counts = f"{plural(found['messages'], 'message')}, {found['filtered']:,} filtered, {found['rejected']:,} rejected"
    yield f"{found['feed']}, from {found['topic']}: {counts if found['exists'] else 'the topic does not exist yet'}"
    for group in found["reasons"]:
        yield from (f"  {line}" for line in group_lines(group).split("\n"))
    for names, what in ((found["absent"], "declared, but in no message"), (found["undeclared"], "not declared")):
        if names:
            yield f"  {what}: {', '.join(map(plain, names))}"


def _place(reject: Mapping[str, Any]) -> str:
    headers = reject.get("headers", {})
    origin = f" ({headers['file']}:{headers['line']})" if headers.keys() >= {"file", "line"} else ""
    return plain(f"{reject['topic']}, partition {reject['partition']}, offset {reject['offset']}{origin}")


def _value(reject: Mapping[str, Any]) -> str:
    value = f"a tombstone for {reject['key']}" if reject["value"] is None else reject["value"]
    if value.startswith('{"schema":') and '"payload":' in value:  # Or the example would show only its schema.
        value = "..." + value[value.index('"payload":') :]
    return f"{plain(value[:200])}{'...' * (len(value) > 200)}"
