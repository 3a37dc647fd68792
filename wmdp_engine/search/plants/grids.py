"""Choosing a plant's next grid from its solution on the last one."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmdp_engine.choosing.edges import graded_edges
from wmdp_engine.choosing.learn import with_grid
from wmdp_engine.choosing.plant_sizes import Budget
from wmdp_engine.choosing.recipes import fixed_edges
from wmdp_engine.choosing.simulation import Runs, simulate
from wmdp_engine.search.plants.interpolation import interpolated
from wmdp_engine.search.plants.surrogate import Solution, Surrogate, actions_of
from wmdp_engine.trusted.arrays import Columns, Vector
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.supplied import deployed
from wmdp_engine.trusted.space.grid import Axis

# No axis gets over this many times its even share of cells, nor under its inverse.
LOPSIDED = 2.5
NOMINAL_ENTRIES = 1e6


@dataclass
class Draft:
    """A plant that has been solved on some grid."""

    surrogate: Surrogate
    solution: Solution

    @classmethod
    def of(cls, plant: Plant, last: "Draft | None" = None) -> "Draft":
        surrogate = Surrogate(plant)
        start = last.value_at(surrogate.nodes).reshape(surrogate.sizes) if last else None
        return cls(surrogate, surrogate.solve(start))

    @property
    def plant(self) -> Plant:
        return self.surrogate.plant

    def value_at(self, states: Columns, shape: Vector | None = None) -> Vector:
        grid, shape = self.plant.grid, self.solution.shape if shape is None else shape
        return interpolated(grid.axes, shape, [states[name] for name in grid.names])

    def runs_under(self, actions: Columns) -> Runs:
        system = self.plant.system
        return simulate(
            self.plant,
            system.model,
            system.noise,
            system.fits,
            lambda cells: {n: x[cells] for n, x in actions.items()},
        )

    @cached_property
    def runs(self) -> Runs:
        surrogate, plant = self.surrogate, self.plant
        ahead = surrogate.ahead(self.solution.shape)
        best = surrogate.greedy(ahead, plant.grid.centres(), plant.actions, surrogate.ranged)
        return self.runs_under(actions_of(best, plant.actions, surrogate.ranged))

    def next_recipe(self, problem: Problem, tables: Tables, effort: float) -> Recipe:
        """A draft, with an effort below 1, takes no notice of the user's `cells`."""
        plant, runs = self.plant, [self.runs]
        model, fixed = (
            plant.system.model,
            fixed_edges(plant.system.model, tables) if effort >= 1 else {},
        )
        if problem.policy:
            with suppress(ProblemError):  # a table has rows for the final cells alone
                runs.append(self.runs_under(deployed(problem, tables, model, plant.grid).exported))
        visited = {
            name: np.concatenate([each.visited[name] for each in runs]) for name in runs[0].visited
        }
        weights = np.concatenate([each.weights for each in runs])

        def edges_of(axis: Axis, points: Vector, count: int) -> list[float]:
            points = np.nan_to_num(np.broadcast_to(points, weights.shape))
            return list(graded_edges((axis.low[0], axis.high[-1]), points, weights, count).tolist())

        budget = Budget(plant, {name: len(edges) - 1 for name, edges in fixed.items()})
        free = [axis for axis in plant.grid.axes if axis.continuous and axis.name not in fixed]
        counts = self._shared(free, budget.free_cells(effort), visited, weights)
        edges = fixed | {
            a.name: edges_of(a, visited[a.name], n) for a, n in zip(free, counts, strict=True)
        }
        cells, posts = (
            {name: len(each) - 1 for name, each in edges.items()},
            self.surrogate.posts(visited),
        )
        cuts = {
            str(at): edges_of(plant.post_axes[at], posts[at], n)
            for at, n in budget.post_cells(cells, effort).items()
        }
        pairs = plant.actions.size * math.prod(
            cells.get(axis.name, axis.size) for axis in plant.grid.axes
        )
        return with_grid(
            plant.recipe,
            edges,
            cuts,
            pairs * math.prod(plant.system.noise.atom_shape) <= NOMINAL_ENTRIES,
        )

    def _shared(
        self, free: list[Axis], cells: float, visited: Columns, weights: Vector
    ) -> list[int]:
        """An axis's error is its curvature times its cells' width squared; make those equal."""
        effects = []
        for axis in free:
            points = visited[axis.name]
            spread = math.sqrt(
                np.average((points - np.average(points, weights=weights)) ** 2, weights=weights)
            )
            step = max(spread, (axis.high[-1] - axis.low[0]) / 30)
            inner = np.clip(points, axis.low[0] + step, axis.high[-1] - step)
            below, at, above = (
                self.value_at(visited | {axis.name: inner + k * step}) for k in (-1, 0, 1)
            )
            bend = np.abs(below - 2 * at + above) + 0.02 * np.abs(above - below)
            effects.append(math.log(max(np.average(bend, weights=weights), 1e-300)) / 2)
        if not free:
            return []
        shares = np.clip(
            np.array(effects) - np.median(effects), -math.log(LOPSIDED), math.log(LOPSIDED)
        )
        return [
            max(2, int(each)) for each in cells ** (1 / len(free)) * np.exp(shares - shares.mean())
        ]
