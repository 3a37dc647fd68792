"""The chance of `reach` before `avoid` or, with no `reach`, of never meeting `avoid`.

It is a cost that is paid once. A run pays `success` on `reach`, nothing on `avoid` or outside the
model, and `undecided` if it meets neither.
"""

from dataclasses import dataclass

from wmdp_engine.trusted.criteria.base import Criterion
from wmdp_engine.trusted.criteria.horizon import Horizon


@dataclass(frozen=True, kw_only=True)
class Probability(Criterion):
    minimize: bool
    reaching: bool
    """Whether there is a `reach`."""
    unit = "probability"

    @property
    def beta(self) -> float:
        return 1.0

    @property
    def success(self) -> float:
        """In the sign of costs."""
        return 1.0 if self.minimize else -1.0

    @property
    def undecided(self) -> float:
        return 0.0 if self.reaching else self.success

    def value_range(self, cheapest: float, dearest: float) -> tuple[float, float]:
        return min(self.success, 0.0), max(self.success, 0.0)


@dataclass(frozen=True, kw_only=True)
class Within(Probability, Horizon):
    """Judged at steps 0 to N."""


@dataclass(frozen=True, kw_only=True)
class Eventually(Probability):
    """With no limit on steps."""
