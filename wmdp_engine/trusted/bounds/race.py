"""The operator of the `paired` bound, on a list of kept couples of states.

    (T R)(x, y) = max over b of upper E_w[ c(x, π(x), w) − c(y, b, w) + β·R(x′, y′) ]

States at which π makes the same move share their row of R, which is kept under the first of them.
A branch is a move of π beside a move of the rival, evaluated once for all couples that have it.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.models.abstraction import Coupling
from wmdp_engine.trusted.parallel import in_threads
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.space.boxes import BLOCK_ENTRIES, distinct


@dataclass(frozen=True)
class Race:
    """A policy against the actions that its rival may take."""

    coupling: Coupling
    policy: Indices
    rival: Mask

    @property
    def cells(self) -> int:
        return self.policy.size

    @cached_property
    def own_moves(self) -> Indices:
        return np.asarray(
            self.coupling.moves.reshape(self.rival.shape)[np.arange(self.cells), self.policy]
        )

    @cached_property
    def leaders(self) -> Indices:
        _, first, inverse = np.unique(self.own_moves, return_index=True, return_inverse=True)
        return np.asarray(first[inverse])

    def key(self, x: Indices, y: Indices) -> Indices:
        return np.asarray(self.leaders[x] * self.cells + y)

    @property
    def diagonal(self) -> Indices:
        return self.key(np.arange(self.cells), np.arange(self.cells))

    def branches(self, couples: Indices) -> tuple[Indices, Indices]:
        """The distinct branches, and each couple's for each action (−1 if the rival has none)."""
        (x, y), count = np.divmod(couples, self.cells), self.coupling.classes.size
        own, rank = np.unique(self.own_moves, return_inverse=True)
        keys = rank[x, None] * count + self.coupling.moves.reshape(self.rival.shape)[y]
        found, inverse = distinct(keys[self.rival[y]], own.size * count)
        choices = np.full(keys.shape, -1, np.int32)
        choices[self.rival[y]] = inverse
        return own[found // count] * count + found % count, choices

    def steps(self, branches: Indices) -> "Steps":
        coupling, boxes = self.coupling, self.coupling.boxes
        own, other = np.divmod(branches, coupling.classes.size)
        # A pair beside itself ends in the same state, wherever in its box that is.
        together = (own == other) & coupling.single[own]
        limit = boxes.size * (boxes.size + 1)
        successors = coupling.successors.astype(np.int32 if limit < 2**31 else np.int64)
        theirs = np.insert(successors, coupling.classes.size, boxes.size, axis=1)
        keys = _added(successors * (boxes.size + 1), own, theirs, np.where(together, -1, other))
        found, entries = distinct(keys, limit)
        first, second = np.divmod(found, boxes.size + 1)
        same = second == boxes.size
        second = np.where(same, first, second)
        across = np.where(same, 1, boxes.volumes(second))
        sizes = boxes.volumes(first) * across
        loose = sizes > coupling.most_successors
        sizes = np.where(loose, 1, sizes)
        owner, starts = np.repeat(np.arange(found.size), sizes), np.cumsum(sizes) - sizes
        ranks = np.divmod(np.arange(owner.size) - starts[owner], across[owner])
        x = boxes.member(first[owner], ranks[0])
        y = np.where(same[owner], x, boxes.member(second[owner], ranks[1]))
        return Steps(own, other, together, entries, first, second, loose, starts, x, y)


def _added(first: Vector, own: Indices, second: Vector, other: Indices) -> Vector:
    """first[:, own] + second[:, other], a block at a time so that the terms stay in the cache."""
    total = np.empty((len(first), own.size), first.dtype)

    def fill(start: int) -> None:
        at = slice(start, start + width)
        np.add(first.take(own[at], axis=1), second.take(other[at], axis=1), out=total[:, at])

    width = max(32, BLOCK_ENTRIES // len(first))
    in_threads(fill, range(0, own.size, width))
    return total


@dataclass(frozen=True)
class Steps:
    """Where some branches lead: `entries` (bins × branches) names a couple of boxes."""

    own: Indices
    other: Indices
    together: Mask
    entries: Indices
    first: Indices
    second: Indices
    loose: Mask
    starts: Indices
    """Where the states of each couple of boxes begin in `x` and `y`."""
    x: Indices
    y: Indices


class Kept(NamedTuple):
    """The couples whose values a backup reads."""

    race: Race
    couples: Indices
    stopped: Mask | None
    """A couple with such a member is not kept, as that run makes no move."""


class CoupleGraph:
    """`fallback` holds a checked upper bound on π's cost and a lower one on the rival's.

    A backup reads the values of the same couples unless others are `ahead`, and then takes the
    fallback wherever that is less.
    """

    def __init__(
        self,
        race: Race,
        couples: Indices,
        fallback: tuple[Vector, Vector] | None,
        ahead: Kept | None = None,
    ) -> None:
        coupling, self._capped = race.coupling, ahead is not None
        branches, self.choices = race.branches(couples)
        steps = race.steps(branches)
        cost = _added(coupling.cost_high, steps.own, -coupling.cost_low, steps.other)
        cost[:, steps.together] = 0.0
        self._backups = coupling.expectation(cost, steps.entries, coupling.classes[steps.own])
        self.same_law = coupling.classes[steps.own] == coupling.classes[steps.other]
        race, couples, stopped = ahead or (race, couples, None)
        keys = race.key(steps.x, steps.y)
        self._at = np.minimum(np.searchsorted(couples, keys), couples.size - 1)
        self._kept = couples[self._at] == keys
        if stopped is not None:
            self._kept &= ~(stopped[steps.x] | stopped[steps.y])
        self._kept[steps.starts[steps.loose]] = False
        self._starts = steps.starts if steps.starts.size < keys.size else None
        self.closed = bool(self._kept.all())
        """Whether no step leaves the kept couples."""
        self._fixed = np.full(keys.size, np.inf)
        if fallback is not None and (self._capped or not self.closed):
            upper, lower = fallback
            self._fixed = upper[steps.x] - lower[steps.y]
            widest = (
                coupling.boxes.maxima(upper)[steps.first]
                + coupling.boxes.maxima(-lower)[steps.second]
            )
            self._fixed[steps.starts[steps.loose]] = widest[steps.loose]
            self._fixed = np.nextafter(self._fixed, np.inf)

    @property
    def row_work(self) -> float:
        return self._backups.row_work

    def only(self, rows: Indices) -> "CoupleGraph":
        """With these branches alone, for a search that backs them up many times."""
        part = copy(self)
        part._backups = self._backups.only(rows)
        return part

    def q(self, values: Vector, side: Side, rows: Indices | None = None) -> Vector:
        """The one-step bound of each branch."""
        ahead = values[self._at]
        if not self.closed:
            ahead = np.where(self._kept, ahead, self._fixed)
        if self._capped:
            ahead = np.minimum(ahead, self._fixed)
        if self._starts is not None:
            ahead = np.maximum.reduceat(ahead, self._starts)
        return self._backups.q(ahead, side, rows)
