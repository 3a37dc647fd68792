"""Backups of the form: the extreme expectation, over a set of noise laws, of cost + β·v(next)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.models.moving import Moving
from wmdp_engine.trusted.noise.whole import Noise
from wmdp_engine.trusted.parallel import compiled, in_threads
from wmdp_engine.trusted.rounding import Side, backup_error
from wmdp_engine.trusted.space.boxes import BLOCK_ENTRIES


@dataclass(frozen=True)
class Outcomes:
    """In joint bin j, a row costs `cost[cost_bins[j], row]`, and its next state lies in the box
    numbered Σₖ `terms[term_bins[k, j], row]`. So each array has only the bins that it depends on.
    """

    noise: Noise
    discount: float
    maxima: Callable[[Vector], Vector]
    """The largest entry of a vector in each box."""
    terms: Indices
    term_bins: Indices
    cost_low: Vector
    cost_high: Vector
    cost_bins: Indices
    classes: Indices

    @property
    def row_work(self) -> float:
        return self.cost_bins.size * self.noise.effort

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        rows = np.arange(self.classes.size) if rows is None else rows.astype(np.int64, copy=False)
        table = self.discount * self.maxima(side * v)
        cost = self.cost_high if side is Side.UPPER else self.cost_low
        result = np.empty(rows.size)

        def fill(chunk: tuple[int, Indices | slice]) -> None:
            joint_class, places = chunk
            arrays = table, self.terms, self.term_bins, cost, self.cost_bins
            g = _outcomes(*arrays, float(side), rows[places])
            result[places] = self.noise.upper(g, joint_class)

        in_threads(fill, list(self._chunks(rows)))
        return side * (result + backup_error(self.noise.terms, self._cost_size[rows], v))

    def only(self, rows: Indices) -> "Outcomes":
        low = self.cost_low.take(rows, axis=1)
        high = low if self.cost_high is self.cost_low else self.cost_high.take(rows, axis=1)
        terms, classes = self.terms.take(rows, axis=1), self.classes[rows]
        return replace(self, terms=terms, cost_low=low, cost_high=high, classes=classes)

    def motion(self) -> Moving:
        """An expected cost is at least the least of its outcomes, which is exact."""
        free, one_bin = np.zeros((1, self.classes.size)), np.zeros_like(self.cost_bins)
        moves = replace(self, discount=1.0, cost_low=free, cost_high=free, cost_bins=one_bin)
        paid = replace(self, maxima=lambda _: np.zeros(self._boxes)).q(np.zeros(1), Side.LOWER)

        def largest(v: Vector, rows: Indices | None) -> Vector:
            rows = np.arange(self.classes.size) if rows is None else rows.astype(np.int64)
            arrays = self.maxima(v), self.terms, self.term_bins, free, one_bin
            result = np.empty(rows.size)
            for _, places in self._chunks(rows):
                result[places] = _outcomes(*arrays, 1.0, rows[places]).max(axis=0)
            return result

        return Moving(moves, largest, np.maximum(paid, self.cost_low.min(axis=0)))

    @property
    def _boxes(self) -> int:
        """At least how many are in use."""
        return int(self.terms.max(axis=1)[self.term_bins].sum(axis=0).max()) + 1

    def _chunks(self, rows: Indices) -> Iterator[tuple[int, Indices | slice]]:
        """Rows of one class, few enough that their outcomes stay in the processor's cache."""
        width = max(32, BLOCK_ENTRIES // self.cost_bins.size)
        if not self._has_classes:
            yield from ((0, slice(start, start + width)) for start in range(0, rows.size, width))
            return
        classes = self._short_classes[rows]
        order, ends = np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))
        for joint_class, members in enumerate(np.split(order, ends[:-1])):
            for start in range(0, members.size, width):
                yield joint_class, members[start : start + width]

    @cached_property
    def _short_classes(self) -> Indices:
        """numpy sorts short integers in linear time."""
        return self.classes.astype(np.min_scalar_type(self.classes.max()))

    @cached_property
    def _has_classes(self) -> bool:
        return bool(self.classes.any())

    @cached_property
    def _cost_size(self) -> Vector:
        return np.asarray(np.maximum(-self.cost_low.min(axis=0), self.cost_high.max(axis=0)))


@compiled
def _outcomes(
    table: Vector,
    terms: Indices,
    term_bins: Indices,
    cost: Vector,
    cost_bins: Indices,
    sign: float,
    rows: Indices,
) -> Vector:
    count, at = rows.size, rows.astype(np.uint64)
    g = np.empty((cost_bins.size, count))
    if len(term_bins) == 1 and len(terms) == len(cost) == cost_bins.size:
        # No line serves two bins, so there is no gain in gathering the lines first.
        for j in range(cost_bins.size):
            line, paid, out = terms[term_bins[0, j]], cost[cost_bins[j]], g[j]
            for c in range(count):
                out[c] = sign * paid[at[c]] + table[np.uint32(line[at[c]])]
        return g
    own_terms, own_cost = np.empty((len(terms), count), np.uint32), np.empty((len(cost), count))
    for j in range(len(terms)):
        for c in range(count):
            own_terms[j, c] = terms[j, at[c]]
    for j in range(len(cost)):
        for c in range(count):
            own_cost[j, c] = sign * cost[j, at[c]]
    boxes = np.empty(count, np.uint32)
    for j in range(cost_bins.size):
        boxes[:] = 0
        for k in range(len(term_bins)):
            term = own_terms[term_bins[k, j]]
            for c in range(count):
                boxes[c] += term[c]
        paid, out = own_cost[cost_bins[j]], g[j]
        for c in range(count):
            out[c] = paid[c] + table[boxes[c]]
    return g
