"""Confidence intervals for probabilities and quantiles.

Each end fails with probability at most `risk`. Ends are moved outward onto multiples of 2⁻⁴⁰, so
that their sums and differences are exact, and the last bits of a library do not matter.
"""

import math

import numpy as np
from scipy.special import betainc, betaincinv

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.conventions import BETTING_LADDER
from wmdp_engine.trusted.rounding import QUANTUM, chance_down, well_up


def clopper_pearson(hits: Vector, trials: Vector | float, risk: float) -> tuple[Vector, Vector]:
    """For the probability behind a count of hits in a fixed number of independent trials."""
    return _least_chance(hits, trials, risk), 1 - _least_chance(trials - hits, trials, risk)


def rank_levels(ranks: Vector, trials: float, risk: float) -> tuple[Vector, Vector]:
    """Levels a and b with Q(a) ≤ w₍ᵣ₎ ≤ Q(b), for the quantile function Q of any law."""
    return _least_chance(ranks, trials, risk), 1 - _least_chance(trials + 1 - ranks, trials, risk)


def _least_chance(hits: Vector, trials: Vector | float, risk: float) -> Vector:
    """The p at which P(Binomial(trials, p) ≥ hits) = risk. That tail is a Beta law's function.

    The r-th smallest sample is below Q(p) only if r samples are, so the same p serves a rank.
    """
    a = np.maximum(hits, 1.0)
    b = trials - a + 1
    quantile = np.array(betaincinv(a, b, risk))
    # scipy's inverse is far off for some large counts (1000 of 10⁹), where its forward one is not.
    wrong = ~(np.abs(betainc(a, b, quantile) / risk - 1) < 1e-9)
    if wrong.any():
        low, step = np.zeros(np.count_nonzero(wrong)), 0.5
        while step > QUANTUM / 4:
            low, step = low + step * (betainc(a[wrong], b[wrong], low + step) <= risk), step / 2
        quantile[wrong] = low
    return chance_down(np.where(hits > 0, quantile, 0.0))


def anytime(mean: Vector, visits: Vector, risk: float) -> tuple[Vector, Vector]:
    """For the average conditional mean of values in [0, 1], at any stopping time."""
    return anytime_lower(mean, visits, risk), 1 - anytime_lower(1 - mean, visits, risk)


def anytime_lower(mean: Vector, visits: Vector, risk: float) -> Vector:
    """By Ville's inequality, with the risk shared over a fixed ladder of λ.

    For x in [0, 1] with conditional mean m, convexity gives E[e^λx] ≤ 1 + m·(e^λ − 1). So the
    product of e^λx / (1 + m·(e^λ − 1)) is a supermartingale, and stays below 1/risk for all time.
    The logarithm is concave, so the mean of the m may stand for each; solve for it.
    """
    penalty = math.log(len(BETTING_LADDER) / risk) / np.maximum(visits, 1)
    best = np.zeros(np.broadcast_shapes(np.shape(mean), np.shape(visits)))
    for step in BETTING_LADDER:
        np.maximum(best, np.expm1(step * mean - penalty) / math.expm1(step), out=best)
    return chance_down(np.where(visits > 0, best, 0.0))


def most_hits(chance: Vector, trials: int, risk: float) -> Indices:
    """At any stopping time, trials with at most this conditional chance have at most so many hits.

    It is the inequality of `anytime_lower`, solved for the count.
    """
    penalty = math.log(len(BETTING_LADDER) / risk)
    counts = [(penalty + trials * np.log1p(chance * math.expm1(s))) / s for s in BETTING_LADDER]
    return np.asarray(np.minimum(well_up(np.min(counts, axis=0)), trials), np.int64)
