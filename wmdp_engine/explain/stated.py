"""The numbers that a certificate states: the check's findings, padded outward a little.

The padding lets an auditor, whose libraries differ in their last bits, find bounds that are no
larger than the claims.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.claims import Claims
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.witness import Arrays, PlantWitness, Witness
from wmdp_engine.trusted.conventions import INFORMATIVE_SHARE, OPTIMAL_WITHIN
from wmdp_engine.trusted.criteria import Endless, Horizon, Probability
from wmdp_engine.trusted.documents.certificate import Bound, Method, Verdict
from wmdp_engine.trusted.models.abstraction import Bracketed, Frame

RELATIVE_PAD = 1e-7


@dataclass(frozen=True)
class Stated(Claims):
    pad: float

    @classmethod
    def of(cls, model: Frame, witness: Arrays, found: Findings) -> Self:
        criterion, pad = model.criterion, _pad(model, witness, found)

        def widened(low: Vector, high: Vector) -> tuple[Vector, Vector]:
            # Ends that meet were found with no rounding, as where a run stops.
            margin = np.where(low == high, 0.0, pad + RELATIVE_PAD * _gaps(low, high))
            low, high = low - margin, high + margin
            if isinstance(criterion, Probability):
                least, most = criterion.value_range(0.0, 0.0)
                return np.maximum(low, least), np.minimum(high, most)
            return low, high

        def padded(loss: Vector | float) -> Vector:
            most = 1.0 if isinstance(criterion, Probability) else np.inf
            return np.asarray(np.minimum(loss * (1 + RELATIVE_PAD) + pad, most))

        def raised(bound: Bound) -> Bound:
            if bound.loss_bound is None:
                return bound
            return bound.model_copy(update={"loss_bound": float(padded(bound.loss_bound))})

        lower, upper = widened(found.lower, found.upper)
        least = found.least_loss - RELATIVE_PAD * _gaps(found.lower, found.upper) - pad
        loose = replace(
            found,
            lower=lower,
            upper=upper,
            loss=padded(found.loss),
            least_loss=np.maximum(least, 0.0),
            bounds=[raised(bound) for bound in found.bounds],
            learned=found.learned and widened(*found.learned),
        )
        return cls(model, loose, pad)

    @property
    def rounding(self) -> float:
        """A range of values that is no wider may come from the padding alone."""
        return 10 * self.pad

    @property
    def method(self) -> Method:
        offered = [(b.loss_bound, b.method) for b in self.found.bounds if b.loss_bound is not None]
        return min(offered, key=lambda each: each[0])[1]

    @property
    def optimal(self) -> bool:
        """Whether the bound is zero up to rounding.

        Rounding grows with the model's largest number, so the bound must also be negligible beside
        each start state's own value or, where that may be 0, beside the smallest cost.
        """
        found, start = self.found, self.model.start_cells
        if self.least_loss > 0 or self.loss > 1e-9 * self.optimum_sizes[1] + 50 * self.pad:
            return False
        # A large constant in every cost makes all values large, and no choice less important.
        if (
            self.trivial is not None
            and self.trivial > 2 * self.pad
            and self.loss > 1e-3 * self.trivial
        ):
            return False
        sizes = np.maximum(found.lower, -found.upper)
        sizes = np.where(sizes > 0, sizes, self.smallest_cost)
        return bool((found.loss <= OPTIMAL_WITHIN * sizes)[start].all())

    def verdict(self, doubted: bool) -> Verdict:
        if doubted:
            return "doubted"
        return "certified" if self.beats_trivial(INFORMATIVE_SHARE) else "uninformative"

    def beats_trivial(self, share: float = 1.0) -> bool:
        beats = self.trivial is None or self.loss < share * self.trivial * (1 - 1e-5)
        return beats or self.optimal


def _pad(model: Frame, witness: Arrays, found: Findings) -> float:
    """Rounding grows with the size of the witness, and with the steps over which it adds up."""
    criterion, steps = model.criterion, 1.0
    ends = [np.where(np.isfinite(end), end, 0.0) for end in (found.lower, found.upper)]
    vectors: Sequence[Vector] = ends
    if isinstance(criterion, Endless):
        steps = criterion.horizon
    elif isinstance(criterion, Horizon):
        steps = criterion.weight
    if isinstance(witness, Witness):
        vectors, steps = witness.bracket, witness.steps.steps.max() if witness.steps else steps
    elif isinstance(witness, PlantWitness):
        vectors = witness.shaped
    spread, level = sum(map(np.ptp, vectors)), sum(np.abs(end).max() for end in ends)
    certain = isinstance(model.one_step, Bracketed) and model.one_step.certain
    return float((1e-13 if certain else 1e-10) * spread * steps + 1e-12 * level)


def _gaps(low: Vector, high: Vector) -> Vector:
    """0 where an end is infinite, which needs no padding."""
    finite = np.isfinite(low) & np.isfinite(high)
    return np.abs(np.subtract(high, low, out=np.zeros(low.shape), where=finite))
