"""The backups of a plant's residuals, as sparse products, for the search's many sweeps.

A band's window is read over the hull of its bins' boxes. That is never tighter than the check's own
backup, so a vector that satisfies these satisfies the check.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.choices import Residuals
from wmdp_engine.trusted.models.plants.reach import Reach, Tree, extended
from wmdp_engine.trusted.models.plants.stage import Stage
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.space.boxes import Windows
from wmdp_engine.trusted.uncertainty.bands import Band


class QuickPlant:
    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        self._products = {stage: _product(stage) for stage in plant.stages}

    def ahead(self, cells: Vector) -> Vector:
        return self.plant.through(cells.reshape(self.plant.grid.shape), self._apply)

    def _apply(self, stage: Stage, cells: Vector) -> Vector:
        if (product := self._products[stage]) is None:
            return stage.ahead(cells)
        table = product[0].maxima(Tree(extended(stage.states, cells)))
        return np.asarray((product[1] @ table).reshape(*(axis.size for axis in stage.posts), -1))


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
        tree = Tree(extended(reach.axes, self.quick.ahead(side * v)[..., None]))
        return np.asarray(costs + side * self.quick.plant.criterion.beta * reach.maxima(tree)[:, 0])


def _product(stage: Stage) -> tuple[Reach, sparse.csr_array] | None:
    """Boxes, and each post's weights on them. None unless one band holds the noise."""
    (block, *others), (reach, boxes) = stage.noise.blocks, stage.reach
    band = block.sets[0]
    if others or len(block.sets) > 1 or not isinstance(band, Band):
        return None
    windows, boxes = Windows(band.first, band.last), boxes.reshape(stage.bins, -1)
    shape = len(reach.axes), band.weights.size * boxes.shape[1]
    first, last = np.empty(shape, np.int32), np.empty(shape, np.int32)
    for axis in range(len(reach.axes)):
        first[axis] = -windows.maxima(-reach.first[axis][boxes]).ravel()
        last[axis] = windows.maxima(reach.last[axis][boxes]).ravel()
    hulls, places = Reach(reach.axes, first, last).without_repeats()
    posts, weights = (
        np.tile(np.arange(boxes.shape[1]), band.weights.size),
        band.weights.repeat(boxes.shape[1]),
    )
    return hulls, sparse.csr_array(
        (weights, (posts, places)), shape=(boxes.shape[1], hulls.first.shape[1])
    )
