"""The learned plant on its nodes, solved by policy iteration with interpolated values."""

import itertools
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wmdp_engine.search.plants.interpolation import as_matrix, interpolated, reader
from wmdp_engine.trusted.arrays import Columns, Indices, Vector
from wmdp_engine.trusted.bounds.shaped import without_ends
from wmdp_engine.trusted.criteria import Horizon
from wmdp_engine.trusted.documents.parts import ActionVariable
from wmdp_engine.trusted.expressions import Env, Interval, enclose, evaluate
from wmdp_engine.trusted.models.abstraction import Stops
from wmdp_engine.trusted.models.pairs import allowed_expression
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.stage import Stage
from wmdp_engine.trusted.parallel import in_threads
from wmdp_engine.trusted.space.grid import Grid

# Policy iteration stops when it has settled, or has made this many improvements of single nodes.
SETTLED, WANDERING, MOST_IMPROVEMENTS, MOST_ITERATIONS = 1e-5, 1e-3, 1.5e5, 25
# A range is first scanned at this many points at most and at least, by the number of ranges.
SCAN = {0: (1, 1), 1: (257, 17), 2: (17, 7)}
SCANNED_POINTS, CHUNK_POINTS = 2e5, 2**17
# An action is a multiple of the power of ten that cuts its range into this many steps or more.
ACTION_STEPS = 2000
LARGEST_DISCOUNT = 1 - 1e-7
# An evaluation that leaves this share of its residual would fare no better another time.
STALLED_FROM = 0.95


class Greedy(NamedTuple):
    modes: Indices
    centres: Vector
    """States × modes × ranges: the best point of each mode."""
    costs: Vector
    allowed: Vector
    """Where the chosen action is."""


class Solution(NamedTuple):
    shape: Vector
    """The values at the nodes, less a constant."""
    level: float
    """That constant or, for average cost, the gain."""
    stalled: bool = False
    """The equations could hardly be brought nearer to holding, as where gains differ."""


