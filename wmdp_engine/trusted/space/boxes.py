"""The largest entry of a vector in each of many boxes of cells."""

import math
from collections.abc import Sequence

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.errors import TooLargeError

# So many numbers stay in the processor's cache.
BLOCK_ENTRIES = 2**16


class Windows:
    """Distinct runs of cells on one axis, each from `first` to `last` inclusive."""

    def __init__(self, first: Indices, last: Indices) -> None:
        self.first, self.last, self.size = first, last, first.size
        levels = np.frexp(last - first + 1)[1] - 1
        self._by_level = [np.flatnonzero(levels == level) for level in range(levels.max() + 1)]

    def maxima(self, v: Vector) -> Vector:
        """Along the first axis. Two runs whose length is a power of two cover any window."""
        result = np.empty((self.size, *v.shape[1:]))
        for level, chosen in enumerate(self._by_level):
            if level:
                half = 1 << (level - 1)
                v = np.maximum(v[:-half], v[half:])
            if chosen.size:
                ends = self.last[chosen] + 1 - (1 << level)
                result[chosen] = np.maximum(v[self.first[chosen]], v[ends])
        return result


class Boxes:
    """Every product of one window on each axis, numbered with the last axis varying fastest."""

    def __init__(self, grid_shape: tuple[int, ...], windows: Sequence[Windows]) -> None:
        self.grid_shape, self.windows = grid_shape, windows
        self.shape = tuple(each.size for each in windows)
        self.size = math.prod(self.shape)

    def maxima(self, v: Vector) -> Vector:
        result = v.reshape(self.grid_shape)
        for index in reversed(range(len(self.windows))):
            along = np.ascontiguousarray(np.moveaxis(result, index, 0))
            result = np.moveaxis(self.windows[index].maxima(along), 0, index)
        return result.ravel()

    def volumes(self, boxes: Indices) -> Indices:
        volume = np.ones(boxes.shape, np.int64)
        for each, at in zip(self.windows, np.unravel_index(boxes, self.shape), strict=True):
            volume *= (each.last - each.first + 1)[at]
        return volume

    def member(self, boxes: Indices, ranks: Indices) -> Indices:
        """The cell with this rank, counted from 0, in each box."""
        cells = np.zeros(boxes.shape, np.int64)
        places = np.unravel_index(boxes, self.shape)
        for each, at, size in zip(self.windows, places, self.grid_shape, strict=True):
            ranks, offset = np.divmod(ranks, (each.last - each.first + 1)[at])
            cells = cells * size + each.first[at] + offset
        return cells


def distinct(keys: Indices, limit: int) -> tuple[Indices, Indices]:
    """`np.unique` with its inverse, for keys below `limit`; without a sort where that is faster."""
    if limit > 8 * keys.size + 2**16:
        found, inverse = np.unique(keys, return_inverse=True)
        return found, inverse.reshape(keys.shape).astype(np.int32)
    flat, present = keys.ravel(), np.zeros(limit, bool)
    blocks = [slice(start, start + BLOCK_ENTRIES) for start in range(0, flat.size, BLOCK_ENTRIES)]
    for block in blocks:
        present[flat[block].astype(np.intp)] = True
    found = np.flatnonzero(present)
    places, inverse = np.zeros(limit, np.int32), np.empty(flat.size, np.int32)
    places[found] = np.arange(found.size)
    for block in blocks:
        inverse[block] = places.take(flat[block])
    return found, inverse.reshape(keys.shape)


def boxes_around(
    grid_shape: tuple[int, ...], runs: Sequence[tuple[Indices, Indices]], most: int
) -> tuple[Boxes, list[Indices]]:
    """Boxes that hold the given runs, and each run's term in the number of its box.

    Where there would be over `most`, lengths are rounded up to a coarser ladder. A larger box has
    a larger maximum, so that is safe.
    """
    exact = [
        distinct(first.astype(np.int64) * size + last, size * size)
        for size, (first, last) in zip(grid_shape, runs, strict=True)
    ]
    for ratio in (1.0, 1.2, 1.5, 2.0, 4.0, 16.0, math.inf):
        merged = [
            np.unique(_lengthened(keys, size, ratio), return_inverse=True)
            for size, (keys, _) in zip(grid_shape, exact, strict=True)
        ]
        if math.prod(keys.size for keys, _ in merged) <= max(most, 4 * math.prod(grid_shape)):
            break
    windows = [
        Windows(*np.divmod(k, size)) for size, (k, _) in zip(grid_shape, merged, strict=True)
    ]
    boxes, terms = Boxes(grid_shape, windows), []
    if boxes.size >= 2**31:
        raise TooLargeError("the boxes of next cells are too many to number; use fewer `cells`")
    for index, ((_, inverse), (_, renumbered)) in enumerate(zip(exact, merged, strict=True)):
        terms.append((renumbered * math.prod(boxes.shape[index + 1 :])).astype(np.int32)[inverse])
    return boxes, terms


def _lengthened(keys: Indices, size: int, ratio: float) -> Indices:
    if ratio == 1:
        return keys
    first, last = np.divmod(keys, size)
    ladder = [size] if math.isinf(ratio) else [1]
    while ladder[-1] < size:
        ladder.append(math.ceil(ladder[-1] * ratio))
    lengths = np.array(ladder)[np.searchsorted(ladder, last - first + 1)]
    return np.asarray(first * size + np.minimum(first + lengths, size) - 1)
