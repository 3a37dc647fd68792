"""From a learned model to checked claims. For a plant, this also refines the grid."""

import numpy as np

from wmdp_engine.choosing.learn import learn
from wmdp_engine.choosing.learn import probe_rule as probe_rule
from wmdp_engine.choosing.learn import with_grid as with_grid
from wmdp_engine.choosing.plant_sizes import dimensions as dimensions
from wmdp_engine.choosing.recipes import fixed_edges as fixed_edges
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.search.horizon import search_horizon
from wmdp_engine.search.plants.grids import Draft as Draft
from wmdp_engine.search.plants.witness import search_plant as search_plant
from wmdp_engine.search.witness import search
from wmdp_engine.solving.plants import on_last_grid, refined
from wmdp_engine.trusted.bounds.kinds import check_any
from wmdp_engine.trusted.bounds.plant_check import check_plant as check_plant
from wmdp_engine.trusted.criteria import Horizon
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed
from wmdp_engine.trusted.models.build import build_plant as build_plant
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.models.whole import staged_abstraction

# Where each step has its own model, as many are kept from the search for the check as fit in this.
KEPT_OUTCOMES = 5 * 10**7


def solve(problem: Problem, tables: Tables, recipe: Recipe, model: Abstraction | Plant) -> Solved:
    if isinstance(model, Plant):
        return refined(problem, tables, model)
    if isinstance(model.criterion, Horizon):
        kept = max(
            1, KEPT_OUTCOMES // int(model.allowed_somewhere.size * model.backups.row_work + 1)
        )
        return solve_staged(recipe, staged_abstraction(problem, tables, recipe, model, kept))
    witness, estimate, learned_estimate, warnings = search(model)
    claims = Stated.of(model, witness, check_any(model, witness))
    return Solved(recipe, witness, claims, estimate, learned_estimate, warnings)


def solve_staged(recipe: Recipe, model: Staged[Bracketed]) -> Solved:
    witness, estimate, learned_estimate = search_horizon(model)
    found = check_any(model, witness)
    if estimate is None or learned_estimate is None:
        estimate = (found.lower + found.upper) / 2
        learned_estimate = np.mean(found.learned, axis=0) if found.learned else estimate
    return Solved(recipe, witness, Stated.of(model, witness, found), estimate, learned_estimate, [])


def solve_again(problem: Problem, tables: Tables, last: Solved) -> Stated:
    """For other data. A plant keeps its grid, and starts from its solution."""
    recipe, model = learn(problem, tables)
    if isinstance(model, Plant) and last.draft:
        return on_last_grid(problem, tables, model, last).claims
    return solve(problem, tables, recipe, model).claims
