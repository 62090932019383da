"""The promise: the ODM table depends only on which messages Kafka holds."""

import random

import pytest

from tests.support import model
from tests.support.cases import CASES, known_cases
from tests.support.histories import KEEP, configuration, histories, in_household, publish, stored_rows


@pytest.mark.slow
@pytest.mark.parametrize("precedence", ["timestamp", "realtime"])
def test_one_batch_then_a_replay_then_a_rebuild(project, precedence):
    shop = project(configuration(precedence))
    changes = publish(shop, histories(300, random_seed=1))
    expected = model.odm(changes, precedence, KEEP)
    assert 100 < len(expected) < 500

    shop.run()
    assert stored_rows(shop) == expected

    shop.forget_checkpoints()
    shop.configure(configuration(precedence, max_records=len(changes) // 3))
    counts = shop.run()
    assert counts["ingest", "daily"]["messages"] + counts["ingest", "realtime"]["messages"] == len(changes)
    assert stored_rows(shop) == expected

    shop.cql("truncate @.customer_odm")
    shop.command("rebuild")
    assert stored_rows(shop) == expected
    assert len(shop.rejects()) == sum(map(model.is_rejected, changes))


@pytest.mark.slow
@pytest.mark.parametrize(("lanes", "random_seed"), [(("daily", "realtime"), 2), (("realtime", "daily"), 3)])
def test_one_lane_after_the_other_in_small_batches(project, lanes, random_seed):
    shop = project(configuration("timestamp", max_records=300))
    changes = histories(80, random_seed)
    random.Random(random_seed).shuffle(changes)
    changes = publish(shop, changes)

    shop.run(lanes=lanes[:1])
    assert stored_rows(shop) == model.odm([c for c in changes if c.lane == lanes[0]], "timestamp", KEEP)
    shop.run(lanes=lanes[1:])
    assert stored_rows(shop) == model.odm(changes, "timestamp", KEEP)


@pytest.mark.slow
def test_known_cases_in_one_batch_a_message_at_a_time_and_reversed(project):
    shop = project(configuration("timestamp"))
    stepwise = {f"stepwise {name}": history for name, (history, _) in CASES.items()}
    stepwise |= {f"reversed {name}": history[::-1] for name, (history, _) in CASES.items()}
    with shop.streaming() as drain:
        published = publish(shop, known_cases())
        for step in range(max(map(len, stepwise.values()))):
            published += publish(
                shop, [in_household(each[step], name) for name, each in stepwise.items() if each[step:]]
            )
            drain()
            assert stored_rows(shop) == model.odm(published, "timestamp", KEEP)


def test_changes_that_arrive_while_the_jobs_run(project):
    """Rounds of children alone take the path that writes only some columns."""
    shop = project(configuration("timestamp"))
    changes = histories(200, random_seed=4)
    random.Random(4).shuffle(changes)
    halves = changes[::2], changes[1::2]
    rounds = [[c for c in half if (c.entity == "customer") == root] for half in halves for root in (False, True)]
    published = []
    with shop.streaming() as drain:
        for round_ in rounds[:2] + rounds[:1:-1]:
            published += publish(shop, round_)
            drain()
            assert stored_rows(shop) == model.odm(published, "timestamp", KEEP)
    assert len(shop.rejects()) == sum(map(model.is_rejected, changes)) > 0
