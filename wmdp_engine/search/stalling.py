"""Noticing early that a bound on the gain can get no better.

Where states have different gains, or take very long to reach each other, the span of T v − v never
closes. But a bound reads only one end of that span, and a plain sweep never makes that end worse.
So the search may stop once plain sweeps leave it where it is.
"""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.rounding import Side

LEAST_PROGRESS = 1e-3
# A certificate pads its bounds by this share of the spread of the witness.
SPREAD_PAD = 1e-10


class End(NamedTuple):
    """The end of the span that a side's bound reads."""

    v: Vector
    change: Vector
    side: Side

    @property
    def top(self) -> float:
        """The side times the bound, so that less is better."""
        return float((self.side * self.change).max())

    @property
    def stated(self) -> float:
        return self.top + SPREAD_PAD * float(np.ptp(self.v))

    def improves_on(self, earlier: "End") -> bool:
        step = LEAST_PROGRESS * float(np.ptp(earlier.change))
        # While news travels along a long chain the end is still, but ever fewer states are at it.
        now, before = (
            np.count_nonzero(self.side * each.change >= earlier.top - step)
            for each in (self, earlier)
        )
        return bool(now < before)


def better(first: End, second: End) -> End:
    return second if second.stated < first.stated else first
