"""Sets of next-state laws for the rows of a log, valid at any stopping time.

The risk is shared among every row and outcome that could occur, seen or not. A row that was never
visited may lead anywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.space.boxes import boxes_around, distinct
from wmdp_engine.trusted.space.grid import Grid
from wmdp_engine.trusted.uncertainty.bands import segments
from wmdp_engine.trusted.uncertainty.confidence import anytime, anytime_lower
from wmdp_engine.trusted.uncertainty.intervals import SparseIntervals


@dataclass(frozen=True)
class Counts:
    """How often each row led to each outcome, rising by row and then by outcome."""

    row: Indices
    outcome: Indices
    hits: Vector
    visits: Vector
    outcomes: int

    @classmethod
    def of(cls, row: Indices, outcome: Indices, hits: Vector, shape: tuple[int, int]) -> Self:
        keys, inverse = distinct(row * shape[1] + outcome, shape[0] * shape[1])
        total = np.bincount(inverse, hits, keys.size)
        rows, outcomes = np.divmod(keys, shape[1])
        return cls(rows, outcomes, total, np.bincount(rows, total, shape[0]), shape[1])

    @cached_property
    def shares(self) -> Vector:
        return self.hits / self.visits[self.row]

    @cached_property
    def starts(self) -> Indices:
        return np.searchsorted(self.row, np.arange(self.visits.size + 1))

    def by_row(self, values: Vector) -> Vector:
        return np.bincount(self.row, values, self.visits.size)


@dataclass(frozen=True)
class RowSets:
    upper: Callable[[Vector, Indices], Vector]
    """The largest expectation of a vector, in each of the given rows."""
    radius: Vector
    """How far in W each row's laws may be from its shares."""
    terms: float
    work: float


def banded_rows(counts: Counts, grid: Grid, risk: float, most_boxes: int) -> RowSets:
    """For one ordered axis: two ends for each row and threshold. W is the area of the band."""
    rows, visits = counts.visits.size, counts.visits[counts.row]
    each = risk / (2 * rows * max(grid.size - 1, 1))
    running = np.cumsum(counts.hits.astype(np.int64))
    up_to = running - np.append(0, running)[counts.starts[counts.row]]
    through, before = up_to / visits, (up_to - counts.hits) / visits
    below, above = anytime(through, visits, each)[0], anytime(before, visits, each)[1]
    cut = segments(rows, counts.row, below, above)
    lefts = np.append(counts.outcome, 0)[cut.left]
    rights = np.append(counts.outcome, grid.size - 1)[cut.right]
    boxes, (windows,) = boxes_around(grid.shape, [(lefts, np.maximum(lefts, rights))], most_boxes)
    weights = sparse.csr_array((cut.weight, (cut.row, windows)), shape=(rows, boxes.size))

    # F̂ and its bounds are flat from one outcome that was seen to the next.
    places = grid.axes[0].weight * (grid.axes[0].centres - grid.axes[0].centres[0])
    last = np.append(np.diff(counts.row) > 0, True)
    lengths = places[np.where(last, -1, np.roll(counts.outcome, -1))] - places[counts.outcome]
    gaps = np.maximum(anytime(through, visits, each)[1] - through, through - below)
    leading = np.where(np.roll(last, 1), above * places[counts.outcome], 0.0)
    radius = np.where(counts.visits > 0, counts.by_row(gaps * lengths + leading), places[-1])

    def upper(v: Vector, chosen: Indices) -> Vector:
        return np.asarray((weights @ boxes.maxima(v))[chosen])

    return RowSets(upper, radius, float(np.diff(weights.indptr).max()), weights.nnz / rows)


def interval_rows(counts: Counts, grid: Grid, risk: float) -> RowSets:
    """For named outcomes or several axes. The radius comes from halving the grid repeatedly.

    Mass that is in the right block of one level and the wrong one of the next moves no further
    than the larger block is wide.
    """
    rows, levels = counts.visits.size, _halvings(grid)
    each = risk / (2 * rows * (grid.size + sum(blocks for _, blocks, _ in levels[1:-1]) / 2))
    low, high = anytime(counts.shares, counts.visits[counts.row], each)
    unseen = anytime(np.zeros(rows), counts.visits, each)[1]
    intervals = SparseIntervals(counts.starts, counts.outcome, low, high, unseen)
    radius = np.zeros(rows)
    for (_, _, wider), (block_of, blocks, narrower) in pairwise(levels):
        coarse = Counts.of(counts.row, block_of[counts.outcome], counts.hits, (rows, blocks))
        least = anytime_lower(coarse.shares, coarse.visits[coarse.row], each)
        variation = np.where(counts.visits > 0, coarse.by_row(coarse.shares - least), 1.0)
        radius += (wider - narrower) * variation
    longest = float(np.diff(counts.starts).max())
    return RowSets(intervals.upper, radius, grid.size * (longest + 2), 8 * low.size / rows + 8)


def _halvings(grid: Grid) -> list[tuple[Indices, int, float]]:
    """From one block to single cells: each cell's block, their number, and their diameter."""
    levels = []
    for level in reversed(range((max(grid.shape) - 1).bit_length() + 1)):
        block_of, blocks, diameter = np.zeros(grid.size, np.int64), 1, 0.0
        for axis, at in zip(grid.axes, grid.positions, strict=True):
            firsts = np.arange(0, axis.size, 1 << level)
            lasts = np.minimum(firsts + (1 << level), axis.size) - 1
            width = float((axis.centres[lasts] - axis.centres[firsts]).max())
            diameter += axis.weight * (min(width, 1.0) if axis.named else width)
            block_of, blocks = block_of * firsts.size + (at >> level), blocks * firsts.size
        levels.append((block_of, blocks, diameter))
    return levels
