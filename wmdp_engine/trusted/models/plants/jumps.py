"""A stage whose cost jumps, as the indicator of a shortage does.

`Stage.majorant` adds two expectations, each under its own worst law: that of the values at the
nodes, and that of what they leave out. For a jump, the second is as wide as the whole band.

Here, in a bin and a post's cell where the cost jumps, every node of the cell pays the cost's
extreme over both. The interpolant then covers the cost there, and nothing of it is left out. In
the neighbouring cells the nodes pay no less than before, so their interpolant still covers it.
"""

from dataclasses import fields
from functools import cached_property

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.plants.reach import Points, node_maxima
from wmdp_engine.trusted.models.plants.stage import Stage
from wmdp_engine.trusted.models.plants.sums import size
from wmdp_engine.trusted.rounding import Side


class JumpStage(Stage):
    def majorant(self, nodes: Vector, side: Side) -> Vector:
        if self._stepped is None:
            return super().majorant(nodes, side)
        return self._stepped.majorant(nodes, side)

    @cached_property
    def _stepped(self) -> Stage | None:
        """A copy for the majorant alone: its costs at the nodes, and between them, are changed."""
        cost, slopes = self._cost
        jumps = np.zeros(cost.lo.shape, bool)
        for slope in slopes.values():
            jumps |= ~np.isfinite(size(slope))
        if not jumps.any():
            return None

        def elsewhere(ends: Interval) -> Interval:
            return Interval(*(np.where(jumps, 0.0, end) for end in ends))

        stepped = Stage(*(getattr(self, each.name) for each in fields(Stage)))
        vars(stepped).update(
            _cost=(elsewhere(cost), {name: elsewhere(each) for name, each in slopes.items()}),
            at_nodes=self._raised(jumps),
            _images=self._images,
            reach=self.reach,
        )
        return stepped

    def _raised(self, jumps: Mask) -> tuple[Points, Vector, Interval]:
        points, ambiguous, paid = self.at_nodes

        def raised(at_nodes: Vector, over_cells: Vector) -> Vector:
            cells = np.where(jumps, over_cells, -np.inf).reshape(self.bins, -1).T
            nodes = node_maxima(self.posts, cells.reshape(*self._shape(nodes=False), self.bins))
            return np.asarray(np.maximum(at_nodes, nodes.reshape(-1, self.bins).T.ravel()))

        low, high = self._cost[0]
        return points, ambiguous, Interval(-raised(-paid.lo, -low), raised(paid.hi, high))
