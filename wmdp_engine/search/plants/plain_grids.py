"""Choosing the next plain cells of a plant from its bounds on the last ones.

A cell errs by about its width times the value's slope, weighted by how often runs are there. For a
given number of cells that is least with widths in proportion to (slope × density)^(−1/2).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import scipy

from wmdp_engine.choosing.acting import actor
from wmdp_engine.choosing.edges import MESH, edges_by_density
from wmdp_engine.choosing.given_edges import Edges
from wmdp_engine.choosing.learn import with_grid
from wmdp_engine.choosing.plain_sizes import PlainBudget, shared
from wmdp_engine.choosing.simulation import simulate
from wmdp_engine.choosing.thresholds import with_post_thresholds, with_thresholds
from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.bounds.claims import Claims
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.expressions import evaluate
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.stops import going_on
from wmdp_engine.trusted.space.grid import Axis

# The share of cells that is spread evenly: a bound may drift by a cell's width in every step.
EVEN_CELLS = 0.3
# The share of the weight that is spread evenly: the optimum may go where the policy does not.
EVEN_WEIGHT = 0.1
STEPS_READ = 4
# Values that change by less than this share of their range show only the search's own slack.
FLAT = 2e-3
# Bounds show where cells help while their gap, as a share of the values' range, is below the first
# of these, and show nothing from the second on.
TRUSTED_GAPS = 0.45, 0.75


@dataclass(frozen=True)
class Needs:
    """For each continuous state, and each post by its number: √(slope × density) on a mesh."""

    states: dict[str, Vector] = field(default_factory=dict)
    posts: dict[int, Vector] = field(default_factory=dict)

    @classmethod
    def of(cls, plant: Plant, claims: Claims) -> Self:
        system, found, grid = plant.system, claims.found, plant.grid
        act = actor(system.model, found.policy)
        runs = simulate(claims.model, system.model, system.noise, system.fits, act)
        values = []
        for end in (found.lower, found.upper):
            by_step = np.where(np.isfinite(end), end, 0.0).reshape(-1, *grid.shape)
            values += [*by_step[:: math.ceil(len(by_step) / STEPS_READ)]]
        points, going = [runs.visited[n] for n in grid.names], going_on(plant.stops, grid)
        states = _needs(grid.axes, values, going.reshape(grid.shape), points, runs.weights)
        points = [
            evaluate(post.expression, runs.visited | (post.fit.estimate if post.fit else {}))
            for post in system.layout.posts
        ]
        ahead = [plant.quickly_ahead(each, plant.shrinking_first) for each in values]
        posts = _needs(plant.post_axes, ahead, np.ones(ahead[0].shape, bool), points, runs.weights)
        gaps = (values[len(values) // 2] - values[0]).ravel()[grid.locate(runs.visited)]
        scale = 1.0 if isinstance(plant.criterion, Probability) else np.ptp(values) + 1e-300
        trust = float(np.interp(runs.weights @ gaps / scale, TRUSTED_GAPS, (1.0, 0.0)))
        states, posts = (
            {at: np.sqrt(each / scale + FLAT) ** trust for at, each in needs.items()}
            for needs in (states, posts)
        )
        return cls({grid.names[at]: each for at, each in states.items()}, posts)

    def recipe(self, problem: Problem, plant: Plant, fixed: Edges, effort: float) -> Recipe:
        """Where nothing is known, the cells are even."""
        budget = PlainBudget(problem, plant, {n: len(e) - 1 for n, e in fixed.items()}, effort)
        even = np.ones(MESH)
        free = [axis for axis in plant.grid.axes if axis.continuous and axis.name not in fixed]
        needs = [self.states.get(axis.name, even) for axis in free]
        counts = shared(budget.free_cells, [*map(_effect, needs)])
        edges = fixed | {
            a.name: _edges(a, need, n) for a, need, n in zip(free, needs, counts, strict=True)
        }
        cells = math.prod(
            len(edges[axis.name]) - 1 if axis.continuous else axis.size for axis in plant.grid.axes
        )
        posts = {
            at: self.posts.get(at, even)
            for at, post in enumerate(plant.system.layout.posts)
            if post.axis and post.axis.continuous
        }
        cuts = {
            str(at): _edges(plant.post_axes[at], posts[at], count)
            for at, count in budget.post_cells(
                cells, {at: _effect(posts[at]) for at in posts}
            ).items()
        }
        cuts = with_post_thresholds(problem, plant, cuts)
        recipe = with_grid(plant.recipe, with_thresholds(problem, edges, fixed), cuts)
        assert recipe.plant is not None
        options = {"points": budget.points, "segments": budget.segments}
        return recipe.model_copy(update={"plant": recipe.plant.model_copy(update=options)})


def _effect(need: Vector) -> float:
    """An axis's error, times its number of cells."""
    return float(np.mean(need**2 / _density(need)))


def _density(need: Vector) -> Vector:
    density = EVEN_CELLS + (1 - EVEN_CELLS) * need / max(float(need.mean()), 1e-300)
    return np.asarray(density / density.mean())


def _edges(axis: Axis, need: Vector, count: int) -> list[float]:
    return list(edges_by_density((axis.low[0], axis.high[-1]), _density(need), count).tolist())


def _needs(
    axes: Sequence[Axis],
    values: Sequence[Vector],
    going: Mask,
    points: Sequence[Vector],
    weights: Vector,
) -> dict[int, Vector]:
    """Slope × density, which is a product over the axes. A jump at a set's edge is no error."""
    masses = [_masses(axis, x, weights) for axis, x in zip(axes, points, strict=True)]
    found = {}
    for index, axis in enumerate(axes):
        if not axis.continuous or axis.size < 2:
            continue
        both = np.delete(going, 0, index) & np.delete(going, -1, index)
        rises = sum(np.abs(np.diff(each, axis=index)) for each in values) * both
        for other in reversed(range(len(axes))):
            rises = rises if other == index else np.tensordot(rises, masses[other], (other, 0))
        places = (axis.nodes - axis.low[0]) / (axis.high[-1] - axis.low[0])
        widths = np.maximum(places[2:] - places[:-2], 1 / MESH) / 2
        density = (masses[index][:-1] + masses[index][1:]) / 2 / widths
        mesh = np.interp(np.linspace(0, 1, MESH), places[1:-1], rises / widths * density)
        found[index] = scipy.ndimage.gaussian_filter1d(mesh, MESH / max(axis.size, 16) / 2)
    return found


def _masses(axis: Axis, points: Vector, weights: Vector) -> Vector:
    """Of each cell."""
    cells = axis.locate(np.nan_to_num(np.broadcast_to(points, weights.shape)))
    seen = np.bincount(cells, weights, axis.size)
    if not axis.continuous:
        return np.asarray((1 - EVEN_WEIGHT) * seen + EVEN_WEIGHT / axis.size)
    widths, blur = axis.high - axis.low, max(axis.size / 40, 1)
    density = scipy.ndimage.gaussian_filter1d(seen, blur) / scipy.ndimage.gaussian_filter1d(
        widths, blur
    )
    return np.asarray(((1 - EVEN_WEIGHT) * density + EVEN_WEIGHT / widths.sum()) * widths)
