"""From a learned model to checked claims. For a plant, this also refines the grid."""

from wmdp_engine.choosing.learn import learn, probe_rule, with_grid
from wmdp_engine.choosing.plant_sizes import dimensions
from wmdp_engine.choosing.recipes import fixed_edges
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.search.plants.grids import Draft
from wmdp_engine.search.plants.witness import search_plant
from wmdp_engine.search.witness import search
from wmdp_engine.trusted.bounds.kinds import check_any
from wmdp_engine.trusted.bounds.plant_check import check_plant
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.build import build_plant
from wmdp_engine.trusted.models.plants.build import Plant

DRAFT_EFFORT = 0.12
# The efforts that are tried in turn while a target is not met, by the number of continuous states.
EFFORTS = {0: (1, 4, 16), 1: (1, 4, 16), 2: (1, 3.5), 3: (1, 3.5), 4: (1, 3.5)}
# A finer grid that leaves more than this share of the bound no longer matters.
WORTH_REFINING = 0.85


def solve(problem: Problem, tables: Tables, recipe: Recipe, model: Abstraction | Plant) -> Solved:
    if isinstance(model, Plant):
        return _refined(problem, tables, model)
    witness, estimate, learned_estimate, warnings = search(model)
    claims = Stated.of(model, witness, check_any(model, witness))
    return Solved(recipe, witness, claims, estimate, learned_estimate, warnings)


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
