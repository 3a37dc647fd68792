"""Cells beyond the ranges that stop, in which every value is 0.

A next value saturates on the padded axis, as on any other. So one that leaves the range, by any
distance, lands in a cell of the padding.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.conventions import DEEPEST_PADDING, LISTED_WITHIN
from wmdp_engine.trusted.space.grid import Axis, Grid


@dataclass(frozen=True, eq=False)
class Padding:
    grid: Grid
    """With the padding."""
    margins: tuple[int, ...]
    """How many cells each axis gains at each end."""

    @classmethod
    def of(cls, grid: Grid, errors: Mapping[str, float], deep: bool = False) -> Self:
        """`errors` names the axes that stop, with how far a next value on each may be misplaced.

        If `deep`, a continuous axis gains several cells, which tell how far out a value is.
        """
        axes = tuple(_padded(a, errors[a.name], deep) if a.name in errors else a for a in grid.axes)
        sizes = zip(axes, grid.shape, strict=True)
        return cls(Grid(axes), tuple((axis.size - size) // 2 for axis, size in sizes))

    @property
    def inner_shape(self) -> tuple[int, ...]:
        return tuple(n - 2 * each for n, each in zip(self.grid.shape, self.margins, strict=True))

    def around(self, array: Vector) -> Vector:
        """An array with a dimension for each axis. On nodes it is continuous, so ends repeat."""
        for index in np.flatnonzero(self.margins):
            widths = [(m, m) if at == index else (0, 0) for at, m in enumerate(self.margins)]
            on_nodes = array.shape[index] > self.inner_shape[index]
            array = np.pad(array, widths, "edge") if on_nodes else np.pad(array, widths)
        return array

    def padded(self, v: Vector) -> Vector:
        return self.around(v.reshape(self.inner_shape)).ravel()

    @property
    def inner_cells(self) -> Indices:
        """Where the grid's own cells stand among these."""
        return np.flatnonzero(self.around(np.ones(self.inner_shape, bool)))


def _padded(axis: Axis, error: float, deep: bool) -> Axis:
    """With an error there is a second cell, too far out for it to lead back into the range."""
    low, high = axis.low[0], axis.high[-1]
    if axis.continuous:
        near = float((axis.high - axis.low).max())
        even = near * np.arange(1, 1 + (min(axis.size // 2 + 1, DEEPEST_PADDING) if deep else 1))
        steps = np.array([error * (1 + 1e-6), 2 * error + near]) if error else even
    else:
        whole = isinstance(axis.labels, range)
        near = 1.0 if whole else 4 * axis.tolerance
        far = error // 1 + 1 if whole else error + 2 * near
        steps = np.unique([near, far] if error else [near])
    # Beside a huge number, a step must still reach another float.
    steps = np.maximum(steps, np.spacing(max(-low, high)) * 2 * np.arange(1, steps.size + 1))
    before, after = low - steps[::-1], high + steps
    if axis.continuous:
        edges = np.concatenate([before, axis.nodes, after])
        closed = tuple(cell + steps.size for cell in (*axis.closed, axis.size - 1))
        return replace(axis, low=edges[:-1], high=edges[1:], closed=closed)
    values = np.concatenate([before, axis.low, after])
    spacing = axis.tolerance / LISTED_WITHIN
    return replace(axis, low=values, high=values, labels=values.tolist(), spacing=spacing)
