"""The shaped `bracket`, whose error is of second order in the size of a cell.

Take any continuous v. With the residual r of `choices` as its cost, a policy's value is its old
one less v: the terms in v telescope, and a gain does not change at all. So the ordinary bracket on
those costs bounds J − v, and v cancels in the loss. A v of 0 gives the plain bracket.
"""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.bounds.bracket import backed_up, best_of, bound_from, require_vector
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.choices import Choices, Residuals
from wmdp_engine.trusted.models.plants.reach import cell_maxima
from wmdp_engine.trusted.rounding import Side, sum_error


class ShapedWitness(NamedTuple):
    shape: Vector
    """v, at the grid's nodes."""
    lower: Vector
    upper: Vector


class Bounded(NamedTuple):
    """One side of a bracket on the residuals."""

    residuals: Residuals
    values: Vector


def nodes_of(plant: Plant, shape: Vector) -> Vector:
    sizes = [axis.nodes.size for axis in plant.grid.axes]
    require_vector(shape, int(np.prod(sizes)))
    nodes = shape.reshape(sizes)
    for index, axis in enumerate(plant.grid.axes):
        if axis.wraps and (nodes.take(0, index) != nodes.take(-1, index)).any():
            raise WitnessError(f"the shape must be the same at both ends of '{axis.name}'")
    return nodes


def evaluated(residuals: Residuals, v: Vector, side: Side, among: Mask) -> Vector:
    """As `bracket.value_bound`, on these costs."""
    require_vector(v, len(among))
    return bound_from(residuals.plant, v, best_of(residuals, v, side, among), side)


def bounded(choices: Choices, witness: ShapedWitness, side: Side) -> Bounded:
    """LOWER: no policy within the choices costs less than v + this. UPPER: none costs more."""
    residuals = choices.residuals(nodes_of(choices.plant, witness.shape), side)
    v = witness.lower if side is Side.LOWER else witness.upper
    return Bounded(residuals, evaluated(residuals, v, side, choices.allowed[1]))


def over_cells(plant: Plant, added: Vector, taken: Vector | None = None) -> Interval:
    """What one shape, less another, adds to a value in each cell. It adds nothing to a gain."""
    if not (isinstance(plant.criterion, Endless) and plant.criterion.ranks_states):
        return Interval.point(np.zeros(plant.grid.size))
    nodes = nodes_of(plant, added) - (0.0 if taken is None else nodes_of(plant, taken))
    lost = sum_error() * np.abs(nodes)
    low, high = (cell_maxima(plant.grid.axes, each + lost).ravel() for each in (-nodes, nodes))
    return Interval(-low, high)


def mode_gaps(low: Bounded, high: Bounded, allowed: Mask, modes: int) -> Vector:
    """Cells × modes: at least Q*(x, π) less the best Q*(x, ·) in that mode. For discounted cost.

    Both sides must have the same shape v, which then cancels.
    """
    least = backed_up(low.residuals, low.values, Side.LOWER, allowed)
    own = high.residuals.q(high.values, Side.UPPER)
    gaps = own[:, None] - least.reshape(len(own), modes, -1).min(axis=2)
    return np.asarray(np.nextafter(gaps, np.inf))
