"""A user's table that has a range for each continuous state, as an exported policy's CSV has.

A row holds from `<name>_from` to just below `<name>_to`. The last range holds at its end too,
unless a row begins there. So the table is a policy on cells of its own, whatever the model's are.
"""

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.samples import FROM, TO, Samples
from wmdp_engine.trusted.space.grid import Axis, Grid


def has_ranges(samples: Samples, grid: Grid) -> bool:
    return any(axis.continuous and axis.name not in samples.columns for axis in grid.axes)


def own_grid(samples: Samples, grid: Grid) -> Grid:
    """The grid's states, cut wherever a row begins or ends."""

    def cut(axis: Axis) -> Axis:
        low, high = axis.low[0], axis.high[-1]
        ends = np.unique(np.concatenate([[low], *_held(samples, axis.name)]))
        starts = ends[(low <= ends) & (ends <= high)]
        return Axis(axis.name, starts, np.append(starts[1:], high), None)

    return Grid(tuple(cut(axis) if axis.continuous else axis for axis in grid.axes))


def extent(samples: Samples, axis: Axis) -> tuple[Indices, Indices]:
    """Each row's first cell on an axis of `own_grid`, and how many it covers."""
    if not axis.continuous:
        return axis.locate(samples.columns[axis.name]), np.ones(samples.rows, np.int64)
    first, beyond = (np.searchsorted(axis.low, end) for end in _held(samples, axis.name))
    return first, np.maximum(beyond - first, 0)


def covered(samples: Samples, own: Grid) -> tuple[Indices, Indices]:
    """Each cell of `own_grid` that a row covers, beside that row."""
    cells, rows = np.zeros(samples.rows, np.int64), np.arange(samples.rows)
    for axis in own.axes:
        first, counts = (each[rows] for each in extent(samples, axis))
        onward = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        cells, rows = np.repeat(cells * axis.size + first, counts) + onward, np.repeat(rows, counts)
    return cells, rows


def _held(samples: Samples, name: str) -> tuple[Vector, Vector]:
    """The least float at which each row holds, and the least above it at which it does not."""
    start, end = samples.columns[name + FROM], samples.columns[name + TO]
    top = end.max()
    last = start == top if (start == top).any() else end == top
    return start, np.where(last, np.nextafter(top, np.inf), end)
