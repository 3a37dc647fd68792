"""A plant at the other steps of a horizon. Its noise, its fits and its cells stay the same."""

from dataclasses import replace

from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.models.abstraction import Stops
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.layout import Layout
from wmdp_engine.trusted.models.stops import stops_of


def plant_at(first: Plant, problem: Problem, step: int) -> Plant:
    """The problem has been through `Problem.at`. A post may have cuts for this step alone."""
    recipe, model = first.recipe, problem.model
    assert recipe.plant is not None and isinstance(model, Dynamics)
    posts, own = recipe.plant.posts, f"{step}:"
    cuts = posts | {key.removeprefix(own): posts[key] for key in posts if key.startswith(own)}
    layout = Layout.of(model, first.system.fits, recipe.plant.relaxed, recipe.resolution)
    recipe = recipe.model_copy(update={"plant": recipe.plant.model_copy(update={"posts": cuts})})
    system = replace(first.system, model=model, layout=layout)
    stops = stops_of(model, problem.criterion, first.grid)
    return replace(first, system=system, recipe=recipe, supplied=None, stops=stops)


def final_plant(first: Plant, end: Problem, stops: Stops | None) -> Plant:
    """One whose only cost is the final one, and whose states stay where they are."""
    model = end.model
    assert isinstance(model, Dynamics)
    rewarded = model.final_reward is not None
    still = Dynamics.model_construct(
        type="dynamics",
        state=model.state,
        action=model.action,
        constants=model.constants,
        terminal=model.terminal,
        cost=None if rewarded else model.final_cost or "0",
        reward=model.final_reward,
    )
    layout = Layout.of(still, {}, False, first.recipe.resolution)
    system = replace(first.system, model=still, layout=layout, fits={})
    return replace(first, system=system, maximise=rewarded, supplied=None, stops=stops)
