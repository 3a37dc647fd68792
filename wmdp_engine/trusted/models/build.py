"""From a problem, its parsed data and a recipe to an abstraction. Nothing is chosen here."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.certificate import FORMAT
from wmdp_engine.trusted.documents.models import Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.recipe import Budget, Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import DATA, Samples, Tables
from wmdp_engine.trusted.models.abstraction import Abstraction, Frame
from wmdp_engine.trusted.models.context import Context, Limits
from wmdp_engine.trusted.models.dynamics.build import DynamicsAbstraction, build_dynamics
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.finite.build import build_finite
from wmdp_engine.trusted.models.logs.build import build_transitions
from wmdp_engine.trusted.models.plants.build import Plant, System
from wmdp_engine.trusted.models.plants.plain import PlainPlant
from wmdp_engine.trusted.models.plants.supplied import deployed
from wmdp_engine.trusted.models.supplied import supplied_policy

Built = TypeVar("Built", bound=Frame)


def build(
    problem: Problem,
    tables: Tables,
    recipe: Recipe,
    limits: Limits | None = None,
    format: int = FORMAT,
) -> Abstraction | Plant:
    """One step of the problem, which has been through `Problem.at`."""
    context = context_of(problem, recipe, limits, format)
    built: Abstraction
    match problem.model:
        case Finite() as finite:
            built = build_finite(finite, tables, context)
        case Dynamics() as dynamics if recipe.plant:
            system = System.of(dynamics, tables.get(DATA, Samples({})), context)
            return build_plant(problem, tables, system, recipe)
        case Dynamics() as dynamics:
            built = build_dynamics(dynamics, tables.get(DATA, Samples({})), context)
        case Transitions() as log:
            built = build_transitions(log, tables[DATA], context)
    built = started(problem, built)
    return (
        replace(built, supplied=supplied_policy(problem, tables, built))
        if problem.policy
        else built
    )


def context_of(
    problem: Problem, recipe: Recipe, limits: Limits | None = None, format: int = FORMAT
) -> Context:
    budget = Budget(recipe, problem.alpha)
    return Context(problem.criterion, recipe, budget, limits or Limits(), format >= 2)


def build_plant(problem: Problem, tables: Tables, system: System, recipe: Recipe) -> Plant:
    plant = Plant.of(system, recipe)
    supplied = deployed(problem, tables, system.model, plant.grid) if problem.policy else None
    return replace(started(problem, plant), supplied=supplied)


def fits_in(model: Frame) -> Mapping[str, Fit]:
    """The regressions behind a model, if it has any."""
    model = model.one_step
    model = model.plant if isinstance(model, PlainPlant) else model
    if isinstance(model, Plant):
        return model.system.fits
    return model.equations.fits if isinstance(model, DynamicsAbstraction) else {}


def started(problem: Problem, model: Built) -> Built:
    """With the problem's start states. A single step of a horizon takes no notice of `step`."""
    if not (states := problem.start):
        return model
    if problem.criterion.steps and STEP not in model.grid.names:
        states = [{name: x for name, x in state.items() if name != STEP} for state in states]
    cells, places = np.unique(model.grid.cells_of(states, "start"), return_inverse=True)
    if problem.start_weights is None:
        return replace(model, start=cells)
    weights = np.array([math.fsum(each) for each in _grouped(problem.start_weights, places)])
    return replace(model, start=cells[weights > 0], start_weights=weights[weights > 0])


def _grouped(values: list[float], groups: Indices) -> list[Vector]:
    order = np.argsort(groups)
    return np.split(np.array(values)[order], np.flatnonzero(np.diff(groups[order])) + 1)
