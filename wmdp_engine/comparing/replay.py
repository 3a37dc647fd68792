"""Running policies side by side through the equations, on the noise of the held-out rows.

The rows are cut into lanes, which do not depend on each other and so advance together: a lane is
an episode or, under a horizon, one run. A policy whose run has stopped pays nothing until all start
again, so that each faces the same rows in the same run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from wmdp_engine.choosing.simulation import is_beyond, landed
from wmdp_engine.comparing.acting import Actor
from wmdp_engine.comparing.history import History
from wmdp_engine.trusted.arrays import Columns, Indices, Mask, Vector
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.expressions import Expression, evaluate
from wmdp_engine.trusted.models.by_step import dynamics_at
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.final import final_expression
from wmdp_engine.trusted.models.pairs import bound, cost_expression, next_expressions
from wmdp_engine.trusted.models.stops import stop_conditions, stopping_ranges
from wmdp_engine.trusted.space.grid import Axis, Grid

# The rows of a lane are taken one by one, so a longer episode is cut.
LONGEST_LANE = 5000


class Replayed(NamedTuple):
    """Arrays are policies × rows, in the user's sign."""

    paid: Vector
    """With the final cost in a run's last row. For a probability, 1 there if the run succeeded."""
    measures: dict[str, Vector]
    finished: Mask
    """The rows in which a run ends for all policies."""


class _Equations(NamedTuple):
    payoff: Expression
    next: dict[str, Expression]
    measures: dict[str, Expression]
    stops: list[tuple[Expression, float]]


def first_state(problem: Problem, grid: Grid) -> dict[str, float]:
    """The first entry of `start` or, with none, each variable's value that is nearest to 0."""
    if not problem.start:
        return {axis.name: float(landed(axis, np.zeros(1))[0]) for axis in grid.axes}
    given = problem.start[0]
    cell = grid.cells_of([{name: given[name] for name in grid.names}], "start")[0]
    return {
        axis.name: float(given[axis.name] if axis.continuous else axis.low[at[cell]])
        for axis, at in zip(grid.axes, grid.positions, strict=True)
    }


def first_step(problem: Problem) -> int:
    return int(problem.start[0].get(STEP, 0)) if problem.start and problem.criterion.steps else 0


