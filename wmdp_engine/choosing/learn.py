"""Choosing a recipe and building its abstraction, within the limits."""

from dataclasses import replace

import numpy as np

from wmdp_engine.choosing.given_edges import Edges
from wmdp_engine.choosing.limits import WorkBudget, require_steps_fit
from wmdp_engine.choosing.plant_sizes import Budget, actions_only_pay, dimensions
from wmdp_engine.choosing.recipes import choose, choose_plant
from wmdp_engine.refusals import worded
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.models import Dynamics, Finite
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import DATA, Samples, Tables
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import evaluate
from wmdp_engine.trusted.models.abstraction import Abstraction, Frame
from wmdp_engine.trusted.models.build import build, build_plant, context_of
from wmdp_engine.trusted.models.dynamics.build import needs_posts
from wmdp_engine.trusted.models.pairs import pair_env
from wmdp_engine.trusted.models.plants.build import Plant, System
from wmdp_engine.trusted.models.supplied import require_listed, rule_expressions
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.space.grid import Grid

PROBES = 16


@worded()
def learn(problem: Problem, tables: Tables) -> tuple[Recipe, Abstraction | Plant]:
    """A plant comes on its first, coarse grid, and without a supplied policy."""
    model = problem.model
    if isinstance(model, Dynamics) and (dimensions(model) or needs_posts(model)):
        try:
            plant = _plant(problem, model, tables)
            posts = sum(axis.continuous for axis in plant.post_axes)
            # With nothing carried, a further post is affordable, and buys the slopes of a range.
            spare = 2 if plant.system.layout.ranged and actions_only_pay(plant) else 1
            if needs_posts(model) or posts <= dimensions(model) + spare:
                return plant.recipe, plant
        # Posts range over more than the plant can reach, where its equations may be undefined.
        except ProblemError:
            if needs_posts(model):
                raise
    return enumerated(problem, tables)


@worded()
def enumerated(problem: Problem, tables: Tables) -> tuple[Recipe, Abstraction]:
    """With the outcomes of every cell, action and bin of noise."""
    recipe = choose(problem, tables)
    model = build(problem, tables, recipe, WorkBudget())
    assert isinstance(model, Abstraction)
    require_steps_fit(problem.criterion.steps or 1, model.grid.size)
    probe_rule(problem, model)
    return recipe, model


def _plant(problem: Problem, model: Dynamics, tables: Tables) -> Plant:
    recipe = choose_plant(problem, model, tables)
    system = System.of(model, tables.get(DATA, Samples({})), context_of(problem, recipe))
    plant = build_plant(problem.model_copy(update={"policy": None}), tables, system, recipe)
    posts = {
        str(number): np.linspace(axis.low[0], axis.high[-1], count + 1).tolist()
        for number, count in Budget(plant, {})
        .post_cells({a.name: a.size for a in plant.grid.axes if a.continuous}, 0.1)
        .items()
        for axis in [plant.post_axes[number]]
    }
    plant = replace(plant, recipe=with_grid(recipe, recipe.edges, posts))
    # Its result is not needed: this encloses each stage, and raises while `learn` can fall back.
    if isinstance(plant.criterion, Probability):
        plant.ahead(np.zeros(plant.grid.size))
    else:
        plant.majorant(np.zeros([axis.nodes.size for axis in plant.grid.axes]), Side.UPPER)
    return plant


def with_grid(recipe: Recipe, edges: Edges, posts: Edges, formulas: bool = False) -> Recipe:
    assert recipe.plant is not None
    plant = recipe.plant.model_copy(update={"posts": posts, "formulas": formulas})
    return recipe.model_copy(update={"edges": edges, "plant": plant})


def probe_rule(problem: Problem, model: Frame) -> None:
    """A supplied rule is assumed to give listed actions: try it at points of each cell."""
    rule, grid = problem.policy and problem.policy.rule, model.grid
    if not rule or isinstance(problem.model, Finite) or not grid.continuous:
        return
    points = {}
    for turn, (name, (low, high)) in enumerate(pair_env(grid, Grid(()), "owned_high").items(), 1):
        points[name] = low + (high - low) * (np.arange(1, PROBES + 1) * np.sqrt(turn + 0.3) % 1)
    rules = dict(
        zip(
            (a.name for a in problem.model.action),
            rule_expressions(problem.model, rule),
            strict=True,
        )
    )
    for axis in model.actions.axes:
        each = rules[axis.name]
        require_listed(
            each, np.broadcast_to(evaluate(each, points), (grid.size, PROBES)), axis, grid
        )
