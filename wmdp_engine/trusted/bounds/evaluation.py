"""Both ends of a given policy's own cost, with no optimum.

The policy is the model's supplied one. This is the bracket, with the policy's actions in place of
all that are allowed.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.bracket import value_bound
from wmdp_engine.trusted.bounds.horizon.backward import backward, joined
from wmdp_engine.trusted.bounds.horizon.plant import Relative, ShapesWitness
from wmdp_engine.trusted.bounds.plant_check import supplied_choices
from wmdp_engine.trusted.bounds.shaped import ShapedWitness, bounded, with_shape
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.models.abstraction import Bracketed, Frame
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side


class End(NamedTuple):
    values: Vector
    """For each cell, in the sign of costs."""
    cost_range: tuple[float, float]
    """Of one step. Where a run can stop it holds 0, which each later step then counts as."""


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
        case Staged(), _ if model.supplied:
            shapes = arrays[f"{name}_shape"] if isinstance(model.first, Plant) else None
            steps = list(_on_cells(model, side) if shapes is None else _shaped(model, shapes, side))
            least, most = np.transpose([each.cost_range for each in steps])
            return End(joined([each.values for each in steps]), (least.min(), most.max()))
        case Bracketed(), Endless() if model.supplied:
            values = value_bound(model, arrays[name], side, model.supplied.mask)
            return End(values, _with_stops(model, model.cost_range))
        case Plant(), Endless() if model.supplied:
            choices, shape, v = supplied_choices(model), arrays[f"{name}_shape"], arrays[name]
            found = bounded(choices, ShapedWitness(shape, v, v), side)
            values = with_shape(model, shape, found.going_on(side, choices), side)
            return End(values, _with_stops(model, found.residuals.cost_range))
    raise WitnessError("no policy can be evaluated in this model")


def _on_cells(model: Staged[Bracketed], side: Side) -> Iterator[End]:
    """From the last step to the first."""
    supplied, steps = model.supplied, reversed(range(model.criterion.steps))
    assert supplied is not None
    for backed, step in zip(backward(model, side, lambda k: supplied(k).mask), steps, strict=True):
        built = model.at(step)
        yield End(backed.values, _with_stops(built, built.cost_range))


def _shaped(model: Staged[Plant], shapes: Vector, side: Side) -> Iterator[End]:
    assert model.supplied is not None
    relative = Relative(model, ShapesWitness(shapes), side)
    for step in reversed(range(model.criterion.steps)):
        choices = supplied_choices(model.at(step), model.supplied(step))
        cost_range = relative.back_up(step, choices).residuals.cost_range
        values = with_shape(choices.plant, shapes[step], relative.going_on, side)
        yield End(values, _with_stops(choices.plant, cost_range))


def _with_stops(model: Frame, cost_range: tuple[float, float]) -> tuple[float, float]:
    least, most = cost_range
    return (min(least, 0.0), max(most, 0.0)) if model.stops else cost_range
