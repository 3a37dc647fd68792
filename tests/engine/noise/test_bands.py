"""The sets of laws for given, joint, drifting and censored noise, against exact truth."""

import numpy as np
import pytest
from scipy import optimize, stats

from tests.engine.noise.series import shifted
from wmdp_engine.choosing.resolution import RESOLUTION
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.noise.censoring import guessed
from wmdp_engine.trusted.noise.draws import Draws
from wmdp_engine.trusted.noise.drift import drifting_block
from wmdp_engine.trusted.noise.sampled import quantile_block
from wmdp_engine.trusted.uncertainty.bands import Band
from wmdp_engine.trusted.uncertainty.confidence import most_hits
from wmdp_engine.trusted.uncertainty.intervals import Intervals
from wmdp_engine.trusted.uncertainty.margins import Margin, WithMargins

LEVELS = Recipe(resolution=RESOLUTION, atoms=50, levels={"w": np.linspace(0, 1, 81).tolist()})


def draws_of(low, high=None, counts=None, classes=None, any_time=True):
    low = np.asarray(low, float)
    classes = np.zeros(low.size, int) if classes is None else classes
    counts = np.ones(low.size, int) if counts is None else np.asarray(counts)
    values = {"w": Interval(low, low if high is None else high)}
    return Draws(values, counts, classes, classes.max() + 1, (), any_time)


def windows_at(block, levels, which=0):
    band, bins = block.sets[which], block.bins["w"]
    at = np.searchsorted(band.weights.cumsum(), levels)
    return bins.lo[band.first[at]], bins.hi[band.last[at]]


@pytest.mark.parametrize("chance", [0.01, 0.3, 0.9])
def test_the_most_hits_are_seldom_passed_at_any_time(chance):
    alive, risk = np.ones(1), 0.1
    for n in range(1, 1500):
        alive = np.convolve(alive, [1 - chance, chance])
        alive[most_hits(np.array(chance), n, risk) + 1 :] = 0
    assert risk / 100 < 1 - alive.sum() <= risk


