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
        found = largest_reached(*self._arrays[:2], signed, rows)
        if errors := self.backups.errors:
            found[errors.radius[rows] > 0] = signed.max()
        return side * found

    @cached_property
    def least_costs(self) -> Vector:
        return -self._costs[Side.LOWER]

    def rise(self, v: Vector, side: Side, rows: Indices, paid: bool = True) -> Vector:
        """At least side·(c + E[v] − v(x)), or that without c; infinite for a row with a radius."""
        costs = self._costs[side] if paid else np.zeros(self.averaged.size)
        found = _risen(*self._arrays, costs, self._shares, side * v, self._listed(rows))
        if errors := self.backups.errors:
            found[errors.radius[rows] > 0] = np.inf
        return found

    @cached_property
    def _costs(self) -> dict[Side, Vector]:
        """At least side·c, and equal to it where c is exact."""
        backups, errors = self.backups, self.backups.errors
        if errors is None and not self.averaged.any():
            return {side: side * backups.cost for side in Side}
        lost = self.averaged * self._shares * backups.cost_size
        lost = up(lost + errors.cost + errors.moved_cost if errors else lost)
        return {side: sum_up(side * backups.cost, lost) for side in Side}

    @cached_property
    def _shares(self) -> Vector:
        """What a row's sum can lose. Its cost is one more term."""
        return np.asarray(sum_error(self.backups.longest + 1))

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
def largest_reached(starts: Indices, targets: Indices, v: Vector, rows: Indices) -> Vector:
    result, one = np.empty(rows.size), np.uint64(1)
    for index in range(rows.size):
        row, most = np.uint64(rows[index]), -np.inf
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + one])):
            most = max(most, v[targets[entry]])
        result[index] = most
    return result


@compiled
def _risen(
    starts: Indices,
    targets: Indices,
    chances: Vector,
    costs: Vector,
    shares: Vector,
    v: Vector,
    rows: Indices,
) -> Vector:
    """Two floats differ by 0 only if they are equal. SMALLEST_NORMAL covers any underflow."""
    result, one, actions = np.empty(rows.size), np.uint64(1), np.uint32(costs.size // v.size)
    for index in range(rows.size):
        row = np.uint64(rows[index])
        here, total, size, level = v[np.uint32(row) // actions], costs[row], abs(costs[row]), True
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + one])):
            step = v[targets[entry]] - here
            total += chances[entry] * step
            size += chances[entry] * abs(step)
            level &= step == 0
        result[index] = total if level else total + (shares[row] * size + SMALLEST_NORMAL)
    return result
