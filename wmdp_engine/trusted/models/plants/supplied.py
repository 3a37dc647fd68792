"""A user's own policy on a plant, as the box of actions that it may take in each cell."""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import ActionVariable
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import POLICY_TABLE, Samples, Tables
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, Interval, enclose, evaluate
from wmdp_engine.trusted.models.by_step import earlier_policy, first_tables
from wmdp_engine.trusted.models.finite.kernel import positions
from wmdp_engine.trusted.models.pairs import pair_env
from wmdp_engine.trusted.models.ranges import has_ranges
from wmdp_engine.trusted.models.stops import going_on, stops_of
from wmdp_engine.trusted.models.supplied import (
    laid_over,
    ranges_over,
    require_listed,
    rule_expressions,
    table_by_cell,
)
from wmdp_engine.trusted.space.grid import Axis, Grid


class Deployed(NamedTuple):
    """For each action variable, a value for each cell."""

    boxes: dict[str, Interval]
    """All that the policy may do there, the exported action included."""
    exported: dict[str, Vector]


def deployed(problem: Problem, tables: Tables, model: Dynamics, grid: Grid) -> Deployed:
    """Where a run surely stops, it takes each action's least value, whatever it says.

    Only a table of ranges keeps its own there, so that an export comes back unchanged.
    """
    ended = ~going_on(stops_of(model, problem.criterion, grid), grid)
    assert problem.policy is not None
    tables = first_tables(problem, tables)
    if problem.policy.rule is not None:
        rules = rule_expressions(model, problem.policy.rule)
        found = [
            _from_rule(rule, action, grid, ended)
            for rule, action in zip(rules, model.action, strict=True)
        ]
    elif POLICY_TABLE in tables and has_ranges(samples := tables[POLICY_TABLE], grid):
        found = []
        for action in model.action:
            values = _column(samples, action)
            ends, centre, ended = ranges_over(samples, grid, values, ended, lambda x: np.c_[-x, x])
            found.append((-ends[:, 0], ends[:, 1], centre))
    elif POLICY_TABLE in tables:
        found = [_from_table(tables[POLICY_TABLE], action, grid, ended) for action in model.action]
    else:
        policy = earlier_policy(tables)
        if sorted(policy.actions[0]) != sorted(action.name for action in model.action):
            raise ProblemError(
                f"policy.certificate: its action variables are {list(policy.actions[0])}; name a "
                "certificate of the same plant"
            )
        found = []
        for action in model.action:
            used, table = np.unique(policy.table, return_inverse=True)
            values = _held(action, [policy.actions[each][action.name] for each in used])[table]
            ends, centre = laid_over(policy, grid, np.stack([-values, values], axis=-1))
            found.append((-ends[:, 0], ends[:, 1], values[centre]))
    boxes, exported = {}, {}
    for action, taken in zip(model.action, found, strict=True):
        low, high, centre = (np.where(ended, action.span[0], each) for each in taken)
        if (outside := ~((action.span[0] <= low) & (high <= action.span[1]))).any():
            where, (least, most) = grid.describe(int(outside.argmax())), action.span
            raise ProblemError(
                f"policy: '{action.name}' can leave its range at {where}; limit it as the actuator "
                f"does, with clip(…, {least:g}, {most:g})"
            )
        boxes[action.name], exported[action.name] = Interval(low[:, None], high[:, None]), centre
    return Deployed(boxes, exported)


def _from_rule(
    rule: Expression, action: ActionVariable, grid: Grid, ended: Mask
) -> tuple[Vector, Vector, Vector]:
    whole = enclose(rule, pair_env(grid, Grid(()), "owned_high"))
    low, high = (np.where(ended[:, None], action.span[0], end)[:, 0] for end in whole)
    centre = np.where(ended, action.span[0], evaluate(rule, grid.centres()))
    if action.ranged:
        if (undefined := np.isnan(centre + low + high)).any():
            raise ProblemError(
                f"{rule.place} is undefined at {grid.describe(int(undefined.argmax()))}"
            )
        return low, high, np.clip(centre, low, high)
    axis = Axis.of_variable(action)
    for values in (centre, low, high):
        require_listed(rule, values, axis, grid)
    low, high, centre = (axis.low[axis.locate(values)] for values in (low, high, centre))
    return np.minimum(low, centre), np.maximum(high, centre), centre


def _from_table(
    samples: Samples, action: ActionVariable, grid: Grid, ended: Mask
) -> tuple[Vector, Vector, Vector]:
    table = table_by_cell(grid, grid.locate(samples.columns), _column(samples, action), ended)
    return table, table, table


def _column(samples: Samples, action: ActionVariable) -> Vector:
    values = samples.columns[action.name]
    if action.ranged:
        return values
    axis = Axis.of_variable(action)
    return np.asarray(axis.low[axis.locate(values)])


def _held(action: ActionVariable, labels: list[int | float | str]) -> Vector:
    if action.ranged:
        if any(isinstance(label, str) for label in labels):
            raise ProblemError(
                f"policy.certificate: '{action.name}' takes names there; keep its kind"
            )
        return np.array(labels, dtype=float)
    axis = Axis.of_variable(action)
    return np.asarray(
        axis.low[positions(labels, axis.labels or (), "policy.certificate", action.name)]
    )
