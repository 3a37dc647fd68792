"""`paired` on a plant over a horizon: the slopes of J*, from the final cost's backward.

A step's brackets follow from the next step's in one round of `bounds.slopes`. They are never
intersected with another step's, as each step has a J* of its own.
"""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.plant_check import disadvantage_of, started_slopes
from wmdp_engine.trusted.bounds.slopes import (
    Later,
    moved_states,
    slope_segments,
    where_stopped,
    without_slope,
)
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.expressions import Env, Interval, gradient
from wmdp_engine.trusted.models.final import final_expression
from wmdp_engine.trusted.models.pairs import pair_env
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.sums import negated, size
from wmdp_engine.trusted.models.staged import Staged, model_varies
from wmdp_engine.trusted.rounding import LARGEST_COST
from wmdp_engine.trusted.space.grid import Grid


class StepSlopesWitness(NamedTuple):
    """Those of a `SlopesWitness`, for each step."""

    centres: Vector
    offsets: Vector
    feedbacks: Vector


def final_slopes(model: Staged[Plant]) -> Later | Unavailable:
    steps = range(model.criterion.steps if model_varies(model.problem) else 1)
    models, end = [model.problem.at(step).model for step in steps], model.end.model
    assert isinstance(end, Dynamics)
    moved = moved_states(model.first, [each for each in models if isinstance(each, Dynamics)])
    if isinstance(moved, Unavailable):
        return moved
    (cost, sign), names, grid = final_expression(end), [a.name for a in moved], model.first.grid
    if why := without_slope(cost, names):
        return why
    brackets = []
    for slope in gradient(cost, pair_env(grid, Grid(()), "high"), names)[1]:
        each = Interval(*(np.broadcast_to(x, (grid.size, 1))[:, 0] for x in slope))
        brackets.append(where_stopped(each if sign > 0 else negated(each), model.final_stops))
    if not all((size(each) < LARGEST_COST**0.25).all() for each in brackets):
        return Unavailable(
            f"{cost.place} can jump, or has no bounded slope; smooth it, as with clip()"
        )
    return Later(moved, brackets)


class StepSlopes:
    """The brackets at the earliest step that has been backed up so far."""

    def __init__(self, model: Staged[Plant], witness: StepSlopesWitness | None) -> None:
        self._model, self._witness = model, witness
        self._later = final_slopes(model) if witness else Unavailable("the witness has no slopes")
        if witness and {len(each) for each in witness} != {model.criterion.steps}:
            raise WitnessError("the slopes' segments and feedbacks are needed for each step")

    @property
    def unavailable(self) -> Unavailable | None:
        return self._later if isinstance(self._later, Unavailable) else None

    def back_up(self, step: int, policy: Env, modes: Indices, gaps: Vector | None) -> Vector | None:
        """At least the policy's disadvantage in each cell, unless the bound does not apply."""
        if not self._witness or isinstance(self._later, Unavailable):
            return None
        plant, (centres, offsets, feedbacks) = (
            self._model.at(step),
            (x[step] for x in self._witness),
        )
        slopes = started_slopes(plant, slope_segments(plant, centres, offsets), gaps, self._later)
        if isinstance(slopes, Unavailable):
            self._later = slopes
            return None
        found = disadvantage_of(slopes, policy, modes, gaps)
        slopes.narrow(feedbacks)
        self._later = self._later._replace(brackets=slopes.brackets)
        return found
