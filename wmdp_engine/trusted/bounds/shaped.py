"""The shaped `bracket`, whose error is of second order in the size of a cell.

Take any continuous v. With the residual r of `choices` as its cost, a policy's value is its old
one less v: the terms in v telescope, and a gain does not change at all. So the ordinary bracket on
those costs bounds J − v, and v cancels in the loss. A v of 0 gives the plain bracket.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.bounds.bracket import (
    backed_up,
    best_of,
    bound_from,
    going_on,
    require_vector,
)
from wmdp_engine.trusted.criteria import Average
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Stops
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.choices import Choices, Residuals
from wmdp_engine.trusted.models.plants.reach import cell_maxima
from wmdp_engine.trusted.rounding import Side, shifted, sum_error


class ShapedWitness(NamedTuple):
    shape: Vector
    """v, at the grid's nodes."""
    lower: Vector
    upper: Vector


class Bounded(NamedTuple):
    """One side of a bracket on the residuals."""

    residuals: Residuals
    values: Vector

    def going_on(self, side: Side, choices: Choices) -> Vector:
        stops, among = choices.plant.stops, choices.allowed[1]
        return going_on(self.residuals, stops, self.values, side, among)


def nodes_of(plant: Plant, shape: Vector) -> Vector:
    sizes = [axis.nodes.size for axis in plant.grid.axes]
    require_vector(shape, int(np.prod(sizes)))
    nodes = shape.reshape(sizes)
    for index, axis in enumerate(plant.grid.axes):
        if axis.wraps and (nodes.take(0, index) != nodes.take(-1, index)).any():
            raise WitnessError(f"the shape must be the same at both ends of '{axis.name}'")
    return nodes


def residuals_of(
    choices: Choices, shape: Vector, side: Side, later: Vector | None = None
) -> Residuals:
    """The backups of J − v. Under a horizon, `later` is the next step's v.

    Beyond a range that stops, J is 0. So the residual is taken for a v that falls to 0 at such
    ends, and the expectation of what that takes from v is added back.
    """
    plant = choices.plant
    ahead = nodes_of(plant, shape if later is None else later)
    ending = without_ends(plant, ahead)
    residuals = choices.residuals(nodes_of(plant, shape), side, ending)
    if (ending == ahead).all():
        return residuals
    low, high = over_cells(plant, (ahead - ending).ravel())
    return replace(residuals, costs=residuals.q(high if side is Side.UPPER else low, side))


def without_ends(plant: Plant, nodes: Vector) -> Vector:
    """With 0 at the ends of each continuous range that stops."""
    nodes = nodes.copy()
    for index, axis in enumerate(plant.grid.axes):
        if axis.continuous and plant.padding.margins[index]:
            np.moveaxis(nodes, index, 0)[[0, -1]] = 0.0
    return nodes


def stops_less(plant: Plant, stops: Stops | None, shape: Vector) -> Stops | None:
    """Those of J − v."""
    return stops and stops.less(over_cells(plant, shape))


def evaluated(
    residuals: Residuals, v: Vector, side: Side, among: Mask, stops: Stops | None = None
) -> Vector:
    """As `bracket.value_bound`, on these costs."""
    require_vector(v, len(among))
    backed = best_of(residuals, v, side, among)
    return bound_from(residuals.plant.criterion, stops, v, backed, side)


def bounded(choices: Choices, witness: ShapedWitness, side: Side) -> Bounded:
    """LOWER: no policy within the choices costs less than v + this. UPPER: none costs more."""
    plant, residuals = choices.plant, residuals_of(choices, witness.shape, side)
    v = witness.lower if side is Side.LOWER else witness.upper
    stops = stops_less(plant, plant.stops, witness.shape)
    return Bounded(residuals, evaluated(residuals, v, side, choices.allowed[1], stops))


def with_shape(plant: Plant, shape: Vector, values: Vector, side: Side) -> Vector:
    """A bound on J, from one on J − v at the states that go on."""
    low, high = over_cells(plant, shape)
    return plant.stopped(shifted(high if side is Side.UPPER else low, side * values, side), side)


def over_cells(plant: Plant, added: Vector, taken: Vector | None = None) -> Interval:
    """What one shape, less another, adds to a value in each cell. It adds nothing to a gain."""
    if isinstance(plant.criterion, Average):
        return Interval.point(np.zeros(plant.grid.size))
    nodes = nodes_of(plant, added) - (0.0 if taken is None else nodes_of(plant, taken))
    lost = sum_error() * np.abs(nodes)
    low, high = (cell_maxima(plant.grid.axes, each + lost).ravel() for each in (-nodes, nodes))
    return Interval(-low, high)


def mode_gaps(low: Bounded, high: Bounded, allowed: Mask, modes: int) -> Vector:
    """Cells × modes: at least Q*(x, π) less the best Q*(x, ·) in that mode. Not for average cost.

    Both sides must have the same shape v, which then cancels. Their values are the next step's.
    """
    least = backed_up(low.residuals, low.values, Side.LOWER, allowed)
    own = high.residuals.q(high.values, Side.UPPER)
    gaps = own[:, None] - least.reshape(len(own), modes, -1).min(axis=2)
    return np.asarray(np.nextafter(gaps, np.inf))
