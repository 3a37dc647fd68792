"""From a learned model to checked claims. For a plant, this also refines the grid."""

from wmdp_engine.choosing.learn import learn
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.solving.cells import solve_cells, solve_staged
from wmdp_engine.solving.plain import on_recipe, refined_plain
from wmdp_engine.solving.plants import on_last_grid, refined
from wmdp_engine.trusted.criteria import Horizon
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.plain import on_plain_cells
from wmdp_engine.trusted.models.whole import staged_abstraction

__all__ = ["KEPT_OUTCOMES", "solve", "solve_again", "solve_staged"]

# Where each step has its own model, as many are kept from the search for the check as fit in this.
KEPT_OUTCOMES = 5 * 10**7


def solve(problem: Problem, tables: Tables, recipe: Recipe, model: Abstraction | Plant) -> Solved:
    if isinstance(model, Plant):
        return (refined_plain if on_plain_cells(model.criterion) else refined)(
            problem, tables, model
        )
    if isinstance(model.criterion, Horizon):
        kept = max(
            1, KEPT_OUTCOMES // int(model.allowed_somewhere.size * model.backups.row_work + 1)
        )
        return solve_staged(recipe, staged_abstraction(problem, tables, recipe, model, kept))
    return solve_cells(recipe, model)


def solve_again(problem: Problem, tables: Tables, last: Solved) -> Stated:
    """For other data. A plant keeps its grid, and starts from its solution."""
    recipe, model = learn(problem, tables)
    if isinstance(model, Plant) and last.draft:
        return on_last_grid(problem, tables, model, last).claims
    if isinstance(model, Plant) and last.recipe.plant and on_plain_cells(model.criterion):
        return on_recipe(problem, tables, model, last.recipe).claims
    return solve(problem, tables, recipe, model).claims
