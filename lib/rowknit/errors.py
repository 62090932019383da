"""The errors that users are expected to meet. Each message says what happened and what to do next."""


class RowknitError(Exception):
    exit_code = 1


class UsageError(RowknitError):
    """Bad usage or configuration."""

    exit_code = 2


class StartAgain(RowknitError):
    """The running jobs can go on, but only from a fresh start."""


class OverThreshold(RowknitError):
    """The work is done, but someone should look at it."""

    exit_code = 3


NEWER = "a newer rowknit has written to {}; upgrade this one"


def require_format(found: int, topic: str) -> None:
    """Of a message on one of rowknit's own topics."""
    if found > 1:
        raise RowknitError(NEWER.format(topic))
