"""How a plant's work budget is shared among cells, posts, segments of actions and bins of noise."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wmdp_engine.choosing.limits import MAX_PLANT_ROWS
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.expressions import Expression
from wmdp_engine.trusted.models.pairs import Model, cost_expression, next_expressions
from wmdp_engine.trusted.models.plants.build import Plant

# By the number of continuous states: their cells, at an effort of 1, and each noise's bins.
CELLS = {0: 1, 1: 800, 2: 70_000, 3: 110_000, 4: 130_000}
BINS = {0: 400, 1: 400, 2: 96, 3: 64, 4: 48}
JOINT_BINS = 900
# For a probability, with at most one continuous state and with more.
BANDED_BINS = 900, 400
# With samples the data hold the bound up, and the slopes cost far more for each cell.
SAMPLED_SHARE = {1: 0.75, 2: 0.18, 3: 0.2, 4: 0.2}
ROWS, STAGE_ENTRIES, JOINT_STAGE_ENTRIES = 1.6e6, 2e7, 2.5e6
# The rungs on each side of a centre, by the number of ranges: on a small grid, and at least.
RUNGS = {0: (0, 0), 1: (32, 8), 2: (10, 5)}


def dimensions(model: Model) -> int:
    return sum(state.continuous for state in model.state)


def uncertain(model: Dynamics) -> bool:
    return bool(model.sampled_noise or model.unknowns or any(each.radius for each in model.noise))


def actions_only_pay(plant: Plant) -> bool:
    """As an order from a forecast does: several posts enter the cost, and nothing is carried."""
    model, layout = plant.system.model, plant.system.layout
    read = set[str]().union(*(each.names for each in next_expressions(model).values()))
    several = any(len(part.posts) > 1 and not part.images for part in layout.parts)
    return several and not any(action.name in read for action in model.action)


def most_bins(model: Dynamics, chance: bool = False) -> int:
    """For each noise. More cells never cost it resolution.

    A `chance` is backed up by products, whose work does not grow with the bins of a single band.
    """
    noise = {variable.name for variable in model.noise}
    expressions: list[Expression | None] = [
        cost_expression(model),
        *next_expressions(model).values(),
    ]
    together = max(len(each.names & noise) for each in expressions if each)
    together = together if model.independent_noise else len(noise)
    banded = chance and not any(each.radius or each.given for each in model.noise)
    sides = [state.cells or math.inf for state in model.state if state.continuous]
    useful = min(BANDED_BINS[dimensions(model) > 1], 5 * max(sides, default=math.inf))
    most = max(BINS[dimensions(model)], useful if banded else 0)
    return int(min(most, max(JOINT_BINS ** (1 / max(together, 1)), 3)))


def options(ranges: int, rungs: int) -> int:
    return int((2 * rungs + 2) ** ranges)


def rungs_for(ranges: int, pairs: float, effort: float = 1.0) -> int:
    """As many as the budget of rows allows, for this many cells × modes."""
    most, least = RUNGS[ranges]
    room = (max(effort, 1) * ROWS / 8 / pairs) ** (1 / max(ranges, 1)) / 2 - 1
    return int(np.clip(room, least, most * max(effort, 1) ** 0.5))


@dataclass(frozen=True)
class Budget:
    plant: Plant
    fixed: Mapping[str, int]
    """The cells of the continuous states that are not the engine's to choose."""

    def free_cells(self, effort: float) -> float:
        """For the other continuous states together."""
        model, plant = self.plant.system.model, self.plant
        count, ranges = dimensions(model), sum(action.ranged for action in model.action)
        discrete = math.prod(axis.size for axis in plant.grid.axes if not axis.continuous)
        share = SAMPLED_SHARE.get(count, 1) if uncertain(model) else 1
        per_cell = discrete * plant.actions.size * options(ranges, RUNGS[ranges][1])
        cells = min(
            effort * CELLS[count] * share,
            effort * CELLS[4] / discrete,
            min(effort * ROWS, MAX_PLANT_ROWS) / per_cell,
        )
        free = count - len(self.fixed)
        return float(
            min(
                cells ** (free / max(count, 1)),
                MAX_PLANT_ROWS / per_cell / math.prod(self.fixed.values()),
            )
        )

    def post_cells(self, cells: Mapping[str, int], effort: float) -> dict[int, int]:
        """By each continuous post's number: about as many as the states that it moves have."""
        plant, number = self.plant, 0
        wanted: dict[int, float] = {}
        typical = math.prod(cells.values()) ** (1 / len(cells)) if cells else effort * CELLS[1]
        stages = plant.stages[len(plant.stages) - len(plant.system.layout.parts) :]
        for stage in stages:
            own = [cells[axis.name] for axis in stage.states if axis.continuous]
            count = math.prod(own) ** (1 / len(own)) if own else typical
            free = [number + at for at, axis in enumerate(stage.posts) if axis.continuous]
            listed = math.prod(axis.size for axis in stage.posts if not axis.continuous)
            room = effort * JOINT_STAGE_ENTRIES / stage.bins / listed
            wanted |= dict.fromkeys(free, min(count, room ** (1 / max(len(free), 1))))
            number += len(stage.posts)
        others = math.prod(
            cells.get(a.name, a.size) for at, a in enumerate(plant.post_axes) if at not in wanted
        )
        room = effort * STAGE_ENTRIES / max((stage.bins for stage in stages), default=1) / others
        shrink = min(1.0, (room / math.prod(wanted.values())) ** (1 / max(len(wanted), 1)))
        return {at: max(2, int(count * shrink)) for at, count in wanted.items()}
