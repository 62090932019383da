"""Beside live changes, the daily lane keeps to half of the cores, and its two jobs take turns on them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Lock

from rowknit.errors import RowknitError

_LOOK_SECONDS = 0.2
_BETWEEN_BATCHES = timedelta(seconds=3)


class Turns:
    def __init__(self, halt: Event) -> None:
        self._halt, self._lock = halt, Lock()
        self._kept_for, self._kept_until = "", 0.0

    @contextmanager
    def taken(self, job: str) -> Iterator[None]:
        """Spark cannot interrupt a batch that waits in Python, so a halt must end the wait."""
        while not self._take(job):
            if self._halt.is_set():
                raise RowknitError("stopped before the batch had its turn")
        try:
            yield
        finally:
            self._lock.release()

    def keep_next(self, job: str, due_in: timedelta) -> None:
        """Called within a turn. If the job's next batch is late, the other job goes on."""
        self._kept_for, self._kept_until = job, time.monotonic() + (due_in + _BETWEEN_BATCHES).total_seconds()

    def _take(self, job: str) -> bool:
        if not self._lock.acquire(timeout=_LOOK_SECONDS):
            return False
        if job != self._kept_for and time.monotonic() < self._kept_until:
            self._lock.release()
            time.sleep(_LOOK_SECONDS)
            return False
        self._kept_until = 0.0
        return True
