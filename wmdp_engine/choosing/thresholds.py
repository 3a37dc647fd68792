"""Moving cell edges onto the values at which a problem's sets, costs and rules change."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.models.logs.grids import on_edges
from wmdp_engine.trusted.models.thresholds import Threshold, thresholds_of

# Past this many on one axis, thresholds would crowd out the cells that the values need.
MOST_THRESHOLDS = 64
# Nearer thresholds than this share of the range would make a cell in which no slope can be told.
NARROWEST = 1e-7


def problem_thresholds(problem: Problem) -> dict[str, list[Threshold]]:
    """The sets' come first."""
    model = problem.model
    assert isinstance(model, Dynamics)
    numeric = [model.next.get(state.name) for state in model.state if not state.names]
    texts = [model.cost, model.reward, model.final_cost, model.final_reward, model.allowed]
    measures = [measure.of for measure in problem.measures.values()]
    found = thresholds_of(model, problem.criterion, [*texts, *measures, *numeric])
    return {name: each[:MOST_THRESHOLDS] for name, each in found.items()}


def with_thresholds(
    problem: Problem, edges: Mapping[str, list[float]], fixed: Collection[str] = ()
) -> dict[str, list[float]]:
    """On a `fixed` axis the cells stay as they are, and only an edge's owner may change."""
    thresholds = problem_thresholds(problem)
    thin = isinstance(problem.criterion.meaning, Probability)
    return {
        name: on_edges(own, thresholds[name])
        if name in fixed
        else moved(own, thresholds[name], thin)
        for name, own in edges.items()
    }


def moved(edges: Sequence[float], thresholds: Sequence[Threshold], thin: bool) -> list[float]:
    """Each threshold takes the place of the nearest inner edge, if that is free, or is added.

    With `thin`, a value that is a threshold from both sides gets a cell of its own.
    """
    cuts = np.unique(edges)
    taken, placed = np.zeros(cuts.size, bool), dict[float, bool]()
    for edge, closed in thresholds:
        others = np.array([cuts[0], *placed, cuts[-1]])
        if thin and placed.get(edge, closed) != closed:
            placed |= {edge: False, float(np.nextafter(edge, np.inf)): False}
        elif np.abs(others - edge).min() > NARROWEST * (cuts[-1] - cuts[0]):
            placed[edge], taken[np.abs(cuts - edge).argmin()] = closed, True
    taken[[0, -1]] = False
    twice = [edge for edge, closed in placed.items() if closed]
    return sorted([*cuts[~taken].tolist(), *placed, *twice])
