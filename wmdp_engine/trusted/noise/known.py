"""Noise whose law is declared by its name in scipy.stats. It spends no α.

Where the variable's range cuts some of the law off, the band holds both readings: that mass
dropped, or moved to the range's ends. `accuracy` says how far scipy is believed.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.recipe import Resolution
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.noise.accuracy import (
    CDF_ERROR,
    WIDEST_NARROW_LAW,
    Accuracy,
    accuracy_of,
    contradiction,
)
from wmdp_engine.trusted.noise.blocks import NoiseBlock, line_block
from wmdp_engine.trusted.noise.draws import bins_between
from wmdp_engine.trusted.rounding import QUANTUM, chance_down, largest
from wmdp_engine.trusted.uncertainty.balls import BinnedBall
from wmdp_engine.trusted.uncertainty.bands import Band


@dataclass(frozen=True)
class KnownLaw:
    variable: NoiseVariable
    law: Any
    accuracy: Accuracy
    span: tuple[float, float]
    below: float
    inside: float
    """The law's mass below the variable's range, and in it."""

    @classmethod
    def of(cls, variable: NoiseVariable) -> Self:
        from scipy import stats  # slow to import, and seldom needed

        assert variable.distribution is not None
        name, place = variable.distribution.name, f"`distribution` of '{variable.name}'"
        family, parameters = vars(stats).get(name), variable.distribution.parameters
        if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
            raise ProblemError(f"{place}: scipy.stats has no law '{name}'; try 'norm' or 'poisson'")
        discrete = isinstance(family, stats.rv_discrete)
        try:
            law = family(**parameters)
            support = tuple(map(float, law.support()))
        except (TypeError, ValueError, IndexError):
            support = (math.nan, math.nan)
        if math.isnan(support[0]):
            names = ", ".join(filter(None, [family.shapes, "loc", None if discrete else "scale"]))
            raise ProblemError(f"{place}: give valid parameters of '{name}', which has {names}")
        whole = discrete and parameters.get("loc", 0) % 1 == 0
        if variable.integer and not whole:
            raise ProblemError(f"{place}: '{name}' is not on the integers; remove `integer`")
        low, high = variable.span
        if whole and not variable.radius and not (low % 1 > 0 or high % 1 > 0):
            variable = variable.model_copy(update={"integer": True})
        accuracy = accuracy_of(name, parameters, (low, high))
        if accuracy.refusal:
            raise ProblemError(f"{place}: {accuracy.refusal}")
        below, through = (float(law.cdf(accuracy.points(end))) for end in (low, high))
        below -= float(law.pmf(low)) if discrete and math.isfinite(low) else 0.0
        inside = through - below
        if not inside > 0.5:
            raise ProblemError(f"{place} has most of its mass outside `min` and `max`; widen them")
        if not discrete:
            # Beside a huge `loc`, an end of the support can round inward past real mass.
            lost = law.cdf(support[0]) > QUANTUM, law.sf(support[1]) > QUANTUM
            support = tuple(
                np.where(lost, np.nextafter(support, [-np.inf, np.inf]), support).tolist()
            )
        span = (low, high) if variable.radius else (max(low, support[0]), min(high, support[1]))
        return cls(variable, law, accuracy, span, below, inside)

    def cuts(self, count: int, resolution: Resolution) -> Vector:
        """About `count` of them: quantiles, denser in the tails, or else every integer."""
        few = resolution.few_values
        levels = np.sin(np.linspace(0, np.pi / 2, max(count, 3) + 1)[1:-1]) ** 2
        cuts = self._quantiles(np.concatenate([[1e-7], levels, [1 - 1e-7]]))
        low, high = self.span if self.span[1] - self.span[0] <= few else cuts[[0, -1]]
        if self.variable.radius:
            # The ball can carry mass beyond the law, and must pay for the way there.
            beyond = (np.ptp(cuts) or 1.0) * (1.25 ** np.arange(1, 25) - 1) / 8
            cuts = np.concatenate([cuts[0] - beyond, cuts, cuts[-1] + beyond])
        if self.variable.integer and high - low <= few:
            cuts = np.append(cuts, np.arange(low - 1, high + 1))
        return np.unique(cuts[np.isfinite(cuts)])

    @cached_property
    def error(self) -> float:
        """How far the computed distribution function may be from the true one."""
        discrete = "wide" if self._spread > WIDEST_NARROW_LAW else "narrow"
        error = CDF_ERROR[discrete if hasattr(self.law.dist, "pmf") else "continuous"]
        # Dropping mass divides a difference of two values by another such difference.
        return error + self.accuracy.extra_error * (1 if self.inside == 1 else 4 / self.inside)

    def cdf(self, rising: Vector) -> tuple[Vector, Vector, Vector]:
        """The distribution function with the outside mass dropped, and bounds on both readings."""
        clipped = np.asarray(self.law.cdf(self.accuracy.points(rising)), dtype=float)
        if contradiction(clipped) > self.error:
            raise self._unusable()
        truncated = np.maximum.accumulate(np.clip((clipped - self.below) / self.inside, 0, 1))
        low = chance_down(np.minimum(clipped, truncated) - self.error)
        return truncated, low, 1 - chance_down(1 - np.maximum(clipped, truncated) - self.error)

    def block(self, cuts: Vector, max_atoms: int, resolution: Resolution) -> NoiseBlock:
        variable = self.variable
        bins = bins_between(variable, self.span, cuts)
        truncated, low, high = self.cdf(bins.hi[:-1])
        band = Band.of_thresholds(low, high)
        masses = np.diff(truncated, prepend=0.0, append=1.0)
        middles = np.clip(np.cumsum(masses) - masses / 2, 1e-12, 1 - 1e-12)
        means = np.clip(self._quantiles(middles), *bins)
        if not np.isfinite(means[masses > 0]).all():
            raise self._unusable()
        block = line_block(variable, bins, [band], masses[None], means, max_atoms, self._tail_area)
        if not variable.radius:
            return block
        distance = block.distances[variable.name] + variable.radius
        ball = BinnedBall(band, variable.radius, *bins, resolution.binned_ball_slopes)
        return replace(block, sets=[ball], distances={variable.name: distance})

    def largest_mean(self, resolution: Resolution) -> float:
        """How far from 0 the mean of the true law can be."""
        if (
            self.inside == 1
            and self.accuracy.mean
            and math.isfinite(mean := float(self.law.mean()))
        ):
            return abs(mean) + (self.variable.radius or 0.0)
        count, name = resolution.mean_cuts, self.variable.name
        block = self.block(self.cuts(count, resolution), count, resolution)
        return abs(float(block.weights[0] @ block.atoms[name])) + block.distances[name]

    @property
    def _spread(self) -> float:
        return float(np.ptp(self._quantiles(np.array([0.01, 0.99])))) or 1.0

    def _quantiles(self, levels: Vector) -> Vector:
        """They only place cuts and atoms, so they need not be accurate."""
        try:
            return np.asarray(self.law.ppf(self.below + levels * self.inside), dtype=float)
        except (ValueError, RuntimeError):
            raise self._unusable() from None

    def _unusable(self) -> ProblemError:
        return ProblemError(
            f"scipy cannot evaluate the `distribution` of '{self.variable.name}' at these "
            "parameters; give samples, or another law"
        )

    def _tail_area(self, start: float, limit: float, sign: int) -> float:
        """An upper Riemann sum; infinite if the tail has not died out where the sum stops."""
        if self.variable.integer and sign < 0 and math.isfinite(self.law.support()[0]):
            return limit * max(0.0, -float(self.law.support()[0]) - start)
        if not self.accuracy.far_tail:
            return math.inf
        spread = self._spread
        steps = start + spread * np.expm1(np.arange(0, 60, 0.05))
        with np.errstate(all="ignore"):
            beyond = self.law.sf(steps[:-1]) if sign > 0 else self.law.cdf(-steps[:-1])
        terms = np.clip(np.asarray(beyond) / self.inside, 0, limit) * np.diff(steps)
        total = largest([float(terms.sum())])
        return total + 1e-9 * spread if terms[-1] <= 1e-14 * spread else math.inf
