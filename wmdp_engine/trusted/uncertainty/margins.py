"""The joint laws that lie in one set, while each variable's own law lies in another.

For any functions g_i of one variable each, with `rest` = g − Σ g_i,

    E[g] ≤ Σ (the largest expectation of g_i in its own set) + (that of `rest` in the joint set).

Every choice of the g_i is sound. They are g's means over the other variables, so that only what
the variables do together is left to the joint set, which is far the wider. No g_i at all gives
the joint set's own bound, and the smaller of the two is taken.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.rounding import LARGEST_WITNESS, sum_error
from wmdp_engine.trusted.uncertainty.balls import LawSet


class Margin(NamedTuple):
    laws: LawSet
    masses: Vector
    """The nominal law of its bins."""
    starts: Indices
    stops: Indices
    """Each cell of the joint set touches this variable's bins from its start up to its stop."""


@dataclass(frozen=True)
class WithMargins:
    joint: LawSet
    margins: Sequence[Margin]

    def upper(self, g: Vector) -> Vector:
        """The largest expectation of each column of g, which has a row for each joint bin."""
        g = g.reshape(*(margin.masses.size for margin in self.margins), -1)
        plain, largest = self.joint.upper(self._by_cell(g)), np.abs(g).max(axis=self._others())
        # Sums of numbers below that limit cannot overflow.
        if not largest.max() < LARGEST_WITNESS:
            return plain
        rest, parts = self._split(g)
        total, size = self.joint.upper(self._by_cell(rest)), largest
        for margin, part in zip(self.margins, parts, strict=True):
            total += margin.laws.upper(np.ascontiguousarray(part))
            size = size + 2 * np.abs(part).max(axis=0)
        cells = math.prod(margin.starts.size for margin in self.margins)
        return np.asarray(np.fmin(plain, total + sum_error(4 * (cells + sum(g.shape[:-1]))) * size))

    def _split(self, g: Vector) -> tuple[Vector, list[Vector]]:
        """A bin that no sample fell in takes all that sets it above the others into its own g_i.

        The joint set could put far more mass there than the variable's own set can.
        """
        rest, parts = g, []
        for axis in range(len(self.margins)):
            part = rest
            for other in self._others(axis):
                weights = np.expand_dims(self.margins[other].masses, (*self._others(other), -1))
                part = (part * weights).sum(axis=other, keepdims=True)
            rest = rest - part
            parts.append(part)
        seen = rest[np.ix_(*(margin.masses > 0 for margin in self.margins))]
        top = seen.max(axis=self._others())
        for axis, margin in enumerate(self.margins):
            unseen = np.expand_dims(margin.masses == 0, (*self._others(axis), -1))
            excess = np.maximum(rest.max(axis=self._others(axis), keepdims=True) - top, 0) * unseen
            rest, parts[axis] = rest - excess, parts[axis] + excess
        # Formed anew, so that its rounding is that of one short sum.
        return g - sum(parts), [part.reshape(-1, g.shape[-1]) for part in parts]

    def _others(self, axis: int | None = None) -> tuple[int, ...]:
        return tuple(each for each in range(len(self.margins)) if each != axis)

    def _by_cell(self, g: Vector) -> Vector:
        for axis, (_, _, starts, stops) in enumerate(self.margins):
            own = np.moveaxis(g, axis, 0)
            g = np.stack([own[a:b].max(axis=0) for a, b in zip(starts, stops, strict=True)], axis)
        return g.reshape(-1, g.shape[-1])
