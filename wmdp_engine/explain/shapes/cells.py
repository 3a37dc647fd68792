"""The cells of a policy's table in which it has no action to take, or no choice."""

from typing import Any, NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.models import Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.parts import StateVariable
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Samples
from wmdp_engine.trusted.expressions import Interval, enclose
from wmdp_engine.trusted.models.context import Limits
from wmdp_engine.trusted.models.finite.kernel import names_of
from wmdp_engine.trusted.models.pairs import action_grid, allowed_expression
from wmdp_engine.trusted.models.stops import going_on, stops_of
from wmdp_engine.trusted.space.grid import Axis, Grid

MOST_PAIRS = 4 * 10**6


class Choices(NamedTuple):
    """What `allowed` leaves, in arrays that broadcast to the table's shape."""

    forced: Mask
    largest: dict[str, Vector]
    """For each action variable, its largest value that is allowed."""


def ended_cells(problem: Problem, policy: Policy) -> Mask:
    """The policy's cells in which a run is surely over, so that no action is taken."""
    model, goal = problem.model, problem.criterion
    if isinstance(model, Finite):
        # With its states and actions listed, a model's names need none of its data.
        listed = model.model_copy(update={"states": policy.axes[-1]["values"], "actions": [0]})
        ended = names_of(listed, Samples({}), Limits(), goal).terminal
        return np.tile(ended, policy.table.size // ended.size)
    if model.terminal is None and goal.reach is None and goal.avoid is None:
        return np.zeros(policy.table.size, bool)
    grid = _grid(policy)
    return ~going_on(stops_of(_with_step(model, goal.steps), goal, grid), grid)


def choices_in(problem: Problem, policy: Policy) -> Choices | None:
    """None without `allowed`, or where its pairs are too many to be worth a few words."""
    model = problem.model
    if isinstance(model, Finite) or not model.allowed or any(a.ranged for a in model.action):
        return None
    grid, actions = _grid(policy), action_grid(model)
    allowed = allowed_expression(_with_step(model, problem.criterion.steps))
    read = Grid((*(axis for axis in grid.axes if axis.name in allowed.names), *actions.axes))
    if read.size > MOST_PAIRS:
        return None
    values = actions.centres()
    truth = enclose(allowed, grid.floats(1) | {n: Interval.point(x) for n, x in values.items()})
    sure = ((truth.lo > 0) | (truth.hi < 0)) & np.ones(actions.size, bool)
    largest = {name: np.where(sure, x, -np.inf).max(axis=-1) for name, x in values.items()}
    return Choices(sure.sum(axis=-1) == 1, largest)


def _with_step(model: Dynamics | Transitions, steps: int | None) -> Dynamics | Transitions:
    """With `step` as a state, one evaluation serves a whole horizon."""
    if not steps:
        return model
    clock = StateVariable(name=STEP, min=0, max=steps, integer=True)
    return model.model_copy(update={"state": [clock, *model.state]})


def _grid(policy: Policy) -> Grid:
    return Grid(tuple(map(_axis, policy.axes)))


def _axis(axis: dict[str, Any]) -> Axis:
    if "edges" in axis:
        edges = np.array(axis["edges"], float)
        return Axis(axis["name"], edges[:-1], edges[1:], None)
    if isinstance(axis["values"][0], str):
        return Axis.of_names(axis["name"], axis["values"])
    values = np.array(axis["values"], float)
    return Axis(axis["name"], values, values, axis["values"])
