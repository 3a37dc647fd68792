"""Choosing a plant's next grid from its solution on the last one."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmdp_engine.choosing.edges import graded_edges
from wmdp_engine.choosing.given_edges import fixed_edges
from wmdp_engine.choosing.learn import with_grid
from wmdp_engine.choosing.plant_sizes import STAGE_ENTRIES, Budget, actions_only_pay
from wmdp_engine.choosing.simulation import Runs, simulate
from wmdp_engine.choosing.thresholds import with_post_thresholds, with_thresholds
from wmdp_engine.search.plants.interpolation import interpolated
from wmdp_engine.search.plants.surrogate import Solution, Surrogate, actions_of
from wmdp_engine.trusted.arrays import Columns, Vector
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.supplied import deployed
from wmdp_engine.trusted.space.grid import Axis

# No axis gets over this many times its even share of cells, nor under its inverse.
LOPSIDED = 2.5
NOMINAL_ENTRIES = 1e6
# Where no action moves a state: how many times a post's cells a state may have, the fewest that it
# keeps, and the cells of all states and posts together, each of which takes a kilobyte to check.
STATE_TO_POST, FEWEST_CELLS, SHARED_CELLS = 1.5, 30, 5.6e5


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

    @property
    def model(self) -> Frame:
        """What is checked."""
        return self.plant

    def value_at(self, states: Columns) -> Vector:
        grid = self.plant.grid
        return interpolated(grid.axes, self.solution.shape, [states[name] for name in grid.names])

    def runs_under(self, actions: Columns) -> Runs:
        system = self.plant.system
        return simulate(
            self.model,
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

    def supplied_actions(self, problem: Problem, tables: Tables) -> Columns:
        return deployed(problem, tables, self.plant.system.model, self.plant.grid).exported

    @property
    def share_of_effort(self) -> float:
        """What one step may take of the work budget."""
        return 1.0

    def next_recipe(self, problem: Problem, tables: Tables, effort: float) -> Recipe:
        """A draft, with an effort below 1, takes no notice of the user's `cells`."""
        plant, runs = self.plant, [self.runs]
        fixed = fixed_edges(plant.system.model, tables) if effort >= 1 else {}
        effort *= self.share_of_effort
        if problem.policy:
            with suppress(ProblemError):  # a table has rows for the final cells alone
                runs.append(self.runs_under(self.supplied_actions(problem, tables)))
        visited = {
            name: np.concatenate([each.visited[name] for each in runs]) for name in runs[0].visited
        }
        weights = np.concatenate([each.weights for each in runs])
        given = {name: len(edges) - 1 for name, edges in fixed.items()}
        free = [axis for axis in plant.grid.axes if axis.continuous and axis.name not in fixed]
        counts = self._shared(free, Budget(plant, given).free_cells(effort), visited, weights)
        if actions_only_pay(plant):
            bins = max(stage.bins for stage in plant.noise_stages)
            effort = min(effort, effort**0.4) * SHARED_CELLS * bins / STAGE_ENTRIES
            counts = _leaving_room_for_posts(plant, given, free, counts, effort)
        edges = fixed | {
            a.name: edges_of(a, visited[a.name], weights, n)
            for a, n in zip(free, counts, strict=True)
        }
        cells = {name: len(each) - 1 for name, each in edges.items()}
        pairs = plant.actions.size * math.prod(
            cells.get(axis.name, axis.size) for axis in plant.grid.axes
        )
        entries = pairs * math.prod(plant.system.noise.atom_shape) / self.share_of_effort
        cuts = with_post_thresholds(problem, plant, self.cuts(cells, effort, visited, weights))
        edges = with_thresholds(problem, edges, fixed)
        return with_grid(plant.recipe, edges, cuts, entries <= NOMINAL_ENTRIES)

    def cuts(
        self, cells: dict[str, int], effort: float, visited: Columns, weights: Vector
    ) -> dict[str, list[float]]:
        return cuts_of(self.plant, self.surrogate.posts(visited), weights, cells, effort)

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


def _leaving_room_for_posts(
    plant: Plant, given: dict[str, int], free: list[Axis], counts: list[int], effort: float
) -> list[int]:
    """The states' cells and the posts' share one array, and the posts alone place the action."""
    while True:
        cells = given | {axis.name: count for axis, count in zip(free, counts, strict=True)}
        posts = min(Budget(plant, {}).post_cells(cells, effort).values(), default=math.inf)
        most = max(STATE_TO_POST * posts, FEWEST_CELLS)
        if all(count <= most for count in counts):
            return counts
        counts = [int(0.9 * count) if count > most else count for count in counts]


def edges_of(axis: Axis, points: Vector, weights: Vector, count: int) -> list[float]:
    points = np.nan_to_num(np.broadcast_to(points, weights.shape))
    return list(graded_edges((axis.low[0], axis.high[-1]), points, weights, count).tolist())


def cuts_of(
    plant: Plant, posts: list[Vector], weights: Vector, cells: dict[str, int], effort: float
) -> dict[str, list[float]]:
    """For each continuous post, from the values that it took."""
    return {
        str(at): edges_of(plant.post_axes[at], posts[at], weights, count)
        for at, count in Budget(plant, {}).post_cells(cells, effort).items()
    }
