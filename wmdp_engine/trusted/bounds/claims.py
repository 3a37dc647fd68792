"""A certificate's headline figures, over its start states, from the check's findings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.documents.certificate import Verdict
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.models.abstraction import Abstraction, Frame
from wmdp_engine.trusted.rounding import Side, up


@dataclass(frozen=True)
class Claims:
    model: Frame
    found: Findings

    @cached_property
    def cell(self) -> int:
        """The start state at which the loss bound is largest."""
        start = self.model.start_cells
        return int(start[self.found.loss[start].argmax()])

    @property
    def loss(self) -> float:
        return self.model.headline(self.found.loss)

    @property
    def least_loss(self) -> float:
        return self.model.headline(self.found.least_loss, Side.LOWER)

    def value(self, values: Vector, side: Side, cell: int | None = None) -> float:
        """The headline's end: at the start state with the largest loss, or the weighted mean."""
        if self.model.start_weights is None:
            return float(values[self.cell if cell is None else cell])
        return self.model.headline(values, side)

    @cached_property
    def optimum_sizes(self) -> tuple[float, float]:
        """The smallest and the largest size that the optimum can have at a start state."""
        ends = self.found.lower, self.found.upper
        if self.model.start_weights is None:
            lower, upper = (end[self.model.start_cells] for end in ends)
        else:
            lower, upper = map(np.array, map(self.model.headline, ends, Side))
        smallest, largest = np.maximum(lower, -upper).min(), np.maximum(-lower, upper).max()
        return max(float(smallest), 0.0), float(largest)

    @property
    def smallest_cost(self) -> float:
        """But for 0. It is the scale of a loss at a state whose value may be 0."""
        step = self.model.one_step
        costs = np.abs(step.nominal.costs if isinstance(step, Abstraction) else self.found.upper)
        sizes = costs[(costs > 0) & np.isfinite(costs)]
        return float(sizes.min()) if sizes.size else 1e-300

    @property
    def relative_loss(self) -> float | None:
        smallest = self.optimum_sizes[0]
        return up(self.loss / smallest) if smallest > 1e-200 * self.loss else None

    @property
    def trivial(self) -> float | None:
        return next(bound.loss_bound for bound in self.found.bounds if bound.method == "trivial")

    def in_user_sign(self, lower: Vector, upper: Vector) -> tuple[Vector, Vector]:
        return (0.0 - upper, 0.0 - lower) if self.model.maximise else (lower, upper)

    def target(
        self, problem: Problem, verdict: Verdict
    ) -> Literal["met", "missed", "undecided"] | None:
        if problem.target_loss is not None:
            met, missed = self.loss <= problem.target_loss, self.least_loss > problem.target_loss
        elif (share := problem.target_relative_loss) is not None:
            met = self.relative_loss is not None and self.relative_loss <= share
            missed = self.least_loss > share * self.optimum_sizes[1]
        else:
            return None
        return "missed" if missed else "met" if met and verdict != "doubted" else "undecided"
