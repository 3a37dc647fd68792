"""Where the rows of a finite model lead, and its backups as differences.

c + Σ p(y)·(v(y) − v(x)) is Q(v) − v(x) for the row rescaled to sum to 1. It errs by a share of its
own terms, not of v. So it is exact where v is constant, and sees an exit of any probability.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.models.finite.backups import Errors, FiniteBackups
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import SMALLEST_NORMAL, Side, sum_error, sum_up, up


@dataclass(frozen=True)
class FiniteMotion:
    backups: FiniteBackups
    averaged: Mask
    """The rows whose cost is a rounded mean."""

    @property
    def row_work(self) -> float:
        return self._free.row_work

    @property
    def known(self) -> bool:
        """Whether the laws are exact, so that a row does reach every state that it may."""
        return self.backups.errors is None or not self.backups.errors.radius.any()

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        return self._free.q(v, side, rows)

    def extreme(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        """A ball of any radius reaches every state."""
        rows, signed = self._listed(rows), side * np.asarray(v, float)
        found = _largest(*self._arrays[:2], signed, rows)
        if errors := self.backups.errors:
            found[errors.radius[rows] > 0] = signed.max()
        return side * found

    @cached_property
    def least_costs(self) -> Vector:
        return -self._costs(Side.LOWER, self._listed(None))

    def rise(self, v: Vector, side: Side, rows: Indices, paid: bool = True) -> Vector:
        """At least side·(c + E[v] − v(x)), or that without c; infinite for a row with a radius."""
        cost = self._costs(side, rows) if paid else np.zeros(rows.size)
        signed, shares = side * v, sum_error(self.backups.longest[rows] + 1)
        found = _risen(*self._arrays, signed, rows, self.averaged.size // v.size, cost, shares)
        if errors := self.backups.errors:
            found[errors.radius[rows] > 0] = np.inf
        return found

    def _costs(self, side: Side, rows: Indices) -> Vector:
        """At least side·c, and equal to it where c is exact."""
        backups, errors = self.backups, self.backups.errors
        cost = side * backups.cost[rows]
        if errors is None and not self.averaged.any():
            return cost
        lost = self.averaged[rows] * sum_error(backups.longest[rows]) * backups.cost_size[rows]
        return sum_up(cost, up(lost + (errors.cost + errors.moved_cost)[rows] if errors else lost))

    def _listed(self, rows: Indices | None) -> Indices:
        return np.arange(self.averaged.size) if rows is None else rows.astype(np.int64, copy=False)

    @cached_property
    def _arrays(self) -> tuple[Indices, Indices, Vector]:
        """The matrix lists no zeros."""
        matrix = self.backups.transitions
        return matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data

    @cached_property
    def _free(self) -> FiniteBackups:
        zeros, errors = np.zeros(self.averaged.size), self.backups.errors
        moves = errors and Errors(errors.radius, zeros, zeros)
        free = replace(self.backups, cost=zeros, cost_size=zeros, successor_costs=None)
        return replace(free, discount=1.0, errors=moves)


@compiled
def _largest(starts: Indices, targets: Indices, v: Vector, rows: Indices) -> Vector:
    result = np.empty(rows.size)
    for index, row in enumerate(rows):
        most = -np.inf
        for entry in range(starts[row], starts[row + 1]):
            most = max(most, v[targets[entry]])
        result[index] = most
    return result


@compiled
def _risen(
    starts: Indices,
    targets: Indices,
    chances: Vector,
    v: Vector,
    rows: Indices,
    actions: int,
    cost: Vector,
    shares: Vector,
) -> Vector:
    """Two floats differ by 0 only if they are equal. SMALLEST_NORMAL covers any underflow."""
    result = np.empty(rows.size)
    for index, row in enumerate(rows):
        here, total, size, level = v[row // actions], cost[index], abs(cost[index]), True
        for entry in range(starts[row], starts[row + 1]):
            step = v[targets[entry]] - here
            total += chances[entry] * step
            size += chances[entry] * abs(step)
            level &= step == 0
        result[index] = total if level else total + (shares[index] * size + SMALLEST_NORMAL)
    return result
