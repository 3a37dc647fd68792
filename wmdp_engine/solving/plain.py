"""Solving a plant on plain cells: for a probability, or for total cost."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from wmdp_engine.choosing.given_edges import fixed_edges
from wmdp_engine.choosing.learn import probe_rule
from wmdp_engine.choosing.plant_sizes import dimensions, uncertain
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.search.plants.grids import Draft
from wmdp_engine.search.plants.interpolation import interpolated
from wmdp_engine.search.plants.plain_grids import Needs
from wmdp_engine.search.plants.surrogate import around_nodes
from wmdp_engine.search.witness import search
from wmdp_engine.solving.cells import solve_cells, solve_staged
from wmdp_engine.solving.refining import until_enough
from wmdp_engine.trusted.bounds.shaped_total import (
    Shape,
    ShapedEnding,
    check_shaped_total,
    shaped_view,
)
from wmdp_engine.trusted.criteria import Horizon, Total
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.errors import ProblemError, WitnessError
from wmdp_engine.trusted.models.build import build_plant
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.plain import PlainPlant, plain_view
from wmdp_engine.trusted.models.plants.plain_steps import staged_plain

# The efforts of the drafts that place the cells.
DRAFTS = (0.01, 0.06)
# Where each step has its own view, as many are kept for the check as have this many cells in all.
KEPT_CELLS = 10**6


def refined_plain(problem: Problem, tables: Tables, first: Plant) -> Solved:
    model, needs, draft = first.system.model, Needs(), None
    fixed = fixed_edges(model, tables)
    declared = 0 < dimensions(model) == len(fixed)
    # With no limit on steps, a search takes many sweeps however few the cells are.
    drafts = DRAFTS if dimensions(model) > 1 and problem.criterion.steps else DRAFTS[-1:]
    # A table, or an earlier policy, fits the final cells alone.
    whole = not problem.policy or problem.policy.rule
    drafted = problem if whole else problem.model_copy(update={"policy": None})
    for effort in () if declared else drafts:
        # On coarse cells no action may be allowed throughout, and no run sure to end.
        with suppress(ProblemError):
            plant = build_plant(
                drafted, tables, first.system, needs.recipe(problem, first, {}, effort)
            )
            draft = _on_cells(drafted, tables, plant)
            needs = Needs.of(plant, draft.claims)

    def at(effort: float, last: Solved | None) -> Solved:
        known = needs if last is None else Needs.of(_plant_of(last), last.claims)
        found = on_recipe(problem, tables, first, known.recipe(problem, first, fixed, effort))
        # Finer cells that are placed otherwise can miss a narrow way that the draft's had found.
        if draft and drafted is problem and not fixed and draft.claims.loss < found.claims.loss / 2:
            found = draft
        return replace(found, effort=effort)

    best = until_enough(problem, dimensions(model), declared, at)
    # With no draft, this is the one simulation that shows a discrete state leaving its values.
    if declared:
        Needs.of(_plant_of(best), best.claims)
    return best


def on_recipe(problem: Problem, tables: Tables, first: Plant, grids: Recipe) -> Solved:
    """With the noise of `first`, and the cells, posts and options of the recipe."""
    recipe = first.recipe.model_copy(update={"edges": grids.edges, "plant": grids.plant})
    plant = build_plant(problem, tables, first.system, recipe)
    probe_rule(problem, plant)
    found = _on_cells(problem, tables, plant)
    return replace(found, grid_share=None if uncertain(plant.system.model) else 1.0)


def _on_cells(problem: Problem, tables: Tables, plant: Plant) -> Solved:
    if isinstance(plant.criterion, Horizon):
        kept = max(1, KEPT_CELLS // plant.grid.size // plant.actions.size)
        return solve_staged(plant.recipe, staged_plain(problem, tables, plant, kept))
    view = plain_view(plant, plant.supplied)
    found = solve_cells(plant.recipe, view)
    if isinstance(plant.criterion, Total):
        with suppress(ProblemError, WitnessError):
            return min(found, _shaped(view), key=lambda solved: solved.claims.loss)
    return found


def _shaped(view: PlainPlant) -> Solved:
    """Its residuals have both signs, so a loop may seem to gain, and then it raises."""
    draft = Draft.of(view.plant)
    assert view.stops is not None
    # The search takes what a run pays where it stops to be 0, so v must be 0 where a set cuts.
    cut = around_nodes(
        view.grid, (view.stops.possibly ^ view.stops.surely).reshape(view.grid.shape), np.maximum
    )
    nodes = np.where(cut, 0.0, np.nan_to_num(draft.solution.shape + draft.solution.level))
    shape = nodes.ravel()
    proposal = search(shaped_view(view, shape))
    witness = ShapedEnding(**vars(proposal.witness), shape=Shape(shape))
    claims = Stated.of(view, witness, check_shaped_total(view, witness))
    at_centres = interpolated(view.grid.axes, nodes, [*view.grid.centres().values()])
    estimates = (each + at_centres for each in (proposal.estimate, proposal.learned_estimate))
    return Solved(
        view.plant.recipe, witness, claims, next(estimates), next(estimates), proposal.warnings
    )


def _plant_of(solved: Solved) -> Plant:
    view = solved.claims.model.one_step
    assert isinstance(view, PlainPlant)
    return view.plant