@dataclass
class Replay:
    problem: Problem
    grid: Grid
    fits: Mapping[str, Fit]
    history: History
    actors: Sequence[Actor]

    def __post_init__(self) -> None:
        self._equations = lru_cache(2)(self._equations_at)
        self._model, self._start = (
            dynamics_at(self.problem, 0),
            first_state(self.problem, self.grid),
        )
        meaning, self._steps = self.problem.criterion.meaning, self.problem.criterion.steps
        self._chance = meaning if isinstance(meaning, Probability) else None

    @cached_property
    def order(self) -> Indices:
        """The rows, episode by episode. In the order of time, those of several shops alternate."""
        return np.argsort(self.history.episodes, kind="stable")

    @property
    def longest(self) -> int:
        return self._steps - first_step(self.problem) if self._steps else LONGEST_LANE

    def lanes(self) -> tuple[Indices, Indices]:
        """Where each begins in `order`, and how many rows it has."""
        at = np.arange(self.history.rows)
        begins = np.append(True, np.diff(self.history.episodes[self.order]) != 0)
        firsts = np.flatnonzero((at - np.maximum.accumulate(at * begins)) % self.longest == 0)
        return firsts, np.diff(firsts, append=at.size)

    def run(self) -> Replayed:
        shape, (firsts, lengths) = (len(self.actors), self.history.rows), self.lanes()
        measures = {name: np.zeros(shape) for name in self.problem.measures}
        found = Replayed(np.zeros(shape), measures, np.zeros(shape[1], bool))
        states = {name: np.zeros((shape[0], firsts.size)) for name in self.grid.names}
        going = np.zeros((shape[0], firsts.size), bool)
        for turn in range(lengths.max()):
            kept = lengths > turn
            firsts, lengths, going = firsts[kept], lengths[kept], going[:, kept]
            rows = self.order[firsts + turn]
            step = first_step(self.problem) + turn if self._steps else 0
            fresh = np.asarray(~going.any(axis=0)) & (turn == 0 or not self._steps)
            states = {name: self._read(name, x[:, kept], rows, fresh) for name, x in states.items()}
            began = going = going | fresh
            going = self._unless_stopped(found, states, going, rows, step)
            states = self._advance(found, states, going, rows, step)
            going = self._unless_stopped(found, states, going, rows, step + bool(self._steps))
            states = {a.name: landed(a, states[a.name]) for a in self.grid.axes}
            if step + 1 == self._steps:
                found.paid[:, rows] += np.where(going, self._final(states), 0.0)
                going = np.zeros_like(going)
            found.finished[rows] = began.any(axis=0) & ~going.any(axis=0)
        return found

    def _read(self, name: str, values: Vector, rows: Indices, fresh: Mask) -> Vector:
        values = np.where(fresh, self._start[name], values)
        if name not in self.history.states:
            return values
        held = self.history.states[name][rows]
        return np.where(~np.isnan(held) & (fresh | (name not in self.history.moved)), held, values)

    def _advance(
        self, found: Replayed, states: Columns, going: Mask, rows: Indices, step: int
    ) -> Columns:
        """Pays for the row, and gives the next states before they saturate."""
        equations, history = self._equations(step), self.history
        inside = {axis.name: landed(axis, states[axis.name]) for axis in self.grid.axes}
        # A policy knows only the model's range, but what happened beyond it is paid in full.
        env = {a.name: (states if _open(a) else inside)[a.name] for a in self.grid.axes}
        taken = [
            act(step, {name: x[at] for name, x in inside.items()})
            for at, act in enumerate(self.actors)
        ]
        env |= {n: np.stack([np.broadcast_to(x[n], rows.shape) for x in taken]) for n in taken[0]}
        env |= {name: x[rows] for name, x in history.noise.items()}
        found.paid[:, rows] += np.where(going, evaluate(equations.payoff, env), 0.0)
        for name, expression in equations.measures.items():
            found.measures[name][:, rows] = np.where(going, evaluate(expression, env), 0.0)
        ahead = {}
        for name, expression in equations.next.items():
            values = evaluate(
                expression, env | (self.fits[name].estimate if name in self.fits else {})
            )
            if name in history.unexplained:
                values = values + history.unexplained[name][rows]
            ahead[name] = np.where(going, values, inside[name])
        return ahead

    def _unless_stopped(
        self, found: Replayed, states: Columns, going: Mask, rows: Indices, step: int
    ) -> Mask:
        """Leaving a range comes first, and pays nothing."""
        stopping = stopping_ranges(self._model)
        for axis in self.grid.axes:
            if axis.name in stopping:
                going = going & ~is_beyond(axis, states[axis.name])
        for condition, payoff in self._equations(step).stops:
            inside = {axis.name: landed(axis, states[axis.name]) for axis in self.grid.axes}
            stops = going & (evaluate(condition, inside) != 0)
            found.paid[:, rows] += abs(payoff) * stops
            going = going & ~stops
        return going

    def _final(self, states: Columns) -> Vector | float:
        if self._chance:
            return abs(self._chance.undecided)
        expression, sign = final_expression(dynamics_at(self.problem, self._steps or 0))
        return (sign if self._model.reward is None else -sign) * evaluate(expression, states)

    def _equations_at(self, step: int) -> _Equations:
        model = dynamics_at(self.problem, step)
        payoff, groups = cost_expression(model), (model.state, model.action, model.noise)
        assert payoff is not None
        measures = {
            name: bound(model, str(each.of), f"measures.{name}.of", *groups)
            for name, each in self.problem.measures.items()
        }
        stops = list(stop_conditions(model, self.problem.criterion))
        return _Equations(payoff, next_expressions(model), measures, stops)


def _open(axis: Axis) -> bool:
    """Whether a value beyond the range still means something to the equations."""
    return axis.continuous and not axis.wraps
