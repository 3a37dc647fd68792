"""A fixed number of decisions, and then a final cost.

The value at a step is one backup of the value at the next. Backups are monotone, so bounds on the
final cost, backed up N times, are bounds on the value.
"""

import math
from dataclasses import dataclass

from wmdp_engine.trusted.criteria.base import Criterion


@dataclass(frozen=True)
class Horizon(Criterion):
    steps: int
    discount: float = 1.0
    unit = "total over the horizon"

    @property
    def beta(self) -> float:
        return self.discount

    @property
    def weight(self) -> float:
        """1 + β + … over the steps: what an error that is made in each adds to the value."""
        return math.fsum(self.discount**step for step in range(self.steps))
