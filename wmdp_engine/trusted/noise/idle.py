"""Noise that no expression reads. It changes no cost, so nothing need be learned of it."""

from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.expressions import parse
from wmdp_engine.trusted.noise.whole import statement_of


def idle_noise(problem: Problem) -> list[str]:
    """None if all the sampled noise is, since a model with data must have some."""
    model = problem.model
    if not isinstance(model, Dynamics) or len(model.noise) < 2:
        return []
    texts = [model.cost, model.reward, *model.next.values()]
    texts += [measure.of for measure in problem.measures.values() if isinstance(measure.of, str)]
    read = frozenset[str]().union(*(parse(text, "model").names for text in texts if text))
    idle = [noise.name for noise in model.noise if noise.name not in read]
    sampled = {noise.name for noise in model.sampled_noise}
    return [] if sampled and sampled <= set(idle) else idle


def without_idle_noise(problem: Problem, recipe: Recipe | None = None) -> Problem:
    """A recipe that learns the idle noise keeps it, which is as sound."""
    if not (idle := idle_noise(problem)):
        return problem
    model = problem.model
    assert isinstance(model, Dynamics)
    groups = [model.noise, *([noise] for noise in model.noise if noise.name in idle)]
    if recipe and (recipe.cuts.keys() & idle or recipe.shares.keys() & map(statement_of, groups)):
        return problem
    kept = [noise for noise in model.noise if noise.name not in idle]
    return problem.model_copy(update={"model": model.model_copy(update={"noise": kept})})
