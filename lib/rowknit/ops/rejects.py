"""Reading the rejects topic."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from rowknit.config.models import Config
from rowknit.errors import require_format
from rowknit.io.kafka import Topics

_VALUE = re.compile(r'"(?:[^"\\]|\\.)*"|(?<=: )-?\d+|(?<=no value schema )\d+|(?<=no key schema )\d+')


def rejects(config: Config, latest: int | None = None) -> Iterator[dict[str, Any]]:
    """Each rejected message once, however often it was replayed and however many feeds refused it."""
    topics = Topics(config)
    if config.rejects_topic not in topics:
        return
    ends = topics.offsets(config.rejects_topic, end=True)

    def envelopes() -> Iterator[tuple[bytes | None, dict[str, Any] | None]]:
        for message in topics.read(config.rejects_topic, ends, latest):
            yield message.key(), json.loads(value) if (value := message.value()) else None

    standing: dict[bytes | None, Any] = {}  # Two passes, so that the values need not fit in memory.
    for key, reject in envelopes():
        require_format(reject["format"] if reject else 0, config.rejects_topic)
        standing[key] = reject and (_place(reject), reject["feed"], reject["reason"])  # A redrive clears it.
    reasons: dict[tuple[Any, ...], dict[str, str]] = {}
    for place, feed, reason in filter(None, standing.values()):
        reasons.setdefault(place, {})[feed] = reason
    for _, reject in envelopes():
        if reject and (by_feed := reasons.pop(_place(reject), None)):
            yield _readable(reject, dict(sorted(by_feed.items())))


def grouped(found: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each topic and reason, whatever the values in it: the `count`, and an `example`. The commonest come first."""
    groups: dict[tuple[str, str], dict[str, Any]] = {}
    for reject in found:
        kind = reject["topic"], _VALUE.sub("", reject["reason"])
        groups.setdefault(kind, {"count": 0, "example": reject})["count"] += 1
    return sorted(groups.values(), key=lambda group: -group["count"])


def _place(reject: dict[str, Any]) -> tuple[Any, ...]:
    return reject["topic"], reject["partition"], reject["offset"], reject["timestamp"]


def _readable(reject: dict[str, Any], reasons: dict[str, str]) -> dict[str, Any]:
    value = _text(reject["value"])
    shown = {
        **{name: reject[name] for name in ("topic", "partition", "offset")},
        "reason": "; ".join(dict.fromkeys(reasons.values())),
        "value": value,
        "feeds": list(reasons),
        "key": _text(reject["key"]),
        "headers": {header["key"]: _text(header["value"]) for header in reject["headers"] or ()},
        "timestamp": reject["timestamp"],
        "cut": reject["cut"],
    }
    return shown | ({"value_base64": reject["value"]} if value and "\N{REPLACEMENT CHARACTER}" in value else {})


def _text(encoded: str | None) -> str | None:
    return None if encoded is None else base64.b64decode(encoded).decode(errors="replace")
