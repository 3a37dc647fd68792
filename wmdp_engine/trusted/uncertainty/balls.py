"""Balls: the laws within a Wasserstein distance r of some law in another set.

The λ-envelope of v at y is the largest v(z) − λ·dist(y, z). Mass that moves from y to z thus gains
at most λ·dist(y, z) on it, so for any λ ≥ 0,

    E[v] ≤ λ·r + (the inner set's largest expectation of the envelope).

The best of a ladder of λ is taken. The ladder scales with the slope of v, so the result is
continuous in v.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import LARGEST_WITNESS, sum_error
from wmdp_engine.trusted.space.metric import Metric


class LawSet(Protocol):
    def upper(self, g: Vector) -> Vector:
        """The largest expectation of each column of g, which has a row for each bin."""


def upper_in_ball(
    v: Vector, metric: Metric, shares: Sequence[float], inner: Callable[[Vector, float], Vector]
) -> Vector:
    """`inner(envelope, λ)` gives each row's inner expectation, plus λ times its radius.

    At λ = the slope of v, the envelope is v itself. The other λ are these shares of that.
    """
    steepest = metric.lipschitz(v)
    best = inner(v, steepest)
    for share in shares:
        best = np.minimum(best, inner(metric.envelope(v, share * steepest), share * steepest))
    return np.asarray(np.minimum(best, v.max()))


@dataclass(frozen=True)
class BinnedBall:
    """A ball on a line of rising bins. Mass pays only for the gap between two bins."""

    inner: LawSet
    radius: float
    low: Vector
    high: Vector
    shares: Sequence[float]

    @cached_property
    def _strides(self) -> tuple[Indices, Indices, Vector]:
        """Bins far enough apart that the steps between cells do not pass for a slope."""
        inner = self.high[self.high.size // 4 : max(3 * self.high.size // 4, 1)]
        far = max(self.radius, float(np.ptp(inner)) / 8, 1e-300)
        far = float((self.low[1:] - self.high[:-1]).min()) / 2 or far
        ends = np.minimum(np.searchsorted(self.low, self.high[:-1] + far), self.low.size - 1)
        ends, starts = np.unique(ends, return_index=True)
        return starts, ends, np.maximum(self.low[ends] - self.high[starts], far)[:, None]

    def upper(self, g: Vector) -> Vector:
        best = g.max(axis=0)
        if len(g) < 2:
            return np.asarray(best)
        starts, ends, gaps = self._strides
        steepest = (np.abs(g[ends] - g[starts]) / gaps).max(axis=0)
        # A λ for which λ·r exceeds the span of g gains nothing.
        steepest = np.minimum(steepest, (best - g.min(axis=0)) / (2 * self.radius))
        entries, exits = self.low[1:] - self.high[0], self.high[:-1] - self.high[0]
        # λ × this covers the radius, and what the envelope's sums lose.
        reach = self.radius + sum_error(4) * (float(entries[-1]) + self.radius)
        for share in self.shares:
            # Any λ ≥ 0 is safe, and under this cap the loop sees no ∞ − ∞.
            slope = np.minimum(share * steepest, LARGEST_WITNESS / (1 + entries[-1]))
            envelope = _binned_envelope(g, slope, entries, exits)
            best = np.minimum(best, self.inner.upper(envelope) + slope * reach)
        return np.asarray(best)


@compiled
def _binned_envelope(g: Vector, slope: Vector, entries: Vector, exits: Vector) -> Vector:
    """Bin j ends at `exits[j]`, and bin j + 1 begins at `entries[j]`."""
    envelope, peak = g.copy(), np.full(slope.size, -np.inf)
    for j in range(len(g) - 1):
        for c in range(slope.size):
            peak[c] = max(peak[c], g[j, c] + slope[c] * exits[j])
            envelope[j + 1, c] = max(envelope[j + 1, c], peak[c] - slope[c] * entries[j])
    peak[:] = -np.inf
    for j in range(len(g) - 2, -1, -1):
        for c in range(slope.size):
            peak[c] = max(peak[c], g[j + 1, c] - slope[c] * entries[j])
            envelope[j, c] = max(envelope[j, c], peak[c] + slope[c] * exits[j])
    return envelope
