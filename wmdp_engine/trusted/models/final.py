"""What a run pays once its last decision has been taken."""

import math
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.models import Finite
from wmdp_engine.trusted.documents.recipe import Resolution
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, Interval
from wmdp_engine.trusted.expressions.open_ends import enclose_open
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.finite.kernel import positions
from wmdp_engine.trusted.models.lipschitz import constants_of, in_metric
from wmdp_engine.trusted.models.pairs import Model, bound
from wmdp_engine.trusted.rounding import LARGEST_COST
from wmdp_engine.trusted.space.grid import Grid


class Final(NamedTuple):
    costs: Interval
    """Over each cell, for a run that has not stopped."""
    constant: float
    """Its Lipschitz constant. In a finite model that is measured instead, so this is ∞."""


def final_expression(model: Model) -> tuple[Expression, int]:
    """In the user's sign, and the sign that makes it a cost."""
    field = "final_cost" if model.final_reward is None else "final_reward"
    expression = bound(model, getattr(model, field) or "0", f"model.{field}", model.state)
    return expression, 1 if model.final_reward is None else -1


def final_of(problem: Problem, last: Frame, resolution: Resolution) -> Final:
    """`last` has the cells and the stops of step N."""
    model, criterion, grid = problem.model, problem.criterion.meaning, last.grid
    if isinstance(criterion, Probability):
        return Final(Interval.point(np.full(grid.size, criterion.undecided)), math.inf)
    if isinstance(model, Finite):
        return Final(_listed(model, grid), math.inf)
    expression, sign = final_expression(model)
    whole = enclose_open(expression, grid.spans()).closure
    low, high = (sign * np.broadcast_to(end, grid.shape).ravel() for end in whole[::sign])
    ended = last.stops.surely if last.stops else np.False_
    if (unbounded := ~(np.maximum(-low, high) < LARGEST_COST) & ~ended).any():
        raise ProblemError(
            f"{expression.place} is undefined or has no bound at "
            f"{grid.describe(int(unbounded.argmax()))}; limit it with min(), max() or clip()"
        )
    names = [state.name for state in model.state]
    constant = in_metric(constants_of(expression, model.state, names, resolution), model.state)
    return Final(Interval(np.where(ended, 0.0, low), np.where(ended, 0.0, high)), constant)


def _listed(model: Finite, grid: Grid) -> Interval:
    field, sign = ("final_cost", 1) if model.final_reward is None else ("final_reward", -1)
    given, costs = getattr(model, field), np.zeros(grid.size)
    if isinstance(given, dict):
        at = positions(list(given), grid.axes[0].labels or (), f"model.{field}", "state")
        costs[at] = list(given.values())
    elif given is not None:
        if len(given) != grid.size:
            raise ProblemError(
                f"model.{field} has {len(given):,} numbers for {grid.size:,} states; give one for "
                'each, or name the states, as in {"broken": 5}'
            )
        costs[:] = given
    return Interval.point(sign * costs + 0.0)