class Surrogate:
    def __init__(self, plant: Plant) -> None:
        self.plant, self.layout = plant, plant.system.layout
        self.sizes = [axis.nodes.size for axis in plant.grid.axes]
        spread = np.meshgrid(*(axis.nodes for axis in plant.grid.axes), indexing="ij")
        self.nodes = {
            name: each.ravel() for name, each in zip(plant.grid.names, spread, strict=True)
        }
        self.ranged = [action for action in plant.system.model.action if action.ranged]
        self._beta = plant.criterion.beta
        if not isinstance(plant.criterion, Horizon):
            self._beta = min(self._beta, LARGEST_DISCOUNT)
        self._steps = {stage: _expectation(stage) for stage in plant.stages}
        self.alive = alive_nodes(plant, plant.stops)
        self._allowed = allowed_expression(plant.system.model)

    def solve(
        self,
        start: Vector | None = None,
        modes: Grid | None = None,
        ranged: Sequence[ActionVariable] | None = None,
    ) -> Solution:
        """Over the model's own actions, unless others are given."""
        modes, ranged = (
            self.plant.actions if modes is None else modes,
            self.ranged if ranged is None else ranged,
        )
        found = Solution(np.zeros(self.sizes) if start is None else start, 0.0)
        least, spread = 6 if start is None else 2, np.inf
        for turn in range(
            int(np.clip(MOST_IMPROVEMENTS / found.shape.size, least, MOST_ITERATIONS))
        ):
            best = self.greedy(self.ahead(found.shape), self.nodes, modes, ranged)
            change = best.costs - self.seamed(found.shape).ravel()
            scale = float(np.median(np.abs(best.costs - best.costs.min())))
            ends = np.quantile(change, [0.001, 0.999])
            last, spread = spread, float(np.abs(ends).max() if self.plant.stops else np.ptp(ends))
            # The scan of a range is not exact, so near the end it may only wander.
            if turn and spread <= (WANDERING if spread > last / 2 else SETTLED) * scale:
                break
            found = self.evaluate(actions_of(best, modes, ranged), found.shape)
            if found.stalled and self.plant.criterion.beta == 1:
                break
        return found

    def ahead(self, shape: Vector, paid: bool = True, alive: Vector | None = None) -> Vector:
        """E[c₁ + β·v] on the posts' nodes. Under a horizon, `alive` is the next step's."""

        def apply(stage: Stage, nodes: Vector) -> Vector:
            matrix, costs = self._steps[stage]
            result = matrix @ nodes.reshape(matrix.shape[1], -1)
            result = result + costs[:, None] if paid else result
            return np.asarray(result.reshape(*(axis.nodes.size for axis in stage.posts), -1))

        alive = self.alive if alive is None else alive
        return self.plant.through(self._beta * alive * shape.reshape(self.sizes), apply)

    def posts(self, env: Columns) -> list[Vector]:
        return [
            evaluate(p.expression, env | (p.fit.estimate if p.fit else {}))
            for p in self.layout.posts
        ]

    def q(self, ahead: Vector, env: Columns) -> Vector:
        steady = self.plant.sign * evaluate(self.layout.steady_cost, env)
        return np.asarray(steady + interpolated(self.plant.post_axes, ahead, self.posts(env)))

    def evaluate(self, actions: Columns, start: Vector) -> Solution:
        """A policy's value. If no run stops, its slow, constant part is solved for apart."""
        env, count, slow = self.nodes | actions, start.size, float(self.plant.stops is None)
        read = reader(self.plant.post_axes, self.posts(env), count)
        steady = np.broadcast_to(self.plant.sign * evaluate(self.layout.steady_cost, env), count)
        costs = (
            np.nan_to_num(steady, posinf=0, neginf=0) + read @ self.ahead(np.zeros(count)).ravel()
        )
        costs = self.seamed(costs).ravel()

        def system(v: Vector) -> Vector:
            later = self.seamed(read @ self.ahead(v, paid=False).ravel()).ravel()
            return np.asarray(v - later + slow * v.mean())

        guess = start.ravel() - slow * start.mean()
        guess = guess + slow * np.median(costs - system(guess)) / (2 - self._beta)
        operator = sparse.linalg.LinearOperator((count, count), system, dtype=float)
        enough = 2e-6 * np.linalg.norm(costs - np.median(costs)) + 1e-14 * np.linalg.norm(costs)
        v, failed = sparse.linalg.gmres(
            operator, costs, guess, rtol=0, atol=enough, restart=20, maxiter=12
        )
        misses = [np.linalg.norm(costs - system(each)) for each in (guess, v) if failed]
        stalled = bool(misses and misses[1] > STALLED_FROM * misses[0])
        # For average cost, the gain. Otherwise the values are v + mean(v)/(1 − β).
        mean = slow * float(v.mean())
        level = mean if self.plant.criterion.beta == 1 else mean + mean / (1 - self._beta)
        return Solution(self.seamed(v - mean), level, stalled)

    def greedy(
        self,
        ahead: Vector,
        states: Columns,
        modes: Grid,
        ranged: Sequence[ActionVariable],
        cells: Env | None = None,
    ) -> Greedy:
        """At each state, among the actions that it allows or, if given, its whole cell does."""
        count = len(next(iter(states.values())))
        most, least = SCAN[len(ranged)]
        side = int(
            np.clip((SCANNED_POINTS / count / modes.size) ** (1 / max(len(ranged), 1)), least, most)
        )
        step = max(1, CHUNK_POINTS // (modes.size * side ** len(ranged)))

        def chunk(start: int) -> Greedy:
            here = slice(start, start + step)
            boxes = cells and {
                n: Interval(*(e[here, :, None] for e in box)) for n, box in cells.items()
            }
            return self._best(
                ahead,
                {n: x[here, None, None] for n, x in states.items()},
                modes,
                ranged,
                side,
                boxes,
            )

        return Greedy(
            *map(np.concatenate, zip(*in_threads(chunk, range(0, count, step)), strict=True))
        )

    def _best(
        self,
        ahead: Vector,
        states: Columns,
        modes: Grid,
        ranged: Sequence[ActionVariable],
        side: int,
        cells: Env | None,
    ) -> Greedy:
        """Scan each range, and then close in on the best point by halving steps."""
        shape = len(next(iter(states.values()))), modes.size
        listed = {name: values[None, :, None] for name, values in modes.centres().items()}
        low, high = np.array([action.span for action in ranged]).reshape(-1, 2).T
        digits = np.ceil(np.log10(ACTION_STEPS / (high - low)))

        def tried(points: Vector) -> tuple[Vector, Vector, Vector]:
            """The best point along the last axis but one, its cost, and if it is allowed."""
            up, down = 10.0 ** np.maximum(-digits, 0), 10.0 ** np.maximum(digits, 0)
            points = np.clip(np.round(points * down / up) * up / down, low, high)
            actions = listed | {action.name: points[..., at] for at, action in enumerate(ranged)}
            full = (*shape, points.shape[-2])
            costs = np.broadcast_to(
                np.nan_to_num(
                    self.q(ahead, states | actions), nan=1e200, posinf=1e200, neginf=1e200
                ),
                full,
            )
            if cells is None:
                truth = Interval.point(evaluate(self._allowed, states | actions))
            else:
                truth = enclose(
                    self._allowed, cells | {n: Interval.point(x) for n, x in actions.items()}
                )
            allowed = np.broadcast_to((truth.lo > 0) | (truth.hi < 0), full)
            at = np.where(allowed, costs, 1e201).argmin(axis=2)[..., None]
            best = np.take_along_axis(
                np.broadcast_to(points, (*full, len(ranged))), at[..., None], 2
            )
            costs, allowed = (np.take_along_axis(each, at, 2)[..., 0] for each in (costs, allowed))
            return best, costs, allowed

        def lattice(ticks: Sequence[float]) -> Vector:
            return np.array(list(itertools.product(ticks, repeat=len(ranged))))

        best, costs, allowed = tried(low + (high - low) * lattice(np.linspace(0, 1, side).tolist()))
        reach = (high - low) / max(side - 1, 1)
        while (reach > 10.0**-digits).any():
            reach = reach / 2
            best, costs, allowed = tried(best + reach * lattice([0.0, -1.0, 1.0]))
        chosen = np.where(allowed, costs, 1e201).argmin(axis=1)
        rows = np.arange(shape[0]), chosen
        return Greedy(
            chosen, best[:, :, 0], np.where(costs[rows] < 1e200, costs[rows], 0.0), allowed[rows]
        )

    def seamed(self, values: Vector) -> Vector:
        """The same at both ends of each axis that wraps."""
        values = values.reshape(self.sizes).copy()
        for index, axis in enumerate(self.plant.grid.axes):
            if axis.wraps:
                np.moveaxis(values, index, 0)[-1] = np.moveaxis(values, index, 0)[0]
        return values


def actions_of(best: Greedy, modes: Grid, ranged: Sequence[ActionVariable]) -> Columns:
    centres = best.centres[np.arange(best.modes.size), best.modes]
    listed = {name: values[best.modes] for name, values in modes.centres().items()}
    return listed | {action.name: centres[:, at] for at, action in enumerate(ranged)}


def alive_nodes(plant: Plant, stops: Stops | None) -> Vector:
    """For each node, the share of the cells around it in which a run goes on."""
    if stops is None:
        return np.ones(())
    alive = (1 - stops.surely / 2 - stops.possibly / 2).reshape(plant.grid.shape)
    return without_ends(plant, around_nodes(plant.grid, alive, lambda a, b: (a + b) / 2))


def around_nodes(grid: Grid, cells: Vector, join: Callable[[Vector, Vector], Vector]) -> Vector:
    """A node array, from the two cells beside each node on one axis after another."""
    for index, axis in enumerate(grid.axes):
        if axis.continuous:
            sides = (np.clip(np.arange(axis.size + 1) - k, 0, axis.size - 1) for k in (1, 0))
            cells = join(*[cells.take(side, index) for side in sides])
    return cells


def _expectation(stage: Stage) -> tuple[Vector, Vector]:
    """Under the nominal law: a matrix from the states' nodes to the posts', and the mean of c₁."""
    (points, _, cost), classes, noise = stage.at_nodes, stage.classes[True], stage.noise
    laws = [
        block.masses[own].T for block, own in zip(noise.blocks, noise.block_classes, strict=True)
    ]
    masses = reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), laws)[:, classes]
    shape = classes.size, int(np.prod([axis.nodes.size for axis in stage.states]))
    matrix = as_matrix(points, masses.ravel(), np.tile(np.arange(classes.size), stage.bins), shape)
    paid = stage.sign * (masses * cost.hi.reshape(masses.shape)).sum(axis=0)
    return matrix.toarray() if matrix.nnz > shape[0] * shape[1] / 5 else matrix, paid
