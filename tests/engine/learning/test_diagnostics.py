from itertools import permutations

import numpy as np
import pytest
from scipy.signal import lfilter

from wmdp_engine.choosing.diagnostics import drift, lipschitz_violation, serial_dependence

LAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.standard_cauchy(n),
    "coin": lambda rng, n: rng.integers(2, size=n) * 1.0,
    "rare": lambda rng, n: (rng.random(n) < 0.02) * 1.0,
    "counts": lambda rng, n: rng.poisson(0.7, n) * 1.0,
}


def echoing(rng, n, lag, strength):
    return lfilter([1], [1, *[0] * (lag - 1), -strength], rng.normal(size=n))


@pytest.mark.parametrize("test", [serial_dependence, drift])
@pytest.mark.parametrize("law", LAWS)
def test_false_alarms_stay_within_the_level(test, law):
    rng = np.random.default_rng(1)
    alarms = 0
    for n in (12, 60, 400) * 200:
        groups = rng.integers(3, size=n) if rng.random() < 0.5 else None
        samples = LAWS[law](rng, n) + (0 if groups is None else groups)
        alarms += test(samples, groups, level=0.02) is not None
    assert alarms <= 0.02 * 600


@pytest.mark.parametrize("test", [serial_dependence, drift])
def test_the_level_holds_over_every_order_of_two_rare_events(test):
    orders = [np.isin(np.arange(60), pair) * 1.0 for pair in permutations(range(60), 2)][::2]
    assert np.mean([test(order, level=0.01) is not None for order in orders]) <= 0.01


@pytest.mark.parametrize("test", [serial_dependence, drift])
@pytest.mark.parametrize("samples", [[], [1], [1, 2, 3], [1, 2, 3, 4], [0.1] * 5000])
def test_tiny_and_constant_samples_pass(test, samples):
    assert test(np.array(samples)) is None


@pytest.mark.parametrize(("lag", "strength"), [(1, 0.3), (1, -0.3), (7, 0.3), (168, 0.4)])
def test_dependence_is_found_at_its_lag(lag, strength):
    samples = echoing(np.random.default_rng(2), 1000, lag, strength)
    assert f"at lag {lag} " in serial_dependence(samples)


def test_clustered_rare_events_and_volatility_are_found():
    rng = np.random.default_rng(3)
    assert "lag 1 " in serial_dependence(np.repeat(LAWS["rare"](rng, 600), 2))
    volatile = np.exp(echoing(rng, 2000, 1, 0.9) / 2) * rng.normal(size=2000)
    assert "spread" in serial_dependence(volatile)


def test_a_weekly_pattern_is_explained_by_its_weekday_and_an_echo_is_not():
    rng = np.random.default_rng(4)
    weekday = np.arange(700) % 7
    means = np.array([5, 7, 5, 6, 5, 11, 5])[weekday]
    demand = rng.poisson(means) * 1.0
    assert "at lag 7 " in serial_dependence(demand)
    assert serial_dependence(demand, weekday) is None
    assert "at lag 1 " in serial_dependence(means + echoing(rng, 700, 1, 0.4), weekday)


