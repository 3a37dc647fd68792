"""A plant that has been solved backward over a horizon, on some grid."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from wmdp_engine.choosing.plant_sizes import dimensions
from wmdp_engine.choosing.simulation import RUNS, Runs
from wmdp_engine.search.plants.grids import Draft, cuts_of
from wmdp_engine.search.plants.proposing import at_nodes, greedy_cells
from wmdp_engine.search.plants.surrogate import Greedy, Solution, Surrogate, actions_of, alive_nodes
from wmdp_engine.trusted.arrays import Columns, Vector
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.expressions import evaluate
from wmdp_engine.trusted.models.final import final_expression
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.models.whole import staged_plant

# By the number of continuous states: how many steps may each take a whole plant's cells.
FULL_STEPS = {0: 10, 1: 10, 2: 3, 3: 2, 4: 2}

Best = Callable[[int, Surrogate, Vector], Vector]
"""(step, its surrogate, what lies ahead of each post) → the value at each node."""


@dataclass
class StagedDraft(Draft):
    """`surrogate` and `solution` are those of step 0."""

    staged: Staged[Plant]
    at: Callable[[int], Surrogate]
    shapes: Vector
    """Steps and the end × the nodes' axes."""
    greedy: list[Greedy]
    """For each step's cells."""

    @classmethod
    def over(cls, staged: Staged[Plant]) -> "StagedDraft":
        at, greedy = surrogates(staged), []

        def best(_: int, surrogate: Surrogate, ahead: Vector) -> Vector:
            greedy.append(greedy_cells(surrogate, ahead))
            return surrogate.greedy(ahead, surrogate.nodes, staged.actions, surrogate.ranged).costs

        shapes = shapes_of(staged, at, best)
        return cls(at(0), Solution(shapes[0], 0.0), staged, at, shapes, greedy[::-1])

    @property
    def model(self) -> Staged[Plant]:
        return self.staged

    @property
    def share_of_effort(self) -> float:
        full = FULL_STEPS[dimensions(self.plant.system.model)]
        return max(min(1.0, full / self.staged.criterion.steps), 0.05)

    @cached_property
    def runs(self) -> Runs:
        modes, ranged = self.plant.actions, self.surrogate.ranged
        return self.runs_under(_joined([actions_of(each, modes, ranged) for each in self.greedy]))

    def supplied_actions(self, problem: Problem, tables: Tables) -> Columns:
        supplied = staged_plant(problem, tables, self.plant).supplied
        assert supplied is not None
        return _joined([supplied(step).exported for step in range(len(self.greedy))])

    def cuts(
        self, cells: dict[str, int], effort: float, visited: Columns, weights: Vector
    ) -> dict[str, list[float]]:
        """Steps share their cuts, but for those whose posts have other ranges."""
        found, times = super().cuts(cells, effort, visited, weights), visited[STEP]
        for step in range(1, len(self.greedy)):
            if _spans(plant := self.staged.at(step)) != _spans(self.plant):
                # The runs may start after this step or end before it, so their nearest serves.
                rows = times == np.clip(step, times.min(), times.max())
                posts = self.at(step).posts({name: x[rows] for name, x in visited.items()})
                own = cuts_of(plant, posts, weights[rows] + 1e-9 / RUNS, cells, effort)
                found |= {f"{step}:{number}": cuts for number, cuts in own.items()}
        return found


def surrogates(staged: Staged[Plant]) -> Callable[[int], Surrogate]:
    first = Surrogate(staged.first)

    @lru_cache(1)
    def at(step: int) -> Surrogate:
        return first if (plant := staged.at(step)) is first.plant else Surrogate(plant)

    return at


def shapes_of(staged: Staged[Plant], at: Callable[[int], Surrogate], best: Best) -> Vector:
    first, end = at(0), staged.end.model
    assert isinstance(end, Dynamics)
    cost, sign = final_expression(end)
    final = np.nan_to_num(sign * evaluate(cost, first.nodes), posinf=0, neginf=0)
    shapes = [first.seamed(np.broadcast_to(final, math.prod(first.sizes)))]
    stops = staged.final_stops
    for step in reversed(range(staged.criterion.steps)):
        surrogate = at(step)
        ahead = surrogate.ahead(shapes[-1], alive=alive_nodes(first.plant, stops))
        values = np.nan_to_num(best(step, surrogate, ahead), posinf=0, neginf=0)
        shapes.append(first.seamed(np.broadcast_to(values, shapes[0].size)))
        stops = surrogate.plant.stops
    return np.array(shapes[::-1])


def supplied_shapes(staged: Staged[Plant], at: Callable[[int], Surrogate]) -> Vector:
    supplied = staged.supplied
    assert supplied is not None

    def followed(step: int, surrogate: Surrogate, ahead: Vector) -> Vector:
        return surrogate.q(ahead, surrogate.nodes | at_nodes(surrogate, supplied(step).exported))

    return shapes_of(staged, at, followed)


def _joined(steps: list[Columns]) -> Columns:
    return {name: np.concatenate([each[name] for each in steps]) for name in steps[0]}


def _spans(plant: Plant) -> list[tuple[float, float]]:
    return [(axis.low[0], axis.high[-1]) for axis in plant.post_axes]
