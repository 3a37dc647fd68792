"""Why a state's total cost has no bound, and what to do about it."""

import numpy as np

from wmdp_engine.search.ending.bracket import Bracket
from wmdp_engine.trusted.arrays import Mask
from wmdp_engine.trusted.bounds.ending import is_known
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.abstraction import Bracketed
from wmdp_engine.trusted.models.finite.build import GivenAbstraction, IntervalAbstraction
from wmdp_engine.trusted.models.logs.build import LogAbstraction

OTHER_CRITERIA = "use the discounted or the horizon criterion"


def require_optimum(model: Bracketed, found: Bracket, place: str = "model") -> None:
    elsewhere = "; or name other states in `start`" * (model.start is None)
    if state := _start_in(model, found.lower.standing > 0):
        raise ProblemError(
            f"{place}: {state} can loop for ever under every policy, so its total cost is "
            f"infinite; give it a sure way to a `terminal` state, or make it one{elsewhere}. For "
            "the chance of ending, use the probability criterion"
        )
    if state := _start_in(model, found.gaining):
        raise ProblemError(f"{place}: {_gaining(model, state)}")
    if state := _start_in(model, found.unending) or _start_in(model, found.upper.standing < 0):
        raise ProblemError(f"{place}: {_unending(model, state, 'any policy')}{elsewhere}")
    if state := _start_in(model, found.lower.standing < 0):
        raise ProblemError(
            f"{place}: from {state} a policy can get to a loop whose costs cancel, or nearly, and "
            "rounding cannot show that it gains nothing; add a small cost to each step, or "
            f"{OTHER_CRITERIA}"
        )


def require_policy(model: Bracketed, found: Bracket, place: str) -> None:
    if state := _start_in(model, found.lower.standing > 0):
        raise ProblemError(
            f"{place}: under the policy {state} can loop for ever, so its total cost is infinite; "
            "change the policy, or use the probability criterion for its chance of ending"
        )
    if state := _start_in(model, found.unending) or _start_in(model, found.upper.standing < 0):
        raise ProblemError(f"{place}: {_unending(model, state, 'the policy')}")


def unbounded_states(model: Bracketed, best: Bracket, own: Bracket) -> list[str]:
    """A warning, if there are any."""
    cells = np.flatnonzero((best.lower.standing != 0) | (own.upper.standing != 0))
    if not cells.size:
        return []
    return [
        f"the total cost may be infinite from {cells.size:,} of {model.grid.size:,} states, such "
        f"as {_named(model, int(cells[0]))}, so they get an action but no bound; from the start "
        "states the policy never goes there"
    ]


def _gaining(model: Bracketed, state: str) -> str:
    loop = f"from {state} a policy can get to a loop that"
    if is_known(model.motion()):
        return (
            f"{loop} gains without limit, so the best total is infinite; remove the gain, or "
            f"{OTHER_CRITERIA}"
        )
    narrow = "gather more data or use more `cells`"
    if isinstance(model, GivenAbstraction):
        narrow = f"narrow {_leeway(model)[1]}"
    return (
        f"{loop} may gain without limit, so the best total may be infinite; if every such loop "
        f"ends, {narrow}; otherwise remove the gain, or {OTHER_CRITERIA}"
    )


def _unending(model: Bracketed, state: str, policy: str) -> str:
    if is_known(model.motion()):
        return f"from {state} runs are too long to count in floating point; {OTHER_CRITERIA}"
    if isinstance(model, GivenAbstraction):
        within, size = _leeway(model)
        return (
            f"{state} can loop for ever in a model within {within}, or for too long to count, so "
            f"its total cost may be infinite; list it in `terminal`, narrow {size}, or "
            f"{OTHER_CRITERIA}"
        )
    source, remedy = "the model's bounds", "gather more data or use more `cells`"
    if isinstance(model, LogAbstraction):
        source = "the data"
        remedy = "log more visits to each state that is not terminal, since any may be reached"
    return (
        f"{source} cannot yet show that {policy} ends from {state}, so its total cost may be "
        f"infinite; {remedy}, or use the probability, the discounted or the horizon criterion"
    )


def _leeway(model: GivenAbstraction) -> tuple[str, str]:
    """What says how far the model may be off, and what there is to narrow."""
    if isinstance(model, IntervalAbstraction):
        return "`lower` and `upper`", "the intervals"
    return "`uncertainty`", "the radius"


def _start_in(model: Bracketed, cells: Mask) -> str | None:
    starts = model.start_cells[cells[model.start_cells]]
    return _named(model, int(starts[0])) if starts.size else None


def _named(model: Bracketed, cell: int) -> str:
    if isinstance(model, GivenAbstraction):
        return f"state {model.names.states[cell]!r}"
    return f"the state {model.grid.describe(cell)}"
