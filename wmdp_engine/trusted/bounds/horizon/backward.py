"""The `bracket` over a horizon.

If l ≤ J* at step t + 1, then by the seam the least Qlo(l) is at most J* at step t, and likewise
Qhi(u) at π is at least J^π. So the check needs no vectors from the search: only the policy.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.bounds.bracket import backed_up
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Bracketed, Stops
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side, shifted


class Backed(NamedTuple):
    """One side of a bracket at one step."""

    values: Vector
    going_on: Vector
    """The same for those states of each cell at which the run does not stop."""
    q: Vector
    """Cells × actions, as `backed_up` gives it."""
    later: Vector
    """The same side at the next step."""


def ended(stops: Stops | None, going_on: Interval, side: Side) -> Vector:
    end = going_on.hi if side is Side.UPPER else going_on.lo
    return end if stops is None else stops.applied(end, side)


def backward(
    model: Staged[Bracketed], side: Side, among: Callable[[int], Mask]
) -> Iterator[Backed]:
    """From step N − 1 to 0. LOWER: no policy within the masks costs less. UPPER: none more."""
    later = ended(model.final_stops, model.final.costs, side)
    for step in reversed(range(model.criterion.steps)):
        built = model.at(step)
        q = backed_up(built.backups, later, side, among(step))
        going_on = within_range(model, side * (side * q).max(axis=1))
        values = built.stopped(going_on, side)
        yield Backed(values, going_on, q, later)
        later = values


def within_range(model: Staged[Any], values: Vector) -> Vector:
    if not isinstance(model.criterion, Probability):
        return values
    return np.clip(values, *model.criterion.value_range(0.0, 0.0))


class Ranges:
    """Where every policy's value lies at each step, for `trivial`."""

    def __init__(self, model: Staged[Any]) -> None:
        self._model = model
        self._ends: list[tuple[float, float]] = []
        self.costs = np.inf, -np.inf
        """The range of one step's cost, over all steps."""
        low, high = (ended(model.final_stops, model.final.costs, side) for side in Side)
        self._later = low.min(), high.max()

    def add(self, cheapest: float, dearest: float, stops: Stops | None) -> None:
        """The step before those so far. Outside a probability, a run that stops pays 0."""
        (low, high), beta = self._later, self._model.criterion.beta
        if stops:
            low, high = min(low, 0.0), max(high, 0.0)
        low = shifted(cheapest, -beta * low, Side.LOWER).item()
        high = shifted(dearest, beta * high, Side.UPPER).item()
        self._later = (min(low, 0.0), max(high, 0.0)) if stops else (low, high)
        self._ends.append(self._later)
        self.costs = min(self.costs[0], cheapest), max(self.costs[1], dearest)

    def by_cell(self) -> Interval | None:
        """None for a probability, which has its own."""
        if isinstance(self._model.criterion, Probability):
            return None
        cells = self._model.first.grid.size
        return Interval(*(np.repeat(end[::-1], cells) for end in zip(*self._ends, strict=True)))


def joined(backward_steps: list[Vector]) -> Vector:
    """On the cells of all steps."""
    return np.concatenate(backward_steps[::-1])
