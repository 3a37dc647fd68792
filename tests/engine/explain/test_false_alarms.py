import numpy as np
import pytest

from tests.engine.explain.honest import KINDS, doubts_of
from wmdp_engine.choosing.bets import Series
from wmdp_engine.choosing.diagnostics import find_link
from wmdp_engine.choosing.subsets import State
from wmdp_engine.explain import assumptions, log_tests


def alarms(kind, seed, repeats):
    rng = np.random.default_rng(seed)
    return [bool(doubts_of(kind(rng, n))) for n in (40, 200, 700) * repeats]


def test_at_most_one_data_set_in_200_is_doubted():
    found = [alarm for kind in KINDS for alarm in alarms(kind, 0, 25)]
    assert len(found) > 800 and np.mean(found) <= 1 / 200


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_keeps_a_level_that_is_high_enough_to_measure(kind, monkeypatch):
    for module in assumptions, log_tests:
        monkeypatch.setattr(module, "FALSE_ALARMS", 0.1)
    assert np.mean(alarms(kind, 1, 15)) <= 0.1


def test_a_state_that_sums_the_past_keeps_the_level_where_a_correlation_does_not():
    rng, bets, correlations = np.random.default_rng(2), 0, 0
    for _ in range(400):
        values = rng.normal(size=100)
        state = np.append(0, np.cumsum(values)[:-1])
        bets += find_link(Series(values), State("sum", state), 0.05) is not None
        correlations += abs(np.corrcoef(values, state)[0, 1]) > 1.96 / 10
    assert bets <= 0.05 * 400 < correlations
