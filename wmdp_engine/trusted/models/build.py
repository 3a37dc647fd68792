"""From a problem, its parsed data and a recipe to an abstraction. Nothing is chosen here."""

from dataclasses import replace

import numpy as np

from wmdp_engine.trusted.documents.certificate import FORMAT
from wmdp_engine.trusted.documents.models import Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.recipe import Budget, Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import DATA, Samples, Tables
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.context import Context, Limits
from wmdp_engine.trusted.models.dynamics.build import build_dynamics
from wmdp_engine.trusted.models.finite.build import build_finite
from wmdp_engine.trusted.models.logs.build import build_transitions
from wmdp_engine.trusted.models.supplied import supplied_policy


def build(
    problem: Problem,
    tables: Tables,
    recipe: Recipe,
    limits: Limits | None = None,
    format: int = FORMAT,
) -> Abstraction:
    budget = Budget(recipe, problem.alpha)
    context = Context(problem.criterion.meaning, recipe, budget, limits or Limits(), format >= 2)
    built: Abstraction
    match problem.model:
        case Finite() as finite:
            built = build_finite(finite, tables, context)
        case Dynamics() as dynamics:
            built = build_dynamics(dynamics, tables.get(DATA, Samples({})), context)
        case Transitions() as log:
            built = build_transitions(log, tables[DATA], context)
    if problem.start:
        built = replace(built, start=np.unique(built.grid.cells_of(problem.start, "start")))
    if problem.policy:
        built = replace(built, supplied=supplied_policy(problem, tables, built))
    return built
