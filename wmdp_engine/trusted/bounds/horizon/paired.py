"""The `paired` bound over a horizon.

R_t(x, y) bounds π's cost from x less the rival's from y, both at step t. It is one backup of
R_{t+1} by the operator of `race`. The bracket's upper(x) − lower(y) is such a bound too: it serves
after the last step, where either run has stopped, and for each couple that is not kept.
"""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.paired import unless_stopped
from wmdp_engine.trusted.bounds.race import CoupleGraph, Kept, Race
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.models.abstraction import Stops
from wmdp_engine.trusted.rounding import Side


class CouplesWitness(NamedTuple):
    couples: Indices
    """Those that are kept, rising, as (step · cells + x) · cells + y."""


class Racing:
    """R at the earliest step that has been backed up so far."""

    def __init__(self, witness: CouplesWitness, cells: int) -> None:
        couples = witness.couples
        if couples.dtype != np.int64 or couples.ndim != 1 or (np.diff(couples) <= 0).any():
            raise WitnessError("the kept couples must be whole numbers that rise")
        self._couples, self._cells = couples, cells
        self._kept: Kept | None = None
        self._values = np.zeros(1)

    def back_up(
        self, step: int, race: Race, later: tuple[Vector, Vector], stops: Stops | None
    ) -> Vector:
        """How much more π can cost from each state. `later` is the next step's upper and lower."""
        offset = step * self._cells**2
        first, stop = np.searchsorted(self._couples, [offset, offset + self._cells**2])
        couples = np.union1d(self._couples[first:stop] - offset, race.diagonal)
        nothing = Kept(race, np.full(1, -1), None)
        graph = CoupleGraph(race, couples, later, self._kept or nothing)
        # Two copies can share their noise only where it has one law for both.
        q = np.where(graph.same_law, graph.q(self._values, Side.UPPER), np.inf)
        self._values = np.append(q, -np.inf)[graph.choices].max(axis=1)
        self._kept = Kept(race, couples, stops.possibly if stops else None)
        return unless_stopped(self._values[np.searchsorted(couples, race.diagonal)], stops)
