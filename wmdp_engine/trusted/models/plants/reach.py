"""Reading functions of a grid over boxes.

A *cell array* has a value for each cell. A *node array* has one for each node, and stands for the
continuous function that is multilinear between them. Either may have a last axis of columns.
Beyond its range an axis saturates or wraps, and the function is extended to match: a saturating
axis gains a flat cell at each end, and a wrapping one is laid out twice.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.expressions import Interval, Span
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import sum_error, up
from wmdp_engine.trusted.space.boxes import distinct
from wmdp_engine.trusted.space.grid import Axis

Axes = Sequence[Axis]


def cell_maxima(axes: Axes, nodes: Vector, skip: int | None = None) -> Vector:
    """A multilinear function is largest at a corner."""
    for index, axis in enumerate(axes):
        if axis.continuous and index != skip:
            along = np.moveaxis(nodes, index, 0)
            nodes = np.moveaxis(np.maximum(along[:-1], along[1:]), 0, index)
    return nodes


def node_maxima(axes: Axes, cells: Vector) -> Vector:
    """A node array whose function is nowhere below the cell array."""
    for index, axis in enumerate(axes):
        if axis.continuous:
            along = np.moveaxis(cells, index, 0)
            ends = (along[-1:], along[:1]) if axis.wraps else (along[:1], along[-1:])
            padded = np.concatenate([ends[0], along, ends[1]])
            cells = np.moveaxis(np.maximum(padded[:-1], padded[1:]), 0, index)
    return cells


def cell_slopes(axes: Axes, nodes: Vector, along: int) -> Interval:
    """A multilinear function's slope in a cell lies between those along the cell's edges."""
    widths = (axes[along].high - axes[along].low).reshape(-1, *[1] * (nodes.ndim - along - 1))
    slopes = np.diff(nodes, axis=along) / widths
    lost = sum_error() * np.abs(slopes)
    return Interval(
        -cell_maxima(axes, lost - slopes, along), cell_maxima(axes, slopes + lost, along)
    )


def extended(axes: Axes, cells: Vector, slope_along: int | None = None) -> Vector:
    """A cell array, on the extended axes. A slope is 0 where its own axis saturates."""
    for index, axis in enumerate(axes):
        if axis.continuous:
            along = np.moveaxis(cells, index, 0)
            first, last = (
                np.zeros_like(e) if index == slope_along else e for e in (along[:1], along[-1:])
            )
            parts = [along, along] if axis.wraps else [first, along, last]
            cells = np.moveaxis(np.concatenate(parts), 0, index)
    return cells


class Tree:
    """The maxima of an extended cell array over a binary tree of runs on each axis."""

    def __init__(self, cells: Vector) -> None:
        if np.isnan(cells).any():
            raise WitnessError("the witness overflows")
        self.sizes = np.array(cells.shape[:-1], np.int64)
        tree = np.empty((*(2 * self.sizes), cells.shape[-1]))
        tree[tuple(slice(size, None) for size in self.sizes)] = cells
        for index, size in enumerate(self.sizes):
            filled = (slice(None),) * (index + 1) + tuple(
                slice(n, None) for n in self.sizes[index + 1 :]
            )
            along, stop = np.moveaxis(tree[filled], index, 0), size
            along[0] = 0.0
            while stop > 1:
                start = (stop + 1) // 2
                children = along[2 * start : 2 * stop]
                np.maximum(children[::2], children[1::2], out=along[start:stop])
                stop = start
        self.entries = tree.reshape(-1, cells.shape[-1])


@dataclass(frozen=True)
class Reach:
    """For each of many boxes, the first and last extended cell that it touches on each axis."""

    axes: Axes
    first: Indices
    last: Indices
    """Axes × boxes."""

    @classmethod
    def of(cls, axes: Axes, images: Sequence[Interval | Span], shape: tuple[int, ...]) -> Self:
        first, last = np.empty((2, len(axes), *shape), np.int32)
        for index, (axis, image) in enumerate(zip(axes, images, strict=True)):
            first[index], last[index] = _run(axis, image)
        flat = len(axes), math.prod(shape)
        return cls(axes, first.reshape(flat), last.reshape(flat))

    @classmethod
    def distinct(cls, axes: Axes, images: Sequence[Span]) -> tuple[Self, Indices]:
        """The distinct boxes, and where each image stands among them.

        The images broadcast, so each is located only over the variables that it reads.
        """
        ends, places = np.zeros((2, 0, 1), np.int32), np.zeros((), np.int32)
        for axis, image in zip(axes, images, strict=True):
            (first, last), size = _run(axis, image), 2 * axis.size + 2
            runs, own = distinct(np.atleast_1d(first * size + last).astype(np.int64), size * size)
            keys = places.astype(np.int64) * runs.size + own
            found, places = distinct(keys, ends.shape[2] * runs.size)
            earlier, run = np.divmod(found, runs.size)
            added = np.array(np.divmod(runs, size), np.int32)[:, None, run]
            ends = np.concatenate([ends[:, :, earlier], added], axis=1)
        return cls(axes, *map(np.ascontiguousarray, ends)), places

    @classmethod
    def joined(cls, parts: Sequence["Reach"]) -> Self:
        first, last = (
            np.concatenate(ends, axis=1)
            for ends in zip(*((p.first, p.last) for p in parts), strict=True)
        )
        return cls(parts[0].axes, first, last)

    def take(self, boxes: Indices | slice) -> "Reach":
        return Reach(
            self.axes, *(np.ascontiguousarray(x[:, boxes]) for x in (self.first, self.last))
        )

    def without_repeats(self) -> tuple["Reach", Indices]:
        """The distinct boxes, and where each of these stands among them."""
        places, count = np.zeros(self.first.shape[1], np.int64), 1
        for axis, first, last in zip(self.axes, self.first, self.last, strict=True):
            longest = int((last - first).max()) + 1
            size = (2 * axis.size + 2) * longest
            keys = places * size + first.astype(np.int64) * longest + (last - first)
            found, inverse = distinct(keys, count * size)
            places, count = inverse.astype(np.int64), found.size
        examples = np.zeros(count, np.int64)
        examples[places] = np.arange(places.size)
        return self.take(examples), places

    @property
    def jumps(self) -> Mask:
        """The boxes that hold several values of a discrete axis."""
        discrete = [not axis.continuous for axis in self.axes]
        return np.asarray((self.first[discrete] < self.last[discrete]).any(axis=0))

    def maxima(self, tree: Tree) -> Vector:
        """Boxes × columns."""
        return _maxima(tree.entries, tree.sizes, self.first, self.last)

    def largest(self, cells: Vector) -> Vector:
        """Of a cell array with no columns. Small boxes are read faster without a tree."""
        whole = extended(self.axes, cells[..., None])
        count = len(self.axes)
        if count < 2 or self._mean_volume > 12 * 2.5**count or np.isnan(cells).any():
            return self.maxima(Tree(whole))[:, 0]
        sizes = np.array(whole.shape[:-1], np.int64)
        return _scanned(np.ascontiguousarray(whole).ravel(), sizes, self.first, self.last)

    @cached_property
    def _mean_volume(self) -> float:
        sides = (self.last[:, ::7] - self.first[:, ::7]) + 1.0
        return float(sides.prod(axis=0).mean()) if sides.size else 0.0


@dataclass(frozen=True)
class Points:
    """A point of each of many small boxes, with how far the box reaches from it on each axis."""

    corners: list[tuple[Indices, Vector]]
    """The nodes around the point, and their weights."""
    radii: list[Vector]

    @classmethod
    def of(cls, reach: Reach, images: Sequence[Interval], shape: tuple[int, ...]) -> Self:
        """On a discrete axis it takes the first value in reach, and so ignores `reach.jumps`."""
        sides: list[list[tuple[Indices, Vector | float]]] = []
        radii = []
        for axis, first, image in zip(reach.axes, reach.first, images, strict=True):
            if not axis.continuous:
                sides.append([(first.astype(np.int64), 1.0)])
                radii.append(np.zeros(first.size))
                continue
            point, radius = (
                np.broadcast_to(x, shape).ravel() for x in _centre(axis, *_defined(image))
            )
            cell = axis.locate(point)
            share = (point - axis.low[cell]) / (axis.high[cell] - axis.low[cell])
            sides.append([(cell, 1 - share), (cell + 1, share)])
            radii.append(radius)
        corners = []
        for corner in itertools.product(*sides):
            node, weight = np.zeros(math.prod(shape), np.int64), np.ones(math.prod(shape))
            for axis, (at, part) in zip(reach.axes, corner, strict=True):
                node, weight = node * axis.nodes.size + at, weight * part
            corners.append((node, weight))
        return cls(corners, radii)

    def values(self, nodes: Vector, places: Indices | slice = slice(None)) -> Vector:
        """Of a node array that is laid out as nodes × columns."""
        return np.asarray(
            sum(weight[places, None] * nodes[at[places]] for at, weight in self.corners)
        )

    def error(self, nodes: Vector) -> float:
        """What rounding adds to `values`: each weight is a few operations on numbers up to 1."""
        return float(sum_error(4 * len(self.corners)) * np.abs(nodes).max())


def _defined(image: Interval | Span) -> tuple[Vector, Vector]:
    """What is undefined may be anything."""
    return np.where(np.isnan(image.lo), -np.inf, image.lo), np.where(
        np.isnan(image.hi), np.inf, image.hi
    )


def _unwound(axis: Axis, values: Vector) -> tuple[Vector, Vector]:
    """Whole turns, and what is left in the range, to within `_turning_error`."""
    start, period = axis.low[0], axis.high[-1] - axis.low[0]
    values = np.clip(values, start - 2.0**30 * period, start + 2.0**30 * period)
    turns = np.floor((values - start) / period)
    return turns, np.clip(values - turns * period, start, axis.high[-1])


def _turning_error(axis: Axis, low: Vector, high: Vector) -> Vector:
    size = np.maximum(-low, high) + abs(axis.low[0]) + abs(axis.high[-1])
    return np.where(size < 2.0**29 * (axis.high[-1] - axis.low[0]), sum_error() * size, np.inf)


def _run(axis: Axis, image: Interval | Span) -> tuple[Indices, Indices]:
    low, high = _defined(image)
    if not axis.continuous:
        return axis.cover(low, high)
    if not axis.wraps:
        cells = axis.cover_span(Span(*image)._replace(lo=low, hi=high))
        first, last = (
            cell + 1 - (end < axis.low[0]) + (end > axis.high[-1])
            for cell, end in zip(cells, (low, high), strict=True)
        )
        return first, last
    margin = 2 * _turning_error(axis, low, high)
    first, last = (
        turns * axis.size + axis.locate(rest)
        for turns, rest in (_unwound(axis, low - margin), _unwound(axis, high + margin))
    )
    return first % axis.size, first % axis.size + np.clip(last - first, 0, axis.size - 1)


def _centre(axis: Axis, low: Vector, high: Vector) -> tuple[Vector, Vector]:
    if not axis.wraps:
        low, high = (np.clip(end, axis.low[0], axis.high[-1]) for end in (low, high))
        point = (low + high) / 2
        return point, up(np.maximum(point - low, high - point))
    margin = _turning_error(axis, low, high)
    low, high = (np.where(np.isinf(margin), axis.low[0], end) for end in (low, high))
    return _unwound(axis, (low + high) / 2)[1], up((high - low) / 2 + margin)


@compiled
def _scanned(cells: Vector, sizes: Indices, first: Indices, last: Indices) -> Vector:
    """Each box is some rectangles on the last two axes, which `at` counts through."""
    outer, width, result = sizes.size - 2, sizes[-1], np.empty(first.shape[1])
    at, strides = np.zeros(sizes.size, np.int64), np.ones(sizes.size, np.int64)
    for axis in range(outer, -1, -1):
        strides[axis] = strides[axis + 1] * sizes[axis + 1]
    tops, bottoms, lefts, rights = first[outer], last[outer], first[outer + 1], last[outer + 1]
    for box in range(result.size):
        start, best = lefts[box], -np.inf
        length = np.uint64(rights[box] - lefts[box] + 1)
        for axis in range(outer):
            start += first[axis, box] * strides[axis]
        while True:
            for line in range(tops[box], bottoms[box] + 1):
                begin = np.uint64(start + line * width)
                for entry in range(length):
                    best = max(best, cells[begin + entry])
            axis = outer - 1
            while axis >= 0 and at[axis] == last[axis, box] - first[axis, box]:
                start -= at[axis] * strides[axis]
                at[axis] = 0
                axis -= 1
            if axis < 0:
                break
            at[axis] += 1
            start += strides[axis]
        result[box] = best
    return result


@compiled
def _maxima(tree: Vector, sizes: Indices, first: Indices, last: Indices) -> Vector:
    """Each axis's run is a few of the tree's, and the box is their product."""
    axes, columns = sizes.size, tree.shape[1]
    result = np.full((first.shape[1], columns), -np.inf)
    parts, counts, at = (
        np.empty((axes, 128), np.int64),
        np.empty(axes, np.int64),
        np.zeros(axes, np.int64),
    )
    for box in range(first.shape[1]):
        stride = 1
        for axis in range(axes - 1, -1, -1):
            start, stop, count = (
                first[axis, box] + sizes[axis],
                last[axis, box] + sizes[axis] + 1,
                0,
            )
            while start < stop:
                if start & 1:
                    parts[axis, count] = start * stride
                    count += 1
                if stop & 1:
                    parts[axis, count] = (stop - 1) * stride
                    count += 1
                start, stop = (start + 1) >> 1, stop >> 1
            counts[axis] = count
            stride *= 2 * sizes[axis]
        while True:
            entry = 0
            for axis in range(axes):
                entry += parts[axis, at[axis]]
            for column in range(columns):
                result[box, column] = max(result[box, column], tree[entry, column])
            axis = axes - 1
            while axis >= 0 and at[axis] + 1 == counts[axis]:
                at[axis] = 0
                axis -= 1
            if axis < 0:
                break
            at[axis] += 1
    return result
