"""Solving a plant on ever finer grids, until a target or the work budget ends that."""

from wmdp_engine.choosing.learn import probe_rule, with_grid
from wmdp_engine.choosing.plant_sizes import dimensions
from wmdp_engine.choosing.recipes import fixed_edges
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.search.plants.grids import Draft
from wmdp_engine.search.plants.horizon import search_plant_horizon
from wmdp_engine.search.plants.staged_draft import StagedDraft
from wmdp_engine.search.plants.witness import search_plant
from wmdp_engine.trusted.bounds.kinds import check_any
from wmdp_engine.trusted.criteria import Horizon
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.models.build import build_plant
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.whole import staged_plant

DRAFT_EFFORT = 0.12
# The efforts that are tried in turn while a target is not met, by the number of continuous states.
EFFORTS = {0: (1, 4, 16), 1: (1, 4, 16), 2: (1, 3.5), 3: (1, 3.5), 4: (1, 3.5)}
# A finer grid that leaves more than this share of the bound no longer matters.
WORTH_REFINING = 0.85
# Where each step has its own plant, as many are kept for the check as have this many cells in all.
KEPT_CELLS = 20_000


def refined(problem: Problem, tables: Tables, first: Plant) -> Solved:
    system, learned = first.system, problem.model_copy(update={"policy": None})
    draft = drafted(learned, tables, first)
    declared = 0 < dimensions(system.model) == len(fixed_edges(system.model, tables))
    if dimensions(system.model) > 1 and not declared:
        recipe = draft.next_recipe(problem, tables, DRAFT_EFFORT)
        draft = drafted(learned, tables, build_plant(learned, tables, system, recipe), draft)
    best, ending = None, "the work budget ended"
    for effort in EFFORTS[dimensions(system.model)]:
        plant = build_plant(problem, tables, system, draft.next_recipe(problem, tables, effort))
        probe_rule(problem, plant)
        draft = drafted(problem, tables, plant, draft)
        found, last = on_grid(draft, effort), best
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
