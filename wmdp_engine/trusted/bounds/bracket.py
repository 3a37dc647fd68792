"""The `bracket`: bounds on the optimum and on a policy's cost, from any two vectors.

Read a vector v as a function of the state that is constant on each cell. By the seam, every
allowed action has T v − v ≥ (the least Qlo(v)) − v at each state of a cell, and the policy has
T v − v ≤ Qhi(v) − v at its action. The criterion turns such an inequality into a bound.
"""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.criteria import Criterion, Ending, Stationary, Total
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.models.abstraction import Abstraction, Backups, Bracketed, Stops
from wmdp_engine.trusted.rounding import LARGEST_WITNESS, Side


class BracketWitness(NamedTuple):
    lower: Vector
    upper: Vector


class StepsWitness(NamedTuple):
    steps: Vector
    """τ, for total cost."""


def require_finite(v: Vector) -> None:
    if not (np.abs(v) < LARGEST_WITNESS).all():
        raise WitnessError("a vector of the witness is not finite")


def require_vector(v: Vector, size: int) -> None:
    if v.dtype != np.float64:
        raise WitnessError("a vector of the witness has the wrong type of number")
    if v.shape != (size,):
        raise WitnessError("a vector of the witness needs one entry for each cell, or couple")
    require_finite(v)


def backed_up(backups: Backups, v: Vector, side: Side, among: Mask) -> Vector:
    """Q as cells × actions; outside the mask, the value that the side's extreme ignores."""
    if 4 * np.count_nonzero(among) > 3 * among.size:
        return np.where(among, backups.q(v, side).reshape(among.shape), -side * np.inf)
    q = np.full(among.shape, -side * np.inf)
    q[among] = backups.q(v, side, np.flatnonzero(among))
    return q


def value_bound(
    model: Bracketed, v: Vector, side: Side, among: Mask, ending: Ending | None = None
) -> Vector:
    """LOWER: no policy within the mask costs less. UPPER: none costs more."""
    require_vector(v, model.grid.size)
    return bound_from(
        model.criterion, model.stops, v, best_of(model.backups, v, side, among), side, ending
    )


def best_of(backups: Backups, v: Vector, side: Side, among: Mask) -> Vector:
    """For each cell, the least Qlo or the largest Qhi within the mask."""
    return np.asarray(side * (side * backed_up(backups, v, side, among)).max(axis=1))


def going_on(
    backups: Backups, stops: Stops | None, bound: Vector, side: Side, among: Mask
) -> Vector:
    """From a checked bound, one for those states of each cell at which the run does not stop."""
    return bound if stops is None else best_of(backups, bound, side, among)


def unless_ended(loss: Vector, stops: Stops | None) -> Vector:
    """A state at which the run stops loses nothing."""
    return np.where(stops.surely, 0.0, np.maximum(loss, 0.0)) if stops else loss


def bound_from(
    criterion: Criterion,
    stops: Stops | None,
    v: Vector,
    backed: Vector,
    side: Side,
    ending: Ending | None = None,
) -> Vector:
    """From v and its backup. A run may stop at once, and so cannot count on a negative excess."""
    if not isinstance(criterion, Stationary):
        raise WitnessError("one backup bounds nothing under this criterion")
    if stops is None or ending is not None:
        return criterion.bound(v, side * (backed - v), side, ending)
    excess = np.maximum(side * (stops.applied(backed, side) - v), 0.0)
    return stops.applied(criterion.bound(v, excess, side, None), side)


def checked_ending(model: Abstraction, witness: StepsWitness) -> Ending:
    """If τ ≥ 0 and τ ≥ 1 + E[τ] under every action, no policy takes more than τ steps on average.

    For τ, less the steps taken so far, is then a supermartingale.
    """
    stopping, steps = model.stopping(), witness.steps
    if stopping is None or not isinstance(model.criterion, Total):
        raise WitnessError("τ belongs to the total criterion alone")
    require_vector(steps, model.grid.size)
    needed = backed_up(stopping.steps, steps, Side.UPPER, model.allowed_somewhere).max(axis=1)
    if not np.where(stopping.terminal, steps == 0, (steps >= 0) & (needed <= steps)).all():
        raise WitnessError("τ does not bound the number of steps to a terminal state")
    return Ending(stopping.terminal, steps)
