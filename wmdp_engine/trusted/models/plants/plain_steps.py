"""A plant on plain cells, for each step of a probability that has a limit on steps."""

from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.models.abstraction import Bracketed, Supplied
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.by_step import plant_at
from wmdp_engine.trusted.models.plants.plain import PlainPlant, plain_view
from wmdp_engine.trusted.models.plants.supplied import Deployed, deployed
from wmdp_engine.trusted.models.staged import Staged, model_varies, staged


def staged_plain(
    problem: Problem, tables: Tables, first: Plant, kept: int = 1
) -> Staged[Bracketed]:
    """With ranged actions a supplied policy is an option, so each step's view is built with it."""
    varies = model_varies(problem)

    def own(problem: Problem, tables: Tables, plant: Plant) -> Deployed:
        """A rule may read `step` where the plant does not, so it is bound to this step's model."""
        assert isinstance(problem.model, Dynamics)
        return deployed(problem, tables, problem.model, plant.grid)

    def at(problem: Problem, tables: Tables, step: int) -> Bracketed:
        plant = plant_at(first, problem, step) if varies else first
        return plain_view(plant, own(problem, tables, plant) if problem.policy else None)

    def supply(problem: Problem, tables: Tables, view: Bracketed, step: int) -> Supplied:
        assert isinstance(view, PlainPlant)
        return view.supplying(own(problem, tables, view.plant))

    view, listed = plain_view(first, first.supplied), not first.system.layout.ranged
    return staged(problem, tables, first.recipe, view, at, supply if listed else None, kept)
