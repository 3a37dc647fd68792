"""From a problem, its parsed data and a recipe to an abstraction. Nothing is chosen here."""

from dataclasses import replace

import numpy as np

from wmdp_engine.trusted.documents.models import Dynamics, Finite
from wmdp_engine.trusted.documents.recipe import Budget, Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import DATA, Samples, Tables
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.dynamics.build import build_dynamics
from wmdp_engine.trusted.models.finite.build import build_finite
from wmdp_engine.trusted.models.logs.build import build_transitions
from wmdp_engine.trusted.models.supplied import supplied_policy


def build(problem: Problem, tables: Tables, recipe: Recipe) -> Abstraction:
    model, criterion, budget = problem.model, problem.criterion, Budget(recipe, problem.alpha)
    if isinstance(model, Finite):
        built = build_finite(model, criterion, tables)
    elif isinstance(model, Dynamics):
        built = build_dynamics(model, criterion, tables.get(DATA, Samples({})), recipe, budget)
    else:
        built = build_transitions(model, criterion, tables[DATA], recipe, budget)
    if problem.start:
        built = replace(built, start=np.unique(built.grid.cells_of(problem.start, "start")))
    if problem.policy:
        mask, table = supplied_policy(problem, tables, built)
        built = replace(built, supplied=mask, supplied_table=table)
    return built
