"""The backups of a finite model: exact, or over a Wasserstein ball around each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.rounding import Side, backup_error, down, up
from wmdp_engine.trusted.space.metric import StateMetric
from wmdp_engine.trusted.uncertainty.balls import upper_in_ball


@dataclass(frozen=True)
class Errors:
    """How far the truth may be from the model, for each row."""

    radius: Vector
    cost: Vector
    moved_cost: Vector
    """What the radius adds, where the cost depends on the next state."""


@dataclass(frozen=True)
class FiniteBackups:
    discount: float
    metric: StateMetric
    transitions: sparse.csr_array
    cost: Vector
    cost_size: Vector
    longest: Vector
    """For each row, at least how many numbers were summed to make it."""
    slopes: Sequence[float]
    errors: Errors | None = None
    successor_costs: Vector | None = None
    """Dense, where the ball acts on c + βv as a whole."""

    @property
    def row_work(self) -> float:
        entries = self.transitions.nnz / self.cost.size
        if not self._in_ball:
            return float(entries)
        envelope = self.metric.states ** (1 + self.metric.pairwise) / self.metric.states
        joint = 0 if self.successor_costs is None else entries * self.metric.states
        return float((1 + len(self.slopes)) * (entries + envelope + joint))

    @cached_property
    def _in_ball(self) -> bool:
        return self.errors is not None and bool(self.errors.radius.any())

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        at = slice(None) if rows is None else rows
        matrix = self.transitions if rows is None else self.transitions[rows]
        signed, errors = side * v, self.errors
        if errors is not None and self._in_ball:
            radius = errors.radius[at]
            upper = upper_in_ball(
                signed, self.metric, self.slopes, lambda w, slope: matrix @ w + slope * radius
            )
        else:
            upper = matrix @ signed
        upper = side * self.cost[at] + self.discount * upper
        if errors is not None:
            upper += errors.moved_cost[at]
            if self.successor_costs is not None:
                outcomes = side * self.successor_costs[at] + self.discount * signed
                upper = np.minimum(upper, self._joint(matrix, outcomes, errors.radius[at]))
            upper += up(errors.cost[at])
        return np.asarray(side * (upper + backup_error(self.longest[at], self.cost_size[at], v)))

    def _joint(self, matrix: sparse.csr_array, outcomes: Vector, radius: Vector) -> Vector:
        """Each row has its own function of the next state, and so its own envelopes."""
        entries = matrix.tocoo()
        distances = down(self.metric.between(entries.col[:, None], np.arange(self.metric.states)))
        own = outcomes[entries.row]
        rises = (own - outcomes[entries.row, entries.col, None]) / np.where(distances, distances, 1)
        steepest, best = np.zeros(len(outcomes)), np.full(len(outcomes), np.inf)
        np.maximum.at(steepest, entries.row, rises.max(axis=1))
        for share in (1.0, *self.slopes, 0.0):
            envelope = (own - share * steepest[entries.row, None] * distances).max(axis=1)
            expected = np.bincount(entries.row, entries.data * envelope, len(outcomes))
            best = np.minimum(best, expected + up(share * steepest * radius))
        return best
