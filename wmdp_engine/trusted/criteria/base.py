"""What every criterion must supply."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.rounding import Side


class Ending(NamedTuple):
    """Where costs stop, and a checked bound τ on the expected number of steps until then."""

    terminal: Mask
    steps: Vector


class Criterion(ABC):
    unit: ClassVar[str]

    @property
    @abstractmethod
    def beta(self) -> float:
        """The weight of the next state's value."""

    def value_range(self, cheapest: float, dearest: float) -> tuple[float, float] | None:
        """Where every policy's value lies, given the range of one step's cost."""
        return None


class Stationary(Criterion):
    """One under which a single backup of any vector gives a bound."""

    @abstractmethod
    def bound(self, v: Vector, excess: Vector, side: Side, ending: Ending | None) -> Vector:
        """A bound, on that side, on the value of each policy with side·(T v − v) ≤ excess."""


def worst(excess: Vector) -> float:
    """numpy's `max` keeps a NaN, so none gets past here."""
    found = float(excess.max())
    if not math.isfinite(found):
        raise WitnessError("the witness overflows")
    return found
