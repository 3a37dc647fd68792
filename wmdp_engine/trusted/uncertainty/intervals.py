"""Intervals: the laws that give each outcome a probability between two ends.

The largest expectation gives every outcome its lower end, then pours the rest in descending order
of value. The ends are multiples of 2⁻⁴⁰ around a law, so exactly the mass 1 is poured.
"""

from dataclasses import dataclass

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.parallel import compiled


@dataclass(frozen=True)
class Intervals:
    low: Vector
    high: Vector

    def upper(self, g: Vector) -> Vector:
        """The largest expectation of each column of g, which has a row for each outcome."""
        by_column = np.ascontiguousarray(g.T)
        return _poured(by_column, np.argsort(by_column, axis=1), self.low, self.high)


@compiled
def _poured(g: Vector, order: Indices, low: Vector, high: Vector) -> Vector:
    result, spare = np.zeros(g.shape[0]), 1.0 - low.sum()
    for column in range(g.shape[0]):
        rest, total = spare, 0.0
        for j in order[column, ::-1]:
            poured = min(rest, high[j] - low[j])
            total += (low[j] + poured) * g[column, j]
            rest -= poured
        result[column] = total
    return result


@dataclass(frozen=True)
class SparseIntervals:
    """Intervals for many rows, which list only the outcomes that they saw."""

    starts: Indices
    outcomes: Indices
    low: Vector
    high: Vector
    unseen_high: Vector
    """For each row, the upper end of any one outcome that it did not see."""

    def upper(self, v: Vector, rows: Indices) -> Vector:
        order = np.argsort(-v)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(v.size)
        ends = self.starts, self.outcomes, self.low, self.high, self.unseen_high
        return _poured_sparse(*ends, v[order], ranks, rows)


@compiled
def _poured_sparse(
    starts: Indices,
    outcomes: Indices,
    low: Vector,
    high: Vector,
    unseen_high: Vector,
    falling: Vector,
    ranks: Indices,
    rows: Indices,
) -> Vector:
    sums = np.zeros(falling.size + 1)
    sums[1:] = np.cumsum(falling)
    result = np.zeros(rows.size)
    own, order = np.empty(falling.size, np.int32), np.empty(falling.size, np.uint64)
    for index in range(rows.size):
        begin, cap = np.uint64(starts[rows[index]]), unseen_high[rows[index]]
        length = np.uint64(starts[rows[index] + 1]) - begin
        rest, total, place = 1.0, 0.0, 0
        for entry in range(length):
            own[entry] = rank = ranks[np.uint64(outcomes[begin + entry])]
            rest -= low[begin + entry]
            total += low[begin + entry] * falling[np.uint64(rank)]
        if length > 100:
            order[:length] = np.argsort(own[:length])
        else:
            # Counting the entries ahead sorts a short row with no branch and no allocation.
            for entry in range(length):
                ahead = np.uint64(0)
                for other in range(length):
                    ahead += np.uint64(own[other] < own[entry])
                order[ahead] = entry
        for step in range(length + np.uint64(1)):
            # The unseen outcomes before the next seen one fill up together.
            seen = own[order[step]] if step < length else falling.size
            filled = seen - place if cap * (seen - place) <= rest else int(rest / cap)
            total += cap * (sums[place + filled] - sums[place])
            rest -= cap * filled
            if place + filled < seen or step == length:
                total += rest * falling[min(place + filled, falling.size - 1)]
                break
            poured = min(rest, high[begin + order[step]] - low[begin + order[step]])
            total += poured * falling[seen]
            rest, place = rest - poured, seen + 1
        result[index] = total
    return result
