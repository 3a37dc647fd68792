"""Moving cell edges onto the values at which a problem's sets, costs and rules change."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.expressions import Interval, gradient
from wmdp_engine.trusted.models.logs.grids import on_edges
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.plain import on_plain_cells
from wmdp_engine.trusted.models.thresholds import Threshold, thresholds_of
from wmdp_engine.trusted.space.grid import Axis, Grid

# Past this many on one axis, thresholds would crowd out the cells that the values need.
MOST_THRESHOLDS = 64
# Nearer thresholds than this share of the range would make a cell in which no slope can be told.
NARROWEST = 1e-7
# Across a narrower cell, such as that of the value 0 alone, a slope overflows.
LEAST_WIDTH = 1e-200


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
    """On a `fixed` axis only an edge's owner may change or, between a table's, one be added."""
    thresholds, model = problem_thresholds(problem), problem.model
    assert isinstance(model, Dynamics)
    thin = isinstance(problem.criterion.meaning, Probability)
    at_ends = thresholds_of(model, problem.criterion, at_ends=True)
    at_ends |= {state.name: [] for state in model.state if state.outside == "wrap"}
    has_table = problem.policy and problem.policy.table
    tabled = [state.name for state in model.state if has_table and not state.cells]
    if not (has_table or on_plain_cells(problem.criterion.meaning)):
        # An earlier policy is bounded on any cells, so it need not keep one that has no slope.
        edges = {
            name: own if name not in fixed or at_ends[name] else _wide(own)
            for name, own in edges.items()
        }
    return {
        name: (_added if name in tabled else _kept)(own, thresholds[name])
        if name in fixed
        else _with_end_cells(moved(own, thresholds[name], thin), at_ends[name])
        for name, own in edges.items()
    }


def _wide(edges: list[float]) -> list[float]:
    if 0 not in edges:
        return edges
    return [edge for edge in edges if not 0 < abs(edge) < LEAST_WIDTH]


def _kept(edges: list[float], thresholds: Sequence[Threshold]) -> list[float]:
    """An export may have cells of a single value, beside which `on_edges` can tell no rounding."""
    listed = _as_listed(edges, thresholds)
    thin = (np.nextafter(edges[:-1], np.inf) >= edges[1:]).any()
    return listed if thin else on_edges(listed, thresholds)


def _added(edges: list[float], thresholds: Sequence[Threshold]) -> list[float]:
    """A table's edges keep their owners. Where a threshold has the other, its value gets a cell."""
    cuts = list(edges)
    for edge, closed in dict(reversed(thresholds)).items():
        above = math.nextafter(edge, math.inf)
        start, other = (above, edge) if closed else (edge, above)
        roomy = np.abs(np.array(cuts) - edge).min() > NARROWEST * (edges[-1] - edges[0])
        alone = other in cuts and above - edge > LEAST_WIDTH
        if start not in cuts and edges[0] < start < edges[-1] and (roomy or alone):
            cuts.append(start)
    return _as_listed(sorted(cuts), thresholds)


def _as_listed(edges: list[float], thresholds: Sequence[Threshold]) -> list[float]:
    """An export writes a threshold that the lower cell owns as the next float."""
    low, *inner, high = edges
    above = {
        math.nextafter(t, high): [t, t] for t, closed in thresholds if closed and t not in edges
    }
    return [low, *(each for edge in inner for each in above.get(edge, [edge])), high]


def _with_end_cells(edges: list[float], found: Collection[Threshold]) -> list[float]:
    """Saturation puts mass on a range's ends. Where a set holds there alone, it gets a cell."""
    low, *inner, high = edges
    first = [math.nextafter(low, high)] * (Threshold(low, True) in found)
    last = [math.nextafter(high, low)] * 2 * (Threshold(high, False) in found)
    return [low, *first, *(edge for edge in inner if edge not in first + last), *last, high]


def with_post_thresholds(
    problem: Problem, plant: Plant, cuts: Mapping[str, list[float]]
) -> dict[str, list[float]]:
    """With a cut at each value that a post takes at a threshold of its one continuous state.

    A state that stays just on one side then has posts that do so too.
    """
    thresholds, result, model = problem_thresholds(problem), dict(cuts), plant.system.model
    for number, post in enumerate(plant.system.layout.posts):
        read = [
            each for each in (*model.state, *model.action) if each.name in post.expression.names
        ]
        states = [each.name for each in read if thresholds.get(each.name)]
        rest = [each for each in read if each.name not in states[:1]]
        if str(number) not in cuts or post.fit or not states:
            continue
        if math.prod(each.count for each in rest) * len(thresholds[states[0]]) > MOST_THRESHOLDS:
            continue
        cases = Grid(tuple(map(Axis.of_variable, rest))).centres()
        env, found = {name: Interval.point(x) for name, x in cases.items()}, list[Threshold]()
        for edge, closed in thresholds[states[0]]:
            at = env | {states[0]: Interval.point(edge)}
            (low, high), (slope,) = gradient(post.expression, at, states[:1])
            owned = np.broadcast_to((slope.hi > 0) == closed, high.shape)
            found += map(Threshold, high[low == high].tolist(), owned[low == high].tolist())
        own = cuts[str(number)]
        result[str(number)] = moved(own, [t for t in found if own[0] < t.edge < own[-1]], False)
    return result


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
