"""Where in its bin the noise lies on average.

For a function φ whose difference quotients on a bin lie in [s − d, s + d], and a point p of it,

    |E[φ(w) | bin] − φ(p)| ≤ (|s| + d)·offset + 2d·scatter,

as φ(w) − φ(p) is s·(w − p), give or take d·|w − p|. With nothing known but the bin, `offset` is its
reach from p. A known law pins the mean down, and what is left is second order.
"""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.noise.known import KnownLaw
from wmdp_engine.trusted.rounding import sum_error, up


class Within(NamedTuple):
    point: Vector
    offset: Vector
    scatter: Vector


def anywhere(bins: Interval, points: Vector) -> Within:
    return Within(points, up(np.maximum(points - bins.lo, bins.hi - points)), np.zeros(points.size))


def by_law(law: KnownLaw, bins: Interval, points: Vector, steps: int) -> Within:
    """With S the distribution function given the bin (a, b], the mean is b − ∫S.

    S rises, so Riemann sums bound that. It rises with F(t), and falls with F(a) and F(b). The
    outer bins may hold mass that was moved there, so they are left as they are.
    """
    loose, (a, b) = anywhere(bins, points), (end[1:-1, None] for end in bins)
    if not a.size:
        return loose
    ticks = np.clip(a + (b - a) * np.linspace(0, 1, steps + 1), a, b)
    ticks[:, -1] = b[:, 0]
    low, high = (end.reshape(ticks.shape) for end in law.cdf(ticks.ravel())[1:])

    def share(at: Vector, ends: Vector, otherwise: float) -> Vector:
        mass = ends[:, -1:] - ends[:, :1]
        return np.where(mass > 0, (at - ends[:, :1]) / np.where(mass > 0, mass, 1), otherwise).clip(
            0, 1
        )

    least, most, widths = share(low[:, :-1], high, 0), share(high[:, 1:], low, 1), np.diff(ticks)
    means = [b[:, 0] - (each * widths).sum(axis=1) for each in (most, least)]
    point = np.clip((means[0] + means[1]) / 2, a[:, 0], b[:, 0])
    lost = sum_error(steps) * (b - a)[:, 0] + sum_error() * np.abs(point)
    # E|w − p| is the integral of S below p, and of 1 − S above it.
    below = np.clip(point[:, None] - ticks[:, :-1], 0, widths)
    distance = (most * below + (1 - least) * (widths - below)).sum(axis=1)
    inner = Within(point, np.abs(means[1] - means[0]) / 2 + lost, distance / 2 + lost)
    return Within(
        *(np.r_[outer[0], own, outer[-1]] for outer, own in zip(loose, inner, strict=True))
    )
