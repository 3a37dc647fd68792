"""The work budget of a plant on plain cells: cells, posts, and options for ranges of actions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmdp_engine.choosing.limits import MAX_DECISIONS, MAX_PLANT_ROWS
from wmdp_engine.choosing.plant_sizes import STAGE_ENTRIES, dimensions, uncertain
from wmdp_engine.trusted.criteria import Total
from wmdp_engine.trusted.documents.parts import ActionVariable
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.expressions import linear_form
from wmdp_engine.trusted.models.pairs import allowed_expression
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.staged import model_varies

# The most cells at an effort of 1, by the number of continuous states.
CELLS = {0: 1, 1: 1200, 2: 6e5, 3: 4.5e5, 4: 4e5}
FEWEST_CELLS = {0: 1, 1: 200, 2: 900, 3: 2000, 4: 4000}
# A cell takes as long as this many of its rows, for its part in the stages and in the decisions.
# With no limit on steps most sweeps read one row of each cell, so there it counts for more.
CELL_ROWS, ENDLESS_CELL_ROWS = 25, 100
# Rows of all sweeps together, and how many sweeps a search with no limit on steps counts as.
WORK, ENDLESS_SWEEPS, TOTAL_SWEEPS = 1.2e8, 30, 120
MOST_ROWS = 2 * MAX_PLANT_ROWS
# With samples the data hold the bound up, and advice solves many times.
SAMPLED_SHARE = 0.15
# A step that has its own model costs this many sweeps.
OWN_MODEL_SWEEPS = 4
# The least and the most points of each range of actions, by the number of ranges.
POINTS = {0: (1, 1), 1: (9, 101), 2: (7, 41)}
CELLS_TO_A_POINT = 5
POSTS_TO_A_CELL, SPARE_POSTS, STAGE_OUTCOMES = 2.0, 2e4, 2e6


@dataclass(frozen=True)
class PlainBudget:
    problem: Problem
    plant: Plant
    fixed: Mapping[str, int]
    """The cells of the continuous states that are not the engine's to choose."""
    effort: float

    @cached_property
    def points(self) -> dict[str, int]:
        """Their error is of second order in the spacing, so they can be far fewer than cells."""
        ranged, count = self._ranged, dimensions(self.plant.system.model)
        if not ranged:
            return {}
        rows = min(self._rows, MAX_PLANT_ROWS) / self._listed_cells / self.plant.actions.size / 2
        side = (rows / CELLS_TO_A_POINT**count) ** (1 / (count + len(ranged)))
        if len(self.fixed) == count:
            side = (rows / math.prod(self.fixed.values())) ** (1 / len(ranged))
        odd = int(np.clip(side, *POINTS[len(ranged)]) - 1) // 2 * 2 + 1
        return {action.name: odd for action in ranged}

    @cached_property
    def segments(self) -> dict[str, int]:
        return {
            a.name: 1 if self._only_shifts(a) else self.points[a.name] - 1 for a in self._ranged
        }

    @property
    def free_cells(self) -> float:
        """For the other continuous states together."""
        count, options = dimensions(self.plant.system.model), self._options
        each = options + (CELL_ROWS if self.problem.criterion.steps else ENDLESS_CELL_ROWS)
        wanted = min(self._rows / each, self.effort * CELLS[2])
        wanted = min(wanted / self._listed_cells, self.effort * CELLS[count])
        if count == 1:
            # With no other axis to share it, a stage's work is the square of the cells.
            wanted = min(
                wanted, self.effort * CELLS[1] * (ENDLESS_SWEEPS * 4 / self._sweeps) ** 0.5
            )
        wanted = max(wanted, FEWEST_CELLS[count] * min(1, ENDLESS_SWEEPS / self._sweeps) ** 0.5)
        most = min(MOST_ROWS / options, MAX_DECISIONS / (self.problem.criterion.steps or 1))
        # Edges on thresholds may add a few cells.
        room = 0.8 * most / self._listed_cells / math.prod(self.fixed.values())
        return float(min(wanted ** (1 - len(self.fixed) / max(count, 1)), room))

    def post_cells(self, cells: int, effects: Mapping[int, float]) -> dict[int, int]:
        """By each continuous post's number, from how much the value changes along it."""
        plant, count = self.plant, dimensions(self.plant.system.model)
        others = math.prod(
            (cells / self._listed_cells) ** (1 / count) if axis.continuous else axis.size
            for at, axis in enumerate(plant.post_axes)
            if at not in effects
        )
        # Where the cells are few, finer posts cost next to nothing.
        fine = (4.0**count * cells) ** max(len(effects) / count, 1) if count else max(cells, 1000)
        spare = min(SPARE_POSTS / self._sweeps**0.5, fine)
        total = max(POSTS_TO_A_CELL * cells, spare * min(self.effort, 1))
        if slow := [stage.bins for stage in plant.stages if not stage.has_one_band]:
            total = min(total, self.effort * STAGE_ENTRIES * 5 / self._sweeps / max(slow))
        wanted = dict(zip(effects, shared(total / others, [*effects.values()]), strict=True))
        number = 0
        for stage in plant.stages[len(plant.stages) - len(plant.system.layout.parts) :]:
            own = [at for at in range(number, number + len(stage.posts)) if at in effects]
            room = max(self.effort, 0.1) * STAGE_OUTCOMES / stage.bins
            room /= math.prod(axis.size for axis in stage.posts if not axis.continuous)
            shrink = min(1.0, room / math.prod(wanted[at] for at in own)) ** (1 / max(len(own), 1))
            wanted |= {at: max(2, int(wanted[at] * shrink)) for at in own}
            number += len(stage.posts)
        return wanted

    @property
    def _ranged(self) -> list[ActionVariable]:
        return [action for action in self.plant.system.model.action if action.ranged]

    @property
    def _listed_cells(self) -> int:
        return math.prod(axis.size for axis in self.plant.grid.axes if not axis.continuous)

    @property
    def _options(self) -> int:
        own = math.prod(self.points.values()) + bool(self.points) * math.prod(
            self.segments.values()
        )
        return self.plant.actions.size * own

    @cached_property
    def _sweeps(self) -> float:
        if steps := self.problem.criterion.steps:
            return (steps + 1) * (OWN_MODEL_SWEEPS if model_varies(self.problem) else 1)
        return TOTAL_SWEEPS if isinstance(self.plant.criterion, Total) else ENDLESS_SWEEPS

    @property
    def _rows(self) -> float:
        """In one sweep."""
        share = SAMPLED_SHARE if uncertain(self.plant.system.model) else 1
        return self.effort * share * WORK / self._sweeps

    def _only_shifts(self, action: ActionVariable) -> bool:
        """Whether the action's whole range gives a box of posts that holds nothing more."""
        system = self.plant.system
        if action.name in system.layout.steady_cost.names | allowed_expression(system.model).names:
            return False
        moved = [post for post in system.layout.posts if action.name in post.expression.names]
        forms = [None if p.fit else linear_form(p.expression, [action.name]) for p in moved]
        return len(moved) < 2 and all(form and not form[1][action.name].names for form in forms)


def shared(cells: float, effects: list[float]) -> list[int]:
    """An axis errs by its effect over its number of cells, and equal errors have the least sum."""
    if not effects:
        return []
    logs = np.log(np.array(effects) + 0.03 * max(effects) + 1e-300)
    counts = max(cells, 1.0) ** (1 / len(effects)) * np.exp(logs - logs.mean())
    if counts.min() < 2 < counts.max():
        least = int(counts.argmin())
        rest = shared(cells / 2, effects[:least] + effects[least + 1 :])
        return [*rest[:least], 2, *rest[least:]]
    return [max(2, int(count)) for count in counts]
