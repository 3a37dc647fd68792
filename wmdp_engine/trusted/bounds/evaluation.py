"""Both ends of a given policy's own cost, with no optimum.

The policy is the model's supplied one. This is the bracket, with the policy's actions in place of
all that are allowed.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.bracket import value_bound
from wmdp_engine.trusted.bounds.horizon.backward import backward, joined
from wmdp_engine.trusted.bounds.plant_check import supplied_choices
from wmdp_engine.trusted.bounds.shaped import ShapedWitness, bounded, over_cells
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.models.abstraction import Bracketed, Frame
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side, shifted


class End(NamedTuple):
    values: Vector
    """For each cell, in the sign of costs."""
    cost_range: tuple[float, float]
    """Of one step of a run that goes on."""


def policy_ends(model: Frame, arrays: Mapping[str, Vector]) -> tuple[End, End]:
    """The lower end and the upper. Any arrays that this accepts give true bounds."""
    return policy_end(model, arrays, Side.LOWER), policy_end(model, arrays, Side.UPPER)


def policy_end(model: Frame, arrays: Mapping[str, Vector], side: Side) -> End:
    """It reads the arrays whose names begin with the side's."""
    found = _end(model, arrays, side, side.name.lower())
    if not np.isfinite(found.values).all():
        raise WitnessError("the witness gives no finite bound on the policy")
    return found


def _end(model: Frame, arrays: Mapping[str, Vector], side: Side, name: str) -> End:
    match model, model.criterion:
        case Staged(first=Bracketed(), supplied=supplied), _ if supplied:
            values, ranges = [], []
            steps = reversed(range(model.criterion.steps))
            for backed, step in zip(
                backward(model, side, lambda k: supplied(k).mask), steps, strict=True
            ):
                values.append(backed.values)
                ranges += model.at(step).cost_range
            return End(joined(values), (min(ranges), max(ranges)))
        case Bracketed(), Endless() if model.supplied:
            return End(
                value_bound(model, arrays[name], side, model.supplied.mask), model.cost_range
            )
        case Plant(), Endless() if model.supplied:
            shape, v = arrays[f"{name}_shape"], arrays[name]
            residuals, rest = bounded(supplied_choices(model), ShapedWitness(shape, v, v), side)
            added = over_cells(model, shape)[side is Side.UPPER]
            return End(shifted(added, side * rest, side), residuals.cost_range)
    raise WitnessError("no policy can be evaluated in this model")
