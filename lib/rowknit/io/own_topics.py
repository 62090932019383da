"""The topics that rowknit makes for itself."""

from rowknit.config.models import LANES, Config

MAX_INTERNAL_MESSAGE_BYTES = 8_000_000
_FOR_A_WEEK = {"cleanup.policy": "delete", "retention.ms": str(7 * 24 * 3600 * 1000), "retention.bytes": "-1"}
_LARGE = {"max.message.bytes": str(MAX_INTERNAL_MESSAGE_BYTES)}


def own_topics(config: Config) -> dict[str, dict[str, str]]:
    """Each with its settings."""
    return {
        **{config.queue_topic(lane): _FOR_A_WEEK for lane in LANES},
        **{config.edits_topic(lane): _FOR_A_WEEK | _LARGE for lane in LANES},
        config.rejects_topic: {"cleanup.policy": "compact"} | _LARGE,
    }