def test_lags_stay_within_episodes_even_when_they_interleave():
    rng = np.random.default_rng(5)
    across = np.repeat(rng.normal(size=500), 2)
    assert serial_dependence(across) is not None
    assert serial_dependence(across, episodes=np.arange(1, 1001) // 2) is None
    runs = np.column_stack([echoing(rng, 300, 1, 0.4) for _ in range(3)]).ravel()
    assert "at lag 1 " in serial_dependence(runs, episodes=np.arange(900) % 3)


def test_a_long_sample_is_tested_to_its_end():
    rng = np.random.default_rng(6)
    samples = np.r_[rng.normal(size=1_500_000), echoing(rng, 500_000, 3, 0.1)].round()
    assert "at lag 3 " in serial_dependence(samples)


def test_a_step_a_trend_a_season_and_a_change_of_spread_drift():
    rng = np.random.default_rng(7)
    time = np.arange(320)
    noise = rng.normal(size=320)
    assert "size of samples 1 to 100 is higher" in drift(noise + 1.5 * (time < 100))
    assert "is lower" in drift(noise + time / 200)
    assert "samples 121 to 200 is higher" in drift(noise + 2 * ((time >= 120) & (time < 200)))
    assert "spread" in drift(noise * np.where(time < 160, 1, 3))


def test_a_changing_mix_of_groups_is_not_drift():
    rng = np.random.default_rng(8)
    groups = (rng.random(1000) < np.linspace(0, 1, 1000)) * 1.0
    samples = rng.normal(size=1000) + 3 * groups
    assert drift(samples) is not None
    assert drift(samples, groups) is None
    assert drift(samples + (np.arange(1000) > 500), groups) is not None


def linear_log(rng, rows, slopes):
    positions = rng.uniform(-2, 2, (rows, len(slopes)))
    actions = rng.integers(3, size=rows)
    outcomes = positions @ slopes + actions + rng.uniform(-0.5, 0.5, rows)
    return positions, actions, outcomes[:, None], np.array([4 * np.abs(slopes).sum() + 3])


@pytest.mark.parametrize("slopes", [[0.8], [0.1, -0.8], [0.8, 0.8], [0.3, 0.8, 0.0]])
def test_a_constant_is_doubted_only_if_it_is_too_small(slopes):
    log = linear_log(np.random.default_rng(9), 300_000, slopes)
    assert lipschitz_violation(*log, 0.8, level=0.9) is None
    needed = lipschitz_violation(*log, 0.2).split("constant of at least ")[1].split(",")[0]
    assert 0.2 < float(needed) <= 0.8


def test_a_jump_is_found_at_a_fine_scale():
    rng = np.random.default_rng(10)
    positions = rng.uniform(1000, 1001, (100_000, 1))
    actions = np.zeros(100_000, int)
    assert lipschitz_violation(positions, actions, 1.0 * (positions > 1000.3), np.ones(1), 20)


def test_actions_that_follow_the_state_are_not_compared():
    positions = np.random.default_rng(11).uniform(-1, 1, (20_000, 1))
    actions = (positions[:, 0] > 0) * 1
    outcomes, ranges = actions[:, None] * 0.1, np.array([0.1])
    assert lipschitz_violation(positions, actions, outcomes, ranges, 0) is None
    assert lipschitz_violation(positions, 0 * actions, outcomes, ranges, 0) is not None


def test_scatter_on_other_axes_counts_as_distance():
    # Two regions with the same centre on the second axis, whose rows differ along it.
    positions = np.array([[0.499, 0.1], [0.501, 0.0], [0.501, 0.2], [0.0, 0.9], [0.9, 0.9]])
    outcomes = np.abs(positions[:, 1:] - 0.1)
    repeats = np.array([10**6, 10**6, 10**6, 1, 1])
    arguments = positions, np.zeros(5, int), outcomes, np.ones(1)
    assert lipschitz_violation(*arguments, 1, repeats) is None


def test_changes_add_up_over_outcomes_and_repeats_count_as_rows():
    positions = np.array([[0.0], [1.0]])
    log = positions, np.zeros(2, int), np.hstack([positions, -positions]), np.ones(2)
    assert lipschitz_violation(*log, 1.5) is None
    assert lipschitz_violation(*log, 1.5, np.array([5000, 5000])) is not None
    assert lipschitz_violation(*log, 2.0, np.array([10**9, 10**9])) is None


def test_a_closed_loop_raises_few_false_alarms():
    rng = np.random.default_rng(12)
    runs = lfilter([1], [1, -0.5], rng.choice([-1.0, 1.0], (100, 3000)))
    findings = [
        lipschitz_violation(x[:-1, None], np.zeros(2999, int), x[1:, None], [4], 0.5, level=0.05)
        for x in runs
    ]
    assert sum(finding is not None for finding in findings) <= 5
