"""A `Motion`, put together from its three parts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.models.abstraction import Backups
from wmdp_engine.trusted.rounding import Side


@dataclass(frozen=True)
class Moving:
    backups: Backups
    """With no cost and no discount."""
    largest: Callable[[Vector, Indices | None], Vector]
    """The largest entry of a vector that each row may lead to, with 0 for leaving a range."""
    least_costs: Vector

    @property
    def row_work(self) -> float:
        return self.backups.row_work

    @property
    def call_work(self) -> float:
        return getattr(self.backups, "call_work", 0.0)

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        return self.backups.q(v, side, rows)

    def extreme(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        return np.asarray(side * self.largest(side * v, rows))
