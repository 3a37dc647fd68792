"""A certificate's headline figures, over its start states, from the check's findings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.documents.certificate import Verdict
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.rounding import up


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
        return float(self.found.loss[self.cell])

    @property
    def least_loss(self) -> float:
        return float(self.found.least_loss[self.model.start_cells].max())

    @cached_property
    def optimum_sizes(self) -> tuple[float, float]:
        """The smallest and the largest size that the optimum can have at a start state."""
        lower, upper = (end[self.model.start_cells] for end in (self.found.lower, self.found.upper))
        return max(float(np.maximum(lower, -upper).min()), 0.0), float(
            np.maximum(-lower, upper).max()
        )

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
        return "missed" if missed else "met" if met and verdict == "certified" else "undecided"
