"""Choosing a recipe and building its abstraction, within the limits."""

import numpy as np

from wmdp_engine.choosing.limits import WorkBudget
from wmdp_engine.choosing.recipes import choose
from wmdp_engine.refusals import worded
from wmdp_engine.trusted.documents.models import Finite
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.expressions import evaluate
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.build import build
from wmdp_engine.trusted.models.pairs import pair_env
from wmdp_engine.trusted.models.supplied import require_listed, rule_expressions
from wmdp_engine.trusted.space.grid import Grid

PROBES = 16


@worded()
def learn(problem: Problem, tables: Tables) -> tuple[Recipe, Abstraction]:
    recipe = choose(problem, tables)
    model = build(problem, tables, recipe, WorkBudget())
    _probe_rule(problem, model)
    return recipe, model


def _probe_rule(problem: Problem, model: Abstraction) -> None:
    """A supplied rule is assumed to give listed actions: try it at points of each cell."""
    rule, grid = problem.policy and problem.policy.rule, model.grid
    if not rule or isinstance(problem.model, Finite) or not grid.continuous:
        return
    points = {}
    for turn, (name, (low, high)) in enumerate(pair_env(grid, Grid(()), "owned_high").items(), 1):
        points[name] = low + (high - low) * (np.arange(1, PROBES + 1) * np.sqrt(turn + 0.3) % 1)
    for axis, each in zip(model.actions.axes, rule_expressions(problem.model, rule), strict=True):
        require_listed(
            each, np.broadcast_to(evaluate(each, points), (grid.size, PROBES)), axis, grid
        )
