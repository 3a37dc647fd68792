import numpy as np
import pytest
from scipy import stats

from wmdp_engine.trusted.uncertainty.confidence import anytime, clopper_pearson, rank_levels


@pytest.mark.parametrize("trials", [1, 7, 60])
def test_each_end_of_a_fixed_sample_interval_fails_no_more_than_its_risk(trials):
    hits = np.arange(trials + 1)
    low, high = clopper_pearson(hits, trials, 0.05)
    chances = np.linspace(0.001, 0.999, 999)[:, None]
    law = stats.binom.pmf(hits, trials, chances)
    for wrong in (low > chances, high < chances):
        assert 0.04 < (law * wrong).sum(axis=1).max() <= 0.05


def test_order_statistics_hold_the_quantiles_of_a_law_with_atoms():
    law, ranks = stats.poisson(2), np.array([1, 5, 12, 20])
    samples = np.sort(law.rvs((20_000, 20), random_state=0), axis=1)[:, ranks - 1]
    below, above = rank_levels(ranks, 20, 0.1)
    assert (samples < law.ppf(below)).mean(axis=0).max() <= 0.1
    assert (samples > law.ppf(above)).mean(axis=0).max() <= 0.1
    assert below == pytest.approx(stats.beta.ppf(0.1, ranks, 21 - ranks), abs=1e-9)
    assert above == pytest.approx(stats.beta.ppf(0.9, ranks, 21 - ranks), abs=1e-9)


def test_stopping_at_will_breaks_the_fixed_sample_interval_but_not_the_anytime_one():
    hits = (np.random.default_rng(0).random((300, 600)) < 0.3).cumsum(axis=1)
    visits = np.arange(1, 601)
    fixed = np.transpose([clopper_pearson(hits[:, n - 1], n, 0.1)[0] for n in visits[::10]])
    assert (fixed > 0.3).any(axis=1).mean() > 0.25
    low, high = anytime(hits / visits, visits, 0.1)
    assert (low > 0.3).any(axis=1).mean() <= 0.1
    assert (high < 0.3).any(axis=1).mean() <= 0.1
    assert (high - low)[:, -1].max() < 0.15


def test_the_anytime_end_is_the_best_of_its_ladder_with_the_ladder_paid_for():
    steps = 2.0 ** np.array([-20, -17, -14, -12, -10, *range(-8, 5)])
    expected = np.max(np.expm1(steps * 0.4 - np.log(18 / 0.01) / 500) / np.expm1(steps))
    assert anytime(np.array(0.4), np.array(500), 0.01)[0] == pytest.approx(expected, abs=1e-10)


def test_no_visits_say_nothing():
    assert [float(end) for end in anytime(np.array(0.0), np.array(0), 0.1)] == [0, 1]


@pytest.mark.parametrize("hits", [999, 1000, 1001])
def test_a_rare_outcome_in_very_many_trials_has_its_poisson_interval(hits):
    ends = clopper_pearson(np.array([hits]), 1e9, 0.025)
    expected = stats.gamma.ppf(0.025, hits), stats.gamma.isf(0.025, hits + 1)
    assert 1e9 * np.concatenate(ends) == pytest.approx(expected, rel=1e-4)
