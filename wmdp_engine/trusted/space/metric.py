"""Distances between cells: Lipschitz constants of vectors, and their envelopes.

`lipschitz(v)` is at least the largest |v(y) − v(z)| / dist(y, z), and `envelope(v, λ)` is at least
max over z of v(z) − λ·dist(y, z), rounding included.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.conventions import NORMS
from wmdp_engine.trusted.rounding import down, largest, rate, sum_error, up
from wmdp_engine.trusted.space.grid import Axis, Grid


class Metric(Protocol):
    @property
    def diameter(self) -> float: ...

    def lipschitz(self, v: Vector) -> float: ...

    def envelope(self, v: Vector, slope: float) -> Vector: ...


class GridMetric:
    """The weighted ℓ1 distance between cell centres. Two named values are 1 apart."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._places = [None if a.named else a.weight * (a.centres - a.low[0]) for a in grid.axes]
        self.diameter = up(
            sum(
                axis.weight * min(axis.size - 1, 1) if places is None else float(np.ptp(places))
                for axis, places in zip(grid.axes, self._places, strict=True)
            )
        )

    def lipschitz(self, v: Vector) -> float:
        """Under ℓ1 a shortest path moves along one axis at a time, so neighbours decide."""
        steepest = []
        for index, axis in enumerate(self.grid.axes):
            along = np.moveaxis(v.reshape(self.grid.shape), index, -1)
            if axis.named:
                slopes = np.ptp(along, axis=-1)
            else:
                slopes = rate(np.abs(np.diff(along)), np.diff(axis.centres))
            steepest.append(float(rate(slopes.max(initial=0.0), axis.weight)))
        return up(largest(steepest))

    def envelope(self, v: Vector, slope: float) -> Vector:
        """The distance is a sum over the axes, so the maximum is taken one axis at a time."""
        result = v.reshape(self.grid.shape)
        for index, (axis, places) in enumerate(zip(self.grid.axes, self._places, strict=True)):
            along = np.moveaxis(result, index, -1)
            if places is None:
                along = np.maximum(along, along.max(axis=-1, keepdims=True) - slope * axis.weight)
            else:
                along = _line_envelope(along, slope * places)
            result = np.moveaxis(along, -1, index)
        return result.ravel() + _rounding(v, slope * self.diameter) * len(self.grid.axes)

    def among_touching(self, v: Vector) -> Vector:
        """The largest entry among each cell and those that touch it.

        After `envelope`, this measures from edge to edge, to within `unevenness`.
        """
        sizes = [3 if axis.continuous else 1 for axis in self.grid.axes]
        return np.ravel(
            scipy.ndimage.maximum_filter(v.reshape(self.grid.shape), sizes, mode="nearest")
        )

    @property
    def unevenness(self) -> float:
        """How much the cells differ in width, and their centres from the true middles."""
        return sum(
            axis.weight
            * float(
                np.ptp(axis.high - axis.low) + sum_error() * np.abs([axis.low, axis.high]).max()
            )
            for axis in self.grid.axes
            if axis.continuous
        )


class StateMetric:
    """Distances in a finite model: from points, from a matrix, or else 1 between all states."""

    def __init__(
        self,
        states: int,
        points: Vector | None = None,
        norm: str = "l1",
        matrix: Vector | None = None,
    ) -> None:
        self.states, self._points, self._norm, self._matrix = states, points, NORMS[norm], matrix
        self.uniform = points is None and matrix is None
        self.line = points[:, 0] if points is not None and points.shape[1] == 1 else None
        self._lattice, self._order = None, np.arange(states)
        if points is not None and (norm == "l1" or self.line is not None):
            ticks = [np.unique(column) for column in points.T]
            if math.prod(tick.size for tick in ticks) == states:
                axes = tuple(Axis("", tick, tick, range(tick.size)) for tick in ticks)
                self._lattice, self._order = GridMetric(Grid(axes)), np.lexsort(points.T[::-1])

    def between(self, first: Indices, second: Indices) -> Vector:
        if self._matrix is not None:
            return self._matrix[first, second]
        if self._points is None:
            return np.not_equal(first, second).astype(float)
        gaps = self._points[first] - self._points[second]
        return np.asarray(np.linalg.norm(gaps, self._norm, axis=-1))

    @property
    def pairwise(self) -> bool:
        """Whether its constants take a pass over all pairs of states."""
        return not self.uniform and self._lattice is None

    @cached_property
    def diameter(self) -> float:
        if self._matrix is not None:
            return float(self._matrix.max())
        if self._points is None:
            return 1.0
        return up(float(np.linalg.norm(np.ptp(self._points, axis=0), self._norm)))

    @cached_property
    def smallest(self) -> float:
        """The least distance between two states."""
        if self.uniform or self.states == 1:
            return 1.0
        if self._lattice:
            steps = np.concatenate([np.diff(axis.low) for axis in self._lattice.grid.axes])
            return down(float(steps.min()))
        return down(min(float(block[block > 0].min()) for _, block in self._blocks()))

    def lipschitz(self, v: Vector) -> float:
        if self.uniform:
            return up(float(np.ptp(v)))
        if self._lattice:
            return self._lattice.lipschitz(v[self._order])
        return up(
            largest(
                float(rate(v[rows, None] - v, np.where(block > 0, block, 1.0)).max())
                for rows, block in self._blocks()
            )
        )

    def envelope(self, v: Vector, slope: float) -> Vector:
        result = np.empty_like(v)
        if self.uniform:
            result = np.maximum(v, v.max() - slope)
        elif self._lattice:
            result[self._order] = self._lattice.envelope(v[self._order], slope)
        else:
            for rows, block in self._blocks():
                result[rows] = (v - slope * block).max(axis=1)
        return result + _rounding(v, slope * self.diameter)

    def neighbours(self) -> tuple[Indices, Indices]:
        """Pairs of states over which any slope is largest."""
        if not self._lattice:
            return np.triu_indices(self.states, 1)
        states = self._order.reshape(self._lattice.grid.shape)
        lines = [np.moveaxis(states, axis, 0) for axis in range(states.ndim)]
        return (
            np.concatenate([line[:-1].ravel() for line in lines]),
            np.concatenate([line[1:].ravel() for line in lines]),
        )

    @property
    def neighbour_count(self) -> int:
        return self.states * (len(self._lattice.grid.axes) if self._lattice else self.states // 2)

    def _blocks(self) -> Iterator[tuple[Indices, Vector]]:
        """The distance matrix a few rows at a time, so that a large one is never held."""
        if self.states <= 2000:
            yield np.arange(self.states), self._whole
            return
        everyone = np.arange(self.states)
        for rows in np.array_split(everyone, self.states**2 // 2**20):
            yield rows, self.between(rows[:, None], everyone)

    @cached_property
    def _whole(self) -> Vector:
        everyone = np.arange(self.states)
        return self.between(everyone[:, None], everyone)


def _line_envelope(v: Vector, heights: Vector) -> Vector:
    """Along the last axis, whose cells lie at `heights` = λ × their rising places."""
    from_left = np.maximum.accumulate(v + heights, axis=-1) - heights
    from_right = np.maximum.accumulate((v - heights)[..., ::-1], axis=-1)[..., ::-1] + heights
    return np.asarray(np.maximum(from_left, from_right))


def _rounding(v: Vector, largest_drop: float) -> float:
    """An envelope adds and takes away a drop: a few operations on numbers of these sizes."""
    return float(sum_error(4) * (float(np.abs(v).max()) + largest_drop))
