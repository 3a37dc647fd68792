"""From the shaped bracket's bounds on J − v to the values and the loss in each cell of a plant."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.bracket import unless_ended
from wmdp_engine.trusted.bounds.shaped import over_cells, with_shape
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.rounding import Side, shifted


@dataclass(frozen=True)
class Sides:
    plant: Plant
    shape: Vector
    relative: Interval
    """Below the optimum and above the learned policy's cost, both less the shape.

    Like every bound that is handed in, it is for the states at which the run goes on.
    """
    values: Interval
    loss: Vector
    least: Vector
    learned: tuple[Vector, Vector] | None = None

    @classmethod
    def of(cls, plant: Plant, shape: Vector, low: Vector, high: Vector) -> Self:
        """For the learned policy, whose shape cancels in the loss."""
        values = Interval(
            *(with_shape(plant, shape, x, s) for x, s in zip((low, high), Side, strict=True))
        )
        loss = unless_ended(shifted(high, -low, Side.UPPER), plant.stops)
        return cls(plant, shape, Interval(low, high), values, loss, np.zeros(low.size))

    def beside(self, shape: Vector, floor: Vector, own: Vector) -> Self:
        """For a supplied policy, whose cost less its own shape lies between these."""
        plant, (low, high) = self.plant, self.relative
        apart = over_cells(plant, shape, self.shape)
        least = np.maximum(shifted(apart.lo, high - floor, Side.LOWER), 0.0)
        return replace(
            self,
            values=self.values._replace(hi=with_shape(plant, shape, own, Side.UPPER)),
            loss=unless_ended(shifted(apart.hi, own - low, Side.UPPER), plant.stops),
            least=np.where(plant.stops.possibly, 0.0, least) if plant.stops else least,
            learned=(self.values.lo, self.values.hi),
        )
