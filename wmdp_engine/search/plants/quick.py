"""The backups of a plant's residuals, as sparse products, for the search's many sweeps.

They are never tighter than the check's own, so a vector that satisfies these satisfies the check.
"""

from dataclasses import dataclass

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.choices import Residuals
from wmdp_engine.trusted.rounding import Side


class QuickPlant:
    def __init__(self, plant: Plant) -> None:
        self.plant, self.ahead = plant, plant.quickly_ahead


@dataclass(frozen=True)
class QuickResiduals:
    quick: QuickPlant
    residuals: Residuals

    @property
    def row_work(self) -> float:
        return self.residuals.row_work

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        reach, costs = self.residuals.reach, self.residuals.costs
        if rows is not None:
            reach, costs = reach.take(rows), costs[rows]
        ahead = reach.largest(self.quick.ahead(side * v))
        return np.asarray(costs + side * self.quick.plant.criterion.beta * ahead)
