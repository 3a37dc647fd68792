"""Where a run of a model with variables stops: on `avoid`, on `reach`, or in a `terminal` state.

Where several hold, the first of those counts. Like `allowed`, a condition reads a state as a float
that the state's cell owns: the one at or below it or, just past an edge that is closed, above it.
"""

from collections.abc import Iterator

import numpy as np

from wmdp_engine.trusted.arrays import Mask
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.models import Dynamics, Transitions
from wmdp_engine.trusted.documents.objective import Criterion
from wmdp_engine.trusted.errors import ProblemError, Unavailable
from wmdp_engine.trusted.expressions import Expression, Interval, bind, enclose, enclose_open
from wmdp_engine.trusted.models.abstraction import Stops
from wmdp_engine.trusted.space.grid import Grid
from wmdp_engine.trusted.space.padding import Padding

VALUES_JUMP = Unavailable("the formulas need runs that do not stop, as the value jumps there")


def stop_conditions(
    model: Dynamics | Transitions, objective: Criterion
) -> Iterator[tuple[Expression, float]]:
    """In the order in which they count, each with what a run pays there."""
    meaning, states = objective.meaning, {state.name: state.names for state in model.state}
    chance = isinstance(meaning, Probability) and meaning
    for text, place, payoff in (
        (objective.avoid, "criterion.avoid", 0.0),
        (objective.reach, "criterion.reach", chance.success if chance else 0.0),
        (model.terminal, "model.terminal", chance.undecided if chance else 0.0),
    ):
        if isinstance(text, str):
            yield bind(text, place, states, model.constants), payoff


def stops_of(model: Dynamics | Transitions, objective: Criterion, grid: Grid) -> Stops | None:
    """None where no run can end. The model has been through `Problem.at`."""
    if not (model.can_stop or isinstance(objective.meaning, Probability)):
        return None
    surely, possibly = np.zeros((2, *grid.shape), bool)
    least, most = np.full(grid.shape, np.inf), np.full(grid.shape, -np.inf)
    for condition, payoff in stop_conditions(model, objective):
        # Both hold the cell's floats. Arithmetic on the last of those may round onto a threshold.
        floats, reals = enclose(condition, grid.floats()), enclose_open(condition, grid.spans())
        low, high = np.maximum(floats.lo, reals.lo), np.minimum(floats.hi, reals.hi)
        if (undefined := np.isnan(low + high) & ~surely).any():
            raise ProblemError(
                f"{condition.place} is undefined at {grid.describe(int(undefined.argmax()))}; look "
                "for a division by 0, a root or logarithm of a negative number or an index outside "
                "its list"
            )
        counts = ((low != 0) | (high != 0)) & ~surely
        least, most = (
            np.where(counts, pick(end, payoff), end)
            for pick, end in ((np.minimum, least), (np.maximum, most))
        )
        surely, possibly = surely | (low > 0) | (high < 0), possibly | counts
    payoffs = (np.where(possibly, end, 0.0).ravel() for end in (least, most))
    return Stops(surely.ravel(), possibly.ravel(), Interval(*payoffs))


def going_on(stops: Stops | None, grid: Grid) -> Mask:
    """The cells in which a run may go on. Nothing is demanded of the others."""
    return np.ones(grid.size, bool) if stops is None else ~stops.surely


def stopping_ranges(model: Dynamics | Transitions) -> dict[str, float]:
    """The states that stop beyond their range, each with its `model_error`."""
    errors = model.model_errors if isinstance(model, Dynamics) else {}
    stopping = (state for state in model.state if state.outside == "stop" and not state.names)
    return {state.name: errors.get(state.name, 0.0) for state in stopping}


def padding_of(model: Dynamics | Transitions, grid: Grid) -> Padding:
    return Padding.of(grid, stopping_ranges(model), deep=isinstance(model, Transitions))
