"""A policy as it would be run: a rule at the state itself, and a table in the state's cell."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from wmdp_engine.trusted.arrays import Columns
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import EARLIER_POLICY, POLICY_TABLE
from wmdp_engine.trusted.expressions import Expression, evaluate
from wmdp_engine.trusted.models.by_step import dynamics_at, earlier_policy, tables_by_step
from wmdp_engine.trusted.models.plants.supplied import deployed
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.models.ranges import has_ranges, own_grid
from wmdp_engine.trusted.models.supplied import rule_expressions
from wmdp_engine.trusted.space.grid import Grid

Actor = Callable[[int, Columns], Columns]
"""(step, states within their ranges) → actions. Names are held as their positions."""


def actor_of(case: Case, grid: Grid) -> Actor:
    """For the case's supplied policy, which has been checked on this grid."""
    problem = case.problem
    assert problem.policy is not None
    if problem.policy.rule is not None:
        return _by_rule(problem, problem.policy.rule)
    if EARLIER_POLICY in case.tables:
        return _by_policy(dynamics_at(problem, 0), earlier_policy(case.tables), grid)
    by_step = tables_by_step(problem, case.tables)
    if has_ranges(case.tables[POLICY_TABLE], grid):
        grid = own_grid(case.tables[POLICY_TABLE], grid)

    @lru_cache(1)
    def table(step: int) -> Columns:
        tables = by_step(step) if by_step else case.tables
        return deployed(problem.at(step), tables, dynamics_at(problem, step), grid).exported

    return lambda step, states: {n: x[grid.locate(states)] for n, x in table(step).items()}


def _by_rule(problem: Problem, rule: dict[str, str]) -> Actor:
    @lru_cache(1)
    def expressions(step: int) -> dict[str, Expression]:
        model = dynamics_at(problem, step)
        return dict(zip((a.name for a in model.action), rule_expressions(model, rule), strict=True))

    return lambda step, states: {n: evaluate(x, states) for n, x in expressions(step).items()}


def _by_policy(model: Dynamics, policy: Policy, grid: Grid) -> Actor:
    """On the policy's own cells, which may not be the grid's."""
    timed = STEP not in grid.names and policy.axes[0]["name"] == STEP

    def act(step: int, states: Columns) -> Columns:
        labels = [
            states[axis.name].tolist()
            if axis.continuous
            else [*map(axis.label, axis.locate(states[axis.name]))]
            for axis in grid.axes
        ]
        taken = [
            policy.act(dict(zip(grid.names, state, strict=True)) | ({STEP: step} if timed else {}))
            for state in zip(*labels, strict=True)
        ]
        return {
            a.name: np.array(
                [a.names.index(x[a.name]) if a.names else x[a.name] for x in taken], float
            )
            for a in model.action
        }

    return act
