"""A model for each step of a horizon. Time does not multiply the grid.

All steps share one model unless an expression reads `step`. Then each is built when it is asked
for, from the same recipe and data, so that all rest on the same event and spend α once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np

from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.criteria import Horizon
from wmdp_engine.trusted.documents.models import Dynamics, Finite
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import parse
from wmdp_engine.trusted.models.abstraction import Bracketed, Frame, Stops
from wmdp_engine.trusted.models.build import fits_in, started
from wmdp_engine.trusted.models.by_step import tables_by_step
from wmdp_engine.trusted.models.final import Final, final_of
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.stops import stops_of
from wmdp_engine.trusted.space.grid import with_steps

Step = TypeVar("Step", Bracketed, Plant)


@dataclass(frozen=True, kw_only=True)
class Staged(Frame, Generic[Step]):
    """Its own grid has `step` for a first axis. The grid of each step has none."""

    criterion: Horizon
    problem: Problem
    first: Step
    at: Callable[[int], Step]
    """For steps 0 to N − 1. Ask `supplied` for the user's policy."""
    supplied: Callable[[int], Any] | None
    """Each step's `Supplied` or, for a plant, `Deployed`."""
    final: Final
    final_stops: Stops | None

    @property
    def one_step(self) -> Step:
        return self.first

    @property
    def end(self) -> Problem:
        return self.problem.at(self.criterion.steps)

    def exported(self, policies: Sequence[Policy]) -> Policy:
        """Each step's policy, as one table."""
        numbers: dict[tuple[Any, ...], int] = {}
        tables = []
        for policy in policies:
            own = [numbers.setdefault(tuple(a.items()), len(numbers)) for a in policy.actions]
            tables.append(np.array(own)[policy.table])
        axes = [axis.exported() for axis in self.grid.axes]
        return Policy(axes, [dict(action) for action in numbers], np.concatenate(tables))


def staged(
    problem: Problem,
    tables: Tables,
    recipe: Recipe,
    first: Step,
    build: Callable[[Problem, Tables, int], Step],
    supply: Callable[[Problem, Tables, Step, int], Any] | None = None,
    kept: int = 1,
) -> Staged[Step]:
    """`build` gives a step's model, and `first` is what it gives for step 0.

    `supply` lays the user's policy over a step's model. Without it, `build` must do that.
    `kept` is how many steps' models may stay in memory.
    """
    criterion, by_step = problem.criterion.meaning, tables_by_step(problem, tables)
    assert isinstance(criterion, Horizon)
    _require_steady_fits(problem, first)
    rule = (problem.policy and problem.policy.rule) or {}
    policy_varies = bool(by_step) or reads_step(*rule.values())
    varies = model_varies(problem) or (policy_varies and not supply)
    built_from = problem.model_copy(update={"policy": None}) if supply else problem

    def tables_at(step: int) -> Tables:
        return by_step(step) if by_step else tables

    @lru_cache(kept)
    def at(step: int) -> Step:
        if not (step and varies):
            return first
        try:
            return build(built_from.at(step), tables_at(step), step)
        except ProblemError as error:
            raise type(error)(f"at {STEP} {step}: {error.detail}") from None

    def supplied(step: int) -> Any:
        if not supply or (first.supplied and not (varies or policy_varies)):
            return at(step).supplied
        return supply(problem.at(step), tables_at(step), at(step), step)

    end = problem.at(criterion.steps)
    last = replace(first, stops=_final_stops(end, first))
    whole = Staged(
        criterion=criterion,
        grid=with_steps(first.grid, criterion.steps),
        actions=first.actions,
        maximise=first.maximise,
        start=np.arange(first.grid.size),
        problem=problem,
        first=first,
        at=at,
        supplied=supplied if problem.policy else None,
        final=final_of(end, last, recipe.resolution),
        final_stops=last.stops,
    )
    return started(problem, whole)


def reads_step(*texts: object) -> bool:
    """Of a problem's fields, of which only the expressions count."""
    return any(STEP in parse(text, STEP).names for text in texts if isinstance(text, str))


def model_varies(problem: Problem) -> bool:
    model = problem.model
    if isinstance(model, Finite) or not problem.criterion.steps:
        return False
    moves = model.next.values() if isinstance(model, Dynamics) else ()
    return reads_step(model.cost, model.reward, model.allowed, *moves, *_sets(problem))


def _sets(problem: Problem) -> list[object]:
    return [problem.model.terminal, problem.criterion.reach, problem.criterion.avoid]


def _final_stops(end: Problem, first: Frame) -> Stops | None:
    if isinstance(end.model, Finite) or not reads_step(*_sets(end)):
        return first.stops
    return stops_of(end.model, end.criterion, first.grid)


def _require_steady_fits(problem: Problem, first: Frame) -> None:
    """A log's rows have no step, so they could only be read as if all were at step 0."""
    moves = problem.model.next if isinstance(problem.model, Dynamics) else {}
    for name in fits_in(first):
        if reads_step(moves.get(name)):
            raise ProblemError(
                f"model.next.{name} is learned from a log, so it cannot read `{STEP}`; give the "
                "plant a clock as a state variable, with a column in the log"
            )