@pytest.mark.parametrize("any_time", [False, True])
@pytest.mark.parametrize("integer", [False, True])
def test_each_class_has_narrow_windows_on_its_quantiles(any_time, integer):
    rng, levels = np.random.default_rng(0), np.linspace(0.001, 0.999, 999)
    laws = [stats.poisson(m) if integer else stats.expon(m, 2) for m in (3, 20)]
    variable, wrong = NoiseVariable(name="w", min=0, max=10**9, integer=integer), 0
    for _ in range(50):
        classes = rng.choice([0, 2], 2000)
        values = np.choose(classes // 2, [law.rvs(2000, random_state=rng) for law in laws])
        draws = draws_of(values, classes=classes, any_time=any_time)
        block = quantile_block(variable, draws, 0.2, LEVELS)
        for which, law in zip((0, 2), laws, strict=True):
            left, right = windows_at(block, levels, which)
            wrong += ((law.ppf(levels) < left) | (law.ppf(levels) > right)).any()
            assert np.median(right - left) <= (3 if integer else 1)
        assert [end[0] for end in windows_at(block, [0.5], 1)] == [0, 10**9]
    assert wrong <= 10


@pytest.mark.parametrize("drift", [0, 0.3, 1, 2.75, 40])
@pytest.mark.parametrize("form", ["few", "listed", "wide", "open"])
def test_a_drift_of_whole_numbers_is_exactly_the_two_shifts(drift, form):
    law = np.random.default_rng(1).dirichlet(np.ones(9))
    declared = {
        "few": {"min": 0, "max": 8, "integer": True},
        "listed": {"values": [3, 1, 2, 0, 4, 5, 6, 7, 8]},
        "wide": {"min": 0, "max": 10**7, "integer": True},
        "open": {"min": 0, "integer": True},
    }[form]
    variable = NoiseVariable(name="w", drift=float(drift), **declared)
    recipe = LEVELS if form in ("wide", "open") else Recipe(resolution=RESOLUTION)
    draws = draws_of(np.arange(9), counts=(law * 1e13).astype(int))
    block = drifting_block(variable, draws, 0.05, recipe)
    law = law if recipe is not LEVELS else np.append(law, np.zeros(50))
    bins, band = block.bins["w"], block.sets[0]
    for k in range(law.size - 1):
        most = band.upper((bins.lo <= k)[:, None] * 1.0)[0]
        least = 1 - band.upper((bins.hi > k)[:, None] * 1.0)[0]
        true = [shifted(law, by)[: k + 1].sum() for by in (drift, -drift)]
        assert 0 <= true[0] - least < 1e-4 and -1e-12 <= most - true[1] < 1e-4


@pytest.mark.parametrize(
    "declared", [{"min": -1.0, "max": 6.0}, {"min": -1e6, "max": 1e6}, {}, {"max": 6.0}]
)
def test_a_drift_widens_each_quantile_by_little_more_than_itself(declared):
    law, levels = stats.norm(2, 0.3), np.linspace(0.001, 0.999, 999)
    draws = draws_of(law.rvs(50_000, random_state=np.random.default_rng(2)))
    block = drifting_block(NoiseVariable(name="w", drift=0.25, **declared), draws, 0.05, LEVELS)
    (left, right), true = windows_at(block, levels), law.ppf(levels)
    assert (left <= true - 0.25).all() and (true + 0.25 <= right).all()
    assert np.median(right - left) < 0.5 + 0.08


def test_listed_fractions_drift_only_to_values_within_reach():
    variable = NoiseVariable(name="w", values=[0, 0.5, 2.5], drift=0.5)
    draws = draws_of([0, 0.5, 2.5], counts=[10**12] * 3)
    block = drifting_block(variable, draws, 0.05, Recipe(resolution=RESOLUTION))
    left, right = windows_at(block, [0.2, 0.5, 0.8])
    assert left.tolist() == [0, 0, 2.5] and right.tolist() == [0.5, 0.5, 2.5]


def test_guesses_recover_a_censored_law():
    rng = np.random.default_rng(3)
    true, caps = rng.exponential(2, 20_000), rng.uniform(1, 4, 20_000)
    draws = draws_of(np.minimum(true, caps), np.where(true >= caps, 99, true))
    guesses = guessed(NoiseVariable(name="w", min=0, max=99), draws)
    assert (guesses >= np.minimum(true, caps)).all()
    recorded, mended = (
        stats.kstest(x, "expon", (0, 2)).statistic for x in (draws.values["w"].lo, guesses)
    )
    assert mended < recorded / 5


@pytest.mark.parametrize("seed", range(20))
def test_margins_bound_the_linear_program_and_meet_it_on_sums(seed):
    rng = np.random.default_rng(seed)
    law = rng.dirichlet(np.ones(24)).reshape(6, 4)
    law[0] = 0
    law /= law.sum()

    def around(chances, width):
        return [np.round((chances + by).clip(0, 1) * 2**20) / 2**20 for by in (-width, width)]

    cells = around(law.reshape(3, 2, 2, 2).sum(axis=(1, 3)).ravel(), 0.2)
    own = [law.sum(axis=1), law.sum(axis=0)]
    ends = [around(each.cumsum()[:-1], 0.02) for each in own]
    margins = [
        Margin(Band.of_thresholds(*end), each, starts, starts + 2)
        for end, each in zip(ends, own, strict=True)
        for starts in [np.arange(0, each.size, 2)]
    ]
    laws = WithMargins(Intervals(*cells), margins)
    first, second = np.divmod(np.arange(24), 4)
    rows = np.vstack(
        [
            first // 2 * 2 + second // 2 == np.arange(6)[:, None],
            first <= np.arange(5)[:, None],
            second <= np.arange(3)[:, None],
        ]
    )
    low, high = (np.concatenate(each) for each in zip(cells, *ends, strict=True))

    def largest(g, kept=slice(None)):
        matrix, limits = np.vstack([rows[kept] * 1.0, rows[kept] * -1.0]), [high[kept], -low[kept]]
        return -optimize.linprog(-g, matrix, np.concatenate(limits), np.ones((1, 24)), [1]).fun

    g, added = rng.normal(size=24), rng.normal(size=6).cumsum()[first] + second**2.0
    assert largest(g) - 1e-9 <= laws.upper(g[:, None])[0]
    rising = first**1.5 + second**2.0
    assert largest(added) - 1e-9 <= laws.upper(added[:, None])[0]
    assert laws.upper(rising[:, None])[0] == pytest.approx(largest(rising, slice(6, None)))


@pytest.mark.parametrize("steps", [1, 3, 10])
def test_a_decimal_drift_reaches_the_values_that_it_reads_as_reaching(steps):
    at = np.arange(25)
    values = (at - 12) / 10
    variable = NoiseVariable(name="w", values=values.tolist(), drift=steps / 10)
    draws = draws_of(values, counts=[10**12] * 25)
    block = drifting_block(variable, draws, 0.05, Recipe(resolution=RESOLUTION))
    reached = [values[(at + by).clip(0, 24)] for by in (-steps, steps)]
    assert np.array_equal(windows_at(block, (at + 0.5) / 25), reached)


def test_a_drift_reads_the_best_lattice_at_each_threshold():
    draws = draws_of((np.arange(2000) + 0.5) / 2000)
    variable = NoiseVariable(name="w", min=0, max=1, drift=0.0)
    left, right = windows_at(drifting_block(variable, draws, 0.05, LEVELS), [0.5])
    # The finest lattice alone gives 0.2.
    assert 0.1 < right - left < 0.16


@pytest.mark.filterwarnings("error")
def test_one_draw_of_an_open_range_says_nothing():
    block = quantile_block(NoiseVariable(name="w"), draws_of([3.0]), 0.05, LEVELS)
    assert np.concatenate(block.bins["w"]).tolist() == [-np.inf, np.inf]
    assert block.points["w"].tolist() == [3.0]
