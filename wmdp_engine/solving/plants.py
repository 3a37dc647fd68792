"""Solving a plant by its shaped bracket: from a draft to the grids that the draft suggests."""

from wmdp_engine.choosing.given_edges import fixed_edges
from wmdp_engine.choosing.learn import probe_rule, with_grid
from wmdp_engine.choosing.plant_sizes import actions_only_pay, dimensions
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.search.plants.grids import Draft
from wmdp_engine.search.plants.horizon import search_plant_horizon
from wmdp_engine.search.plants.staged_draft import StagedDraft
from wmdp_engine.search.plants.witness import search_plant
from wmdp_engine.solving.refining import until_enough
from wmdp_engine.trusted.bounds.kinds import check_any
from wmdp_engine.trusted.criteria import Horizon
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.models.build import build_plant
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.whole import staged_plant

DRAFT_EFFORT = 0.12
# Where each step has its own plant, as many are kept for the check as have this many cells in all.
KEPT_CELLS = 20_000


def refined(problem: Problem, tables: Tables, first: Plant) -> Solved:
    system, learned = first.system, problem.model_copy(update={"policy": None})
    draft = drafted(learned, tables, first)
    declared = 0 < dimensions(system.model) == len(fixed_edges(system.model, tables))
    # The first grid is too coarse to show where the finest cells, or posts, belong.
    if (dimensions(system.model) > 1 and not declared) or actions_only_pay(first):
        recipe = draft.next_recipe(problem, tables, DRAFT_EFFORT)
        draft = drafted(learned, tables, build_plant(learned, tables, system, recipe), draft)

    def solve_at(effort: float, _: Solved | None) -> Solved:
        nonlocal draft
        plant = build_plant(problem, tables, system, draft.next_recipe(problem, tables, effort))
        probe_rule(problem, plant)
        draft = drafted(problem, tables, plant, draft)
        return on_grid(draft, effort)

    return until_enough(problem, dimensions(system.model), declared, solve_at)


def on_last_grid(problem: Problem, tables: Tables, first: Plant, last: Solved) -> Solved:
    assert last.recipe.plant is not None
    recipe = with_grid(first.recipe, last.recipe.edges, last.recipe.plant.posts)
    plant = build_plant(problem, tables, first.system, recipe)
    return on_grid(drafted(problem, tables, plant, last.draft), last.effort)


def drafted(problem: Problem, tables: Tables, plant: Plant, last: Draft | None = None) -> Draft:
    if not isinstance(plant.criterion, Horizon):
        return Draft.of(plant, last)
    kept = max(1, KEPT_CELLS // max(plant.grid.size, 200))
    return StagedDraft.over(staged_plant(problem, tables, plant, kept))


def on_grid(draft: Draft, effort: float) -> Solved:
    if isinstance(draft, StagedDraft):
        proposals = search_plant_horizon(draft, effort)
    else:
        proposals = [search_plant(draft, effort)]
    found = [
        Solved(
            draft.plant.recipe,
            each.witness,
            Stated.of(draft.model, each.witness, check_any(draft.model, each.witness)),
            each.estimate,
            each.learned_estimate,
            each.warnings,
            draft,
            effort,
            each.no_slopes,
            each.grid_share,
        )
        for each in proposals
    ]
    return min(found, key=lambda solved: solved.claims.loss)
