"""The criteria of a process that never stops: discounted and average cost.

Suppose T v ≤ v + b for a policy's one-step operator T. T is monotone and T(v + k) = T v + βk, so
Tⁿv ≤ v + b·(1 + β + … + βⁿ⁻¹). With β < 1 the left side tends to the policy's cost, which is
therefore at most v + b/(1 − β). With β = 1, divide by n: the gain is at most b, whatever the chain
is like. Lower bounds are the same with the signs turned.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.criteria.base import Ending, Stationary, worst
from wmdp_engine.trusted.rounding import Side, shifted


class Endless(Stationary):
    ranks_states: ClassVar[bool]
    """Whether a value says how good a state is, so that bounds on values can rule an action out.

    Gains do not: states that differ by any finite cost have the same one.
    """

    @property
    @abstractmethod
    def horizon(self) -> float:
        """h: what an error that is made in every step adds to the value."""

    def value_range(self, cheapest: float, dearest: float) -> tuple[float, float]:
        return cheapest * self.horizon, dearest * self.horizon

    def bound(self, v: Vector, excess: Vector, side: Side, ending: Ending | None = None) -> Vector:
        base = v if self.ranks_states else np.zeros_like(v)
        return shifted(base, worst(excess) * self.horizon, side)


@dataclass(frozen=True)
class Discounted(Endless):
    discount: float
    unit = "discounted total"
    ranks_states = True

    @property
    def beta(self) -> float:
        return self.discount

    @property
    def horizon(self) -> float:
        return 1 / (1 - self.discount)


@dataclass(frozen=True)
class Average(Endless):
    unit = "per step"
    ranks_states = False
    beta = 1.0
    horizon = 1.0
