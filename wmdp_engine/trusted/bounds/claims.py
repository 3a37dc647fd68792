"""The numbers that a certificate states: the check's findings, padded outward a little.

The padding lets an auditor, whose libraries differ in their last bits, find bounds that are no
larger than the claims.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.check import Findings
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.documents.certificate import Bound, Method, Verdict
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.models.abstraction import Abstraction

RELATIVE_PAD = 1e-7


@dataclass(frozen=True)
class Claims:
    model: Abstraction
    found: Findings
    pad: float = 0.0

    @classmethod
    def padded(cls, model: Abstraction, witness: Witness, found: Findings) -> Self:
        steps = model.criterion.horizon if witness.steps is None else float(witness.steps.max())
        spread = float(np.ptp(witness.lower) + np.ptp(witness.upper))
        level = float(np.abs(found.lower).max() + np.abs(found.upper).max())
        pad = (1e-13 if model.certain else 1e-10) * spread * steps + 1e-12 * level

        def widened(low: Vector, high: Vector) -> tuple[Vector, Vector]:
            margin = pad + RELATIVE_PAD * np.abs(high - low)
            if model.terminal is not None and model.criterion.type == "total":
                margin = np.where(model.terminal, 0.0, margin)
            return low - margin, high + margin

        def raised(bound: Bound) -> Bound:
            if bound.loss_bound is None:
                return bound
            return bound.model_copy(
                update={"loss_bound": bound.loss_bound * (1 + RELATIVE_PAD) + pad}
            )

        lower, upper = widened(found.lower, found.upper)
        least = found.least_loss - RELATIVE_PAD * np.abs(found.upper - found.lower) - pad
        loose = replace(
            found,
            lower=lower,
            upper=upper,
            loss=found.loss * (1 + RELATIVE_PAD) + pad,
            least_loss=np.maximum(least, 0.0),
            bounds=[raised(bound) for bound in found.bounds],
            learned=found.learned and widened(*found.learned),
        )
        return cls(model, loose, pad)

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

    @property
    def method(self) -> Method:
        offered = [(b.loss_bound, b.method) for b in self.found.bounds if b.loss_bound is not None]
        return min(offered, key=lambda each: each[0])[1]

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
        return self.loss / smallest * (1 + 1e-15) if smallest > 1e-200 * self.loss else None

    @property
    def trivial(self) -> float | None:
        return next(bound.loss_bound for bound in self.found.bounds if bound.method == "trivial")

    @property
    def optimal(self) -> bool:
        """Whether the bound is zero up to rounding."""
        level = self.optimum_sizes[1]
        return self.loss <= min(1e-9 * level + 50 * self.pad, 1e-6 * max(self.trivial or 0, level))

    def verdict(self, doubted: bool) -> Verdict:
        if doubted:
            return "doubted"
        beats = self.trivial is None or self.loss < self.trivial * (1 - 1e-5)
        return "certified" if beats or self.optimal else "uninformative"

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
