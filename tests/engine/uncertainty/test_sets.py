"""The three uncertainty sets, against linear programs."""

import numpy as np
import pytest
from scipy.optimize import linprog

from wmdp_engine.choosing.resolution import RESOLUTION
from wmdp_engine.trusted.rounding import chance_down
from wmdp_engine.trusted.space.grid import Axis, Grid
from wmdp_engine.trusted.space.metric import GridMetric, StateMetric
from wmdp_engine.trusted.uncertainty.balls import BinnedBall, upper_in_ball
from wmdp_engine.trusted.uncertainty.bands import Band
from wmdp_engine.trusted.uncertainty.intervals import Intervals, SparseIntervals

SEEDS = range(25)


def largest(g, **constraints):
    return -linprog(-g, A_eq=np.ones((1, g.size)), b_eq=[1], **constraints).fun


def largest_in_ball(v, law, distances, radius):
    size = v.size
    plan = linprog(
        -np.tile(v, size),
        A_ub=distances.reshape(1, -1),
        b_ub=[radius],
        A_eq=np.repeat(np.eye(size), size, axis=1),
        b_eq=law,
    )
    return -plan.fun


@pytest.mark.parametrize("seed", SEEDS)
def test_a_band_gives_the_largest_expectation(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 12))
    centre, width = rng.dirichlet(np.full(size, 0.5)).cumsum()[:-1], rng.uniform(0, 0.4)
    low, high = chance_down(centre - width), 1 - chance_down(1 - centre - width)
    g, sums = rng.normal(size=(size, 5)), np.tri(size)[:-1]
    expected = [largest(c, A_ub=np.vstack([sums, -sums]), b_ub=np.r_[high, -low]) for c in g.T]
    assert Band.of_thresholds(low, high).upper(g) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
def test_intervals_give_the_largest_expectation(seed):
    rng = np.random.default_rng(seed)
    law, g = rng.dirichlet(np.ones(7)), rng.normal(size=(7, 4))
    low, high = law * rng.random(7), law + 0.3 * rng.random(7)
    expected = [largest(column, bounds=np.c_[low, high]) for column in g.T]
    assert Intervals(low, high).upper(g) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
def test_unseen_outcomes_share_the_rest_of_the_mass(seed):
    rng = np.random.default_rng(seed)
    seen, cap = np.sort(rng.choice(12, 3, replace=False)), rng.uniform(0.01, 0.3)
    law, v = rng.dirichlet(np.ones(3)), rng.normal(size=12)
    low, high = np.zeros(12), np.full(12, cap)
    low[seen], high[seen] = law * rng.random(3), law + 0.1
    rows = SparseIntervals(np.array([0, 3, 3]), seen, low[seen], high[seen], np.array([cap, 1.0]))
    expected = [largest(v, bounds=np.c_[low, high]), v.max()]
    assert rows.upper(v, np.arange(2)) == pytest.approx(expected, abs=1e-8)


def metrics(rng):
    points = rng.random((6, 2))
    lattice = rng.permutation([[x, y] for x in (0, 0.5, 2) for y in (0, 1)])
    yield StateMetric(6), 1 - np.eye(6)
    yield StateMetric(6, points[:, :1]), np.abs(points[:, :1] - points[:, 0])
    yield StateMetric(6, points, "l2"), np.linalg.norm(points[:, None] - points, axis=2)
    yield StateMetric(6, lattice), np.abs(lattice[:, None] - lattice).sum(axis=2)
    axes = Axis.of_edges("x", np.array([0.0, 1, 2]), 0.5), Axis.of_names("m", "abc", 2.0)
    x, m = np.divmod(np.arange(6), 3)
    yield GridMetric(Grid(axes)), 0.5 * np.abs(x[:, None] - x) + 2.0 * (m[:, None] != m)


@pytest.mark.parametrize("seed", range(10))
def test_a_ball_is_sound_and_close_under_every_metric(seed):
    rng = np.random.default_rng(seed)
    for metric, distances in metrics(rng):
        v, law, radius = rng.normal(size=6), rng.dirichlet(np.ones(6)), rng.uniform(0, 0.2)
        slopes = np.abs(v[:, None] - v) / (distances + np.eye(6))
        assert metric.lipschitz(v) == pytest.approx(slopes.max())
        assert metric.envelope(v, 0.7) == pytest.approx((v - 0.7 * distances).max(axis=1))
        found = upper_in_ball(
            v, metric, RESOLUTION.ball_slopes, lambda w, slope, p=law, r=radius: p @ w + slope * r
        )
        exact = largest_in_ball(v, law, distances, radius)
        assert exact - 1e-9 <= found <= exact + 0.5 * (exact - law @ v) + 1e-9


@pytest.mark.parametrize("seed", SEEDS)
def test_a_ball_over_bins_pays_for_the_gaps(seed):
    rng = np.random.default_rng(seed)
    low, high = np.sort(rng.random(16)).reshape(8, 2).T
    g, law, radius = rng.normal(size=(8, 1)), rng.dirichlet(np.ones(8)), rng.uniform(0, 0.1)
    gaps = np.maximum(np.maximum(low[:, None] - high, low - high[:, None]), 0)
    exact = largest_in_ball(g[:, 0], law, gaps, radius)
    band = Band.merged(np.arange(law.size), np.arange(law.size), law)
    found = BinnedBall(band, radius, low, high, RESOLUTION.binned_ball_slopes).upper(g)[0]
    assert exact - 1e-9 <= found <= exact + 0.5 * (exact - law @ g[:, 0]) + 1e-9
