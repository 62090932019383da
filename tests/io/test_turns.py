import time
from datetime import timedelta
from threading import Event

import pytest

from rowknit.errors import RowknitError
from rowknit.io.turns import Turns


def test_a_halt_ends_the_wait_for_a_turn_and_a_failure_gives_it_up():
    turns = Turns(halt := Event())
    halt.set()
    with pytest.raises(RowknitError, match="before the batch had its turn"), turns.taken("ingest"), turns.taken("odm"):
        pass
    with turns.taken("odm"):
        pass


def test_a_kept_turn_goes_to_its_job_once():
    turns = Turns(halt := Event())
    halt.set()  # So that a wait shows as an error.
    with turns.taken("ingest"):
        turns.keep_next("ingest", timedelta(hours=1))
    with pytest.raises(RowknitError, match="before the batch had its turn"), turns.taken("odm"):
        pass
    for job in ("ingest", "odm"):
        with turns.taken(job):
            pass


def test_a_kept_turn_lapses():
    turns, start = Turns(Event()), time.monotonic()
    with turns.taken("ingest"):
        turns.keep_next("ingest", timedelta(0))
    with turns.taken("odm"):
        assert time.monotonic() - start >= 3
