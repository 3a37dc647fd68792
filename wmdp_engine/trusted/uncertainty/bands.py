"""Bands: the laws on a line whose distribution function lies between two bounds.

The bounds confine each quantile to an interval, so the set is a list of weighted windows, and
the largest expectation of g is Σ weight × (the largest g in the window).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import QUANTA, QUANTUM


class Segments(NamedTuple):
    """Stretches of quantile levels, with the statements that bound them (−1 for none)."""

    row: Indices
    weight: Vector
    left: Indices
    right: Indices


def segments(rows: int, row: Indices, below: Vector, above: Vector) -> Segments:
    """Cut [0, 1] for each of several laws, from statements that rise within each row.

    Statement i says that Q(t) is at most its right end for t ≤ below[i], and at least its left
    end for t > above[i]. Levels are multiples of 2⁻⁴⁰, so each row's weights sum to exactly 1.
    """
    base, every = row.astype(np.int64) * 2 * QUANTA, np.arange(rows, dtype=np.int64) * 2 * QUANTA
    ends = np.minimum.accumulate((base + (below * QUANTA).astype(np.int64))[::-1])[::-1]
    starts = np.maximum.accumulate(base + (above * QUANTA).astype(np.int64))
    levels = np.sort(np.concatenate([ends, starts, every, every + QUANTA]))
    inside = (levels[:-1] % (2 * QUANTA) < QUANTA) & (levels[:-1] < levels[1:])
    begin, end = levels[:-1][inside], levels[1:][inside]
    owner, owners = begin // (2 * QUANTA), np.append(row, -1)
    left, right = np.searchsorted(starts, begin, side="right") - 1, np.searchsorted(ends, end)
    return Segments(
        owner,
        (end - begin) * QUANTUM,
        np.where(owners[left] == owner, left, -1),
        np.where(owners[right] == owner, right, -1),
    )


@dataclass(frozen=True)
class Band:
    """Weighted windows of bins, from `first` to `last`, both of which never fall."""

    first: Indices
    last: Indices
    weights: Vector

    @classmethod
    def merged(cls, first: Indices, last: Indices, weights: Vector) -> Self:
        # Bounds that cross lie off the good event, where any window will do.
        first, last = np.minimum(first, last), np.maximum(first, last)
        new = np.flatnonzero(np.diff(first, prepend=-1) | np.diff(last, prepend=-1))
        ends = first[new].astype(np.int64), last[new].astype(np.int64)
        return cls(*ends, np.add.reduceat(weights, new))

    @classmethod
    def of_thresholds(cls, low: Vector, high: Vector) -> Self:
        """From bounds on the probability of bins 0…j, for every bin j but the last."""
        cut = segments(1, np.zeros(low.size, np.int64), low, high)
        return cls.merged(cut.left + 1, np.where(cut.right < 0, low.size, cut.right), cut.weight)

    def upper(self, g: Vector) -> Vector:
        """The largest expectation of each column of g, which has a row for each bin."""
        return _windowed_sum(g, self.first, self.last, self.weights)


@compiled
def _windowed_sum(g: Vector, first: Indices, last: Indices, weights: Vector) -> Vector:
    """A sliding maximum by two stacks, whose inner loops run along contiguous columns."""
    bins, columns = g.shape
    total, tails, head = np.zeros(columns), np.empty((bins, columns)), np.empty(columns)
    pivot = reached = 0
    for window in range(weights.size):
        start, stop = first[window], last[window] + 1
        if start >= pivot:
            pivot = reached = stop
            for c in range(columns):
                head[c] = tails[stop - 1, c] = g[stop - 1, c]
            for j in range(stop - 2, start - 1, -1):
                for c in range(columns):
                    tails[j, c] = max(g[j, c], tails[j + 1, c])
        while reached < stop:
            for c in range(columns):
                head[c] = max(head[c], g[reached, c])
            reached += 1
        weight = weights[window]
        for c in range(columns):
            total[c] += weight * max(tails[start, c], head[c])
    return total
