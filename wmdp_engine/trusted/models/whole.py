"""From a problem to the model that its criterion is checked on."""

from wmdp_engine.trusted.criteria import Horizon
from wmdp_engine.trusted.documents.certificate import FORMAT
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed, Frame
from wmdp_engine.trusted.models.build import build
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.by_step import plant_at
from wmdp_engine.trusted.models.plants.plain import on_plain_cells, plain_view
from wmdp_engine.trusted.models.plants.plain_steps import staged_plain
from wmdp_engine.trusted.models.plants.supplied import Deployed, deployed
from wmdp_engine.trusted.models.staged import Staged, staged
from wmdp_engine.trusted.models.supplied import supplied_policy


def build_whole(problem: Problem, tables: Tables, recipe: Recipe, format: int = FORMAT) -> Frame:
    first = build(problem.at(), tables, recipe, format=format)
    plain = isinstance(first, Plant) and on_plain_cells(first.criterion)
    if not isinstance(first.criterion, Horizon):
        return plain_view(first, first.supplied) if isinstance(first, Plant) and plain else first
    if format < 2:
        raise ValueError("format 1 has no criterion with steps")
    if isinstance(first, Plant):
        return (staged_plain if plain else staged_plant)(problem, tables, first)
    return staged_abstraction(problem, tables, recipe, first)


def staged_abstraction(
    problem: Problem, tables: Tables, recipe: Recipe, first: Abstraction, kept: int = 1
) -> Staged[Bracketed]:
    def at(problem: Problem, tables: Tables, step: int) -> Bracketed:
        built = build(problem, tables, recipe)
        assert isinstance(built, Abstraction)
        return built

    return staged(problem, tables, recipe, first, at, supplied_policy, kept)


def staged_plant(problem: Problem, tables: Tables, first: Plant, kept: int = 1) -> Staged[Plant]:
    def at(problem: Problem, tables: Tables, step: int) -> Plant:
        return plant_at(first, problem, step)

    def supply(problem: Problem, tables: Tables, plant: Plant, step: int) -> Deployed:
        # Steps may share one plant, so only the problem knows which this is.
        assert isinstance(problem.model, Dynamics)
        return deployed(problem, tables, problem.model, plant.grid)

    return staged(problem, tables, first.recipe, first, at, supply, kept)
