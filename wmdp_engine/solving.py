"""From a learned model to checked claims. For a plant, this also refines the grid."""

import numpy as np

from wmdp_engine.choosing.learn import learn, probe_rule, with_grid
from wmdp_engine.choosing.plant_sizes import dimensions
from wmdp_engine.choosing.recipes import fixed_edges
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.search.horizon import search_horizon
from wmdp_engine.search.plants.grids import Draft
from wmdp_engine.search.plants.witness import search_plant
from wmdp_engine.search.witness import search
from wmdp_engine.trusted.bounds.kinds import check_any
from wmdp_engine.trusted.bounds.plant_check import check_plant
from wmdp_engine.trusted.criteria import Horizon
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed
from wmdp_engine.trusted.models.build import build_plant
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.models.whole import staged_abstraction

DRAFT_EFFORT = 0.12
# The efforts that are tried in turn while a target is not met, by the number of continuous states.
EFFORTS = {0: (1, 4, 16), 1: (1, 4, 16), 2: (1, 3.5), 3: (1, 3.5), 4: (1, 3.5)}
# A finer grid that leaves more than this share of the bound no longer matters.
WORTH_REFINING = 0.85
# Where each step has its own model, as many are kept from the search for the check as fit in this.
KEPT_OUTCOMES = 5 * 10**7


def solve(problem: Problem, tables: Tables, recipe: Recipe, model: Abstraction | Plant) -> Solved:
    if isinstance(model, Plant):
        return _refined(problem, tables, model)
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
    if not (isinstance(model, Plant) and last.draft and last.recipe.plant):
        return solve(problem, tables, recipe, model).claims
    recipe = with_grid(recipe, last.recipe.edges, last.recipe.plant.posts)
    return _on_grid(
        Draft.of(build_plant(problem, tables, model.system, recipe), last.draft), last.effort
    ).claims


def _refined(problem: Problem, tables: Tables, first: Plant) -> Solved:
    draft, system, learned = (
        Draft.of(first),
        first.system,
        problem.model_copy(update={"policy": None}),
    )
    declared = 0 < dimensions(system.model) == len(fixed_edges(system.model, tables))
    if dimensions(system.model) > 1 and not declared:
        recipe = draft.next_recipe(problem, tables, DRAFT_EFFORT)
        draft = Draft.of(build_plant(learned, tables, system, recipe), draft)
    best, ending = None, "the work budget ended"
    for effort in EFFORTS[dimensions(system.model)]:
        plant = build_plant(problem, tables, system, draft.next_recipe(problem, tables, effort))
        probe_rule(problem, plant)
        draft = Draft.of(plant, draft)
        found, last = _on_grid(draft, effort), best
        best = found if last is None or found.claims.loss < last.claims.loss else last
        target = best.claims.target(problem, "certified")
        if declared:
            ending = "the cells are the problem's own"
        elif target is None:
            ending = "the default work budget ended; a target refines further"
        elif target != "undecided":
            ending = f"the target is {target}"
        elif last and found.claims.loss > WORTH_REFINING * last.claims.loss:
            ending = "the grid no longer matters"
        else:
            continue
        break
    assert best is not None
    best.refinement = ending
    return best


def _on_grid(draft: Draft, effort: float) -> Solved:
    plant = draft.plant
    witness, estimate, learned_estimate, warnings, no_slopes, share = search_plant(draft, effort)
    claims = Stated.of(plant, witness, check_plant(plant, witness))
    return Solved(
        plant.recipe,
        witness,
        claims,
        estimate,
        learned_estimate,
        warnings,
        draft,
        effort,
        no_slopes,
        share,
    )
