"""Cutting each range of actions into closed segments around a point that suits the cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.parts import ActionVariable
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.expressions import Env, Interval
from wmdp_engine.trusted.space.grid import Grid


@dataclass(frozen=True, eq=False)
class Segments:
    """A *mode* is a value of each listed action. An option adds a segment of each range."""

    modes: Grid
    ranged: Sequence[ActionVariable]
    centres: Vector
    """Cells × modes × ranges."""
    offsets: Vector
    """Ranges × rungs: how far the edges are from the centre, on both sides."""

    def require_fit(self, cells: int) -> None:
        shapes = self.centres.shape, self.offsets.shape[:-1]
        if shapes != ((cells, self.modes.size, len(self.ranged)), (len(self.ranged),)):
            raise WitnessError("the segments need a centre for each cell, mode and range")
        if self.centres.dtype != np.float64 or self.offsets.dtype != np.float64:
            raise WitnessError("the segments have the wrong type of number")
        low, high = np.array([action.span for action in self.ranged]).reshape(-1, 2).T
        inside = ((low <= self.centres) & (self.centres <= high)).all()
        if not (inside and (np.diff(self.offsets, prepend=0.0) >= 0).all()):
            raise WitnessError("the segments' centres must be in range, and their offsets rise")

    @property
    def shape(self) -> tuple[int, ...]:
        """Cells × modes × the segments of each range."""
        return (*self.centres.shape[:2], *[2 * self.offsets.shape[1] + 2] * len(self.ranged))

    @cached_property
    def sides(self) -> list[Interval]:
        """Each range's segments, to broadcast to `shape`. They rise, and cover the range."""
        found = []
        for index, (action, offsets) in enumerate(zip(self.ranged, self.offsets, strict=True)):
            steps = np.concatenate([[-np.inf], -offsets[::-1], [0.0], offsets, [np.inf]])
            edges = np.clip(self.centres[..., index, None] + steps, *action.span)
            shape = (*edges.shape[:2], *[1] * index, -1, *[1] * (len(self.ranged) - 1 - index))
            found.append(Interval(edges[..., :-1].reshape(shape), edges[..., 1:].reshape(shape)))
        return found

    def boxes(self) -> Env:
        """Every option of every cell."""
        cells, *options = self.shape
        boxes = {
            name: Interval.point(np.repeat(values, np.prod(options[1:], dtype=int))[None])
            for name, values in self.modes.centres().items()
        }
        for action, side in zip(self.ranged, self.sides, strict=True):
            boxes[action.name] = Interval(
                *(np.broadcast_to(e, self.shape).reshape(cells, -1) for e in side)
            )
        return boxes

    def points(self, modes: Indices) -> dict[str, Vector]:
        """The policy that takes these modes, at their centres."""
        centres = self.centres[np.arange(modes.size), modes]
        listed = {name: values[modes] for name, values in self.modes.centres().items()}
        return listed | {action.name: centres[:, at] for at, action in enumerate(self.ranged)}
