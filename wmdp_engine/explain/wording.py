"""A certificate's summary and warnings."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN

import numpy as np

from wmdp_engine.explain.aims import event_of, steps_of
from wmdp_engine.explain.circumstances import has_input
from wmdp_engine.explain.plain import (
    at_confidence,
    band_digits,
    doubts_in_words,
    estimate_shown,
    no_policy_loses,
    on_trust,
    share_shown,
    shown,
)
from wmdp_engine.explain.stated import Stated
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.measures import limited
from wmdp_engine.trusted.criteria import Average, Probability
from wmdp_engine.trusted.documents.certificate import Assumption, Value, Verdict
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import TABLE, Tables
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.finite.build import FiniteAbstraction, GivenAbstraction
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.models.staged import model_varies
from wmdp_engine.trusted.noise.idle import idle_noise
from wmdp_engine.trusted.noise.known import KnownLaw
from wmdp_engine.trusted.rounding import Side

RESCALED_BEYOND = 1e-9


def summary(
    claim: str, verdict: Verdict, assumptions: list[Assumption], trivial: float | None
) -> str:
    if verdict == "doubted":
        return f"{doubts_in_words(assumptions)} {on_trust(claim)}"
    if verdict == "uninformative" and trivial is not None:
        return f"{claim} The certificate is uninformative, as {no_policy_loses(trivial)}."
    return claim


def guarantee(problem: Problem, claims: Stated, value: Value, confidence: float) -> str:
    """What the policy may cost."""
    chance = isinstance(claims.model.criterion, Probability)
    claim = _chance(problem, claims) if chance else _loss(problem, claims, value)
    if len(problem.start_weights or ()) > 1:
        claim = f"{claim.removesuffix('.')}, on average over the start states."
    sentence = at_confidence(claim, confidence)
    return sentence if chance else f"{sentence} {_beside_estimate(problem, claims, value)}"


def _loss(problem: Problem, claims: Stated, value: Value) -> str:
    if not has_input(problem):
        digits = band_digits(value.lower, value.upper)
        low, high = (
            shown(value.lower, ROUND_FLOOR, digits),
            shown(value.upper, ROUND_CEILING, digits),
        )
        band = f"from {low} to {high}"
        if value.upper - value.lower <= claims.rounding:
            band = f"{_estimate(claims, value)}, up to rounding"
        several = (
            claims.model.start_weights is None and np.unique(claims.model.start_cells).size > 1
        )
        place = f", starting at {claims.model.grid.describe(claims.cell)}" * several
        return f"the plant's {_measure(problem, claims)} is {band}{place}."
    if claims.optimal:
        return f"this policy is {_optimal(problem)}."
    amount = f"at most {shown(claims.loss, ROUND_CEILING)}"
    if claims.least_loss > 0:
        amount = f"at least {shown(claims.least_loss, ROUND_FLOOR)} and {amount}"
    span = " per step" if isinstance(claims.model.criterion, Average) else ""
    if (steps := problem.criterion.steps or 0) > 1:
        span = f" over {steps_of(steps)}"
    gap = f"earns {amount} less" if claims.model.maximise else f"costs {amount} more"
    return f"this policy {gap}{span} than the best use of the {_rivals(problem)}."


def _beside_estimate(problem: Problem, claims: Stated, value: Value) -> str:
    """The percentage is of a figure that the sentence itself gives."""
    name, estimate = f"estimated {_measure(problem, claims)}", _estimate(claims, value)
    share = share_shown(claims.loss, value.estimate)
    if share is None or estimate == "0" or claims.optimal or not has_input(problem):
        return f"Its {name} is {estimate}."
    subject = "The larger figure" if claims.least_loss > 0 else "That"
    return f"{subject} is {share} of its {name}, {estimate}."


def _measure(problem: Problem, claims: Stated) -> str:
    payoff = "reward" if claims.model.maximise else "cost"
    names = {"discounted": f"discounted total {payoff}", "average": f"{payoff} per step"}
    return names.get(problem.criterion.type, f"total {payoff}")


def _estimate(claims: Stated, value: Value) -> str:
    """What rounding has left of a 0 is shown as one."""
    residue = value.lower <= 0 <= value.upper and abs(value.estimate) <= claims.pad
    return "0" if residue else estimate_shown(value)


def _chance(problem: Problem, claims: Stated) -> str:
    """From one start or from their mean, the two ends. From several, the gap and its worst case."""
    model, found, goal = claims.model, claims.found, problem.criterion
    lower, upper = claims.in_user_sign(found.lower, found.upper)
    low, high = claims.value(lower, Side.LOWER), claims.value(upper, Side.UPPER)
    least, most = _chance_shown(low, ROUND_FLOOR), _chance_shown(high, ROUND_CEILING)
    others = "no policy that meets the limits" if limited(problem) else "no policy"
    if high - low <= max(1e-6 * min(high, 1 - low), 1e-11):
        odds = f"{_chance_shown(low and (low + high) / 2, ROUND_HALF_EVEN, 6)}, up to rounding"
    elif not has_input(problem):
        odds = f"from {least} to {most}"
    elif goal.minimize:
        odds = f"at most {most}" + (f", and {others} gets below {least}" if low > 0 else "")
    else:
        odds = f"at least {least}" + (f", and {others} exceeds {most}" if most != "1" else "")
    does = f"{event_of(goal)} with probability {odds}"
    subject = "this policy" if has_input(problem) else "the plant"
    if model.start_weights is not None or np.unique(model.start_cells).size == 1:
        if claims.optimal and has_input(problem):
            return f"this policy is certified optimal among the {_rivals(problem)}: it {does}."
        return f"{subject} {does}."
    if claims.optimal and has_input(problem):
        return f"this policy's chance that a run {event_of(goal)} is {_optimal(problem)}."
    states = "each start state" if problem.start else "every state"
    gap, place = shown(claims.loss, ROUND_CEILING), model.grid.describe(claims.cell)
    if not has_input(problem):
        return (
            f"the chance that the plant {event_of(goal)} is known to within {gap}, from {states}. "
            f"From {place}, where it is least certain, it is {odds}."
        )
    return (
        f"this policy's chance is within {gap} of the best, from {states}. From {place}, where "
        f"that gap is widest, it {does}."
    )


def _chance_shown(chance: float, rounding: str, digits: int = 3) -> str:
    """Near 1, with two digits of what is left."""
    nines = math.floor(-math.log10(max(1 - chance, 1e-8)))
    return shown(min(chance, 1.0), rounding, max(digits, nines + 2))


def _optimal(problem: Problem) -> str:
    return f"certified optimal among the {_rivals(problem)}, up to rounding"


def _rivals(problem: Problem) -> str:
    model = problem.model
    ranged = isinstance(model, Dynamics) and any(action.ranged for action in model.action)
    rivals = "actions' whole range" if ranged else "listed actions"
    return f"{rivals} within the limits" if limited(problem) else rivals


def idle_declarations(problem: Problem, tables: Tables) -> Iterator[str]:
    """What the problem, as it was stated, declares to no effect on what is paid."""
    for name in idle_noise(problem.at()):
        yield (
            f"no expression reads the noise '{name}', so it was left out; use it in `next` or the "
            "cost, or remove it"
        )
    if not isinstance(problem.criterion.meaning, Probability):
        return
    fields = "cost", "reward", "costs", "rewards"
    given = [f"model.{name}" for name in fields if getattr(problem.model, name, None) is not None]
    columns = tables[TABLE].columns if TABLE in tables else {}
    given += [f"the column '{name}' of {TABLE}" for name in fields if name in columns]
    if given:
        yield f"{given[0]} is ignored, as the probability criterion counts no costs; remove it"


def warnings_of(
    problem: Problem, model: Frame, gains: Vector, importance: Vector | None
) -> Iterator[str]:
    """`gains` is the learned policy's cost in the learned model."""
    model = model.one_step
    if isinstance(model, GivenAbstraction):
        yield from _mended_rows(model, "model")
        if isinstance(model, FiniteAbstraction) and model.truth:
            yield from _mended_rows(model.truth, "model.reference")
    if isinstance(model.criterion, Average) and np.ptp(gains) > 1e-7 * np.abs(gains).max():
        yield (
            f"in the learned model the optimal gain differs between states, by "
            f"{np.ptp(gains):.3g}; one bracket must hold them all, so it is at least that loose"
        )
    for noise in problem.model.noise if isinstance(problem.model, Dynamics) else ():
        if noise.distribution and (outside := 1 - KnownLaw.of(noise).inside) > 1e-6:
            yield (
                f"{outside:.2g} of the law of '{noise.name}' lies outside its range; the bounds "
                "hold whether that mass is dropped or moved to the ends, and are looser for it"
            )
    if isinstance(model, LogAbstraction):
        yield from _log_warnings(model, model.visits, importance, model_varies(problem))


def _mended_rows(model: GivenAbstraction, place: str) -> Iterator[str]:
    sums, repeated = model.kernel.sums, model.kernel.repeated
    if rescaled := int((np.abs(sums - 1) > RESCALED_BEYOND).sum()):
        worst = int(np.abs(sums - 1).argmax())
        yield (
            f"{place}: {rescaled:,} rows were rescaled to sum to 1; those of "
            f"{model.names.pair(worst)} sum to {sums[worst]:.10g}"
        )
    if repeated:
        yield f"{place}: {repeated:,} repeated successors were added up"


def _pair(model: LogAbstraction, row: int) -> str:
    cell, action = divmod(row, model.actions.size)
    parts = model.actions.describe(action), model.grid.describe(cell)
    return " at ".join(filter(None, parts))


def _log_warnings(
    model: LogAbstraction, visits: Vector, importance: Vector | None, varies: bool
) -> Iterator[str]:
    """`varies` is whether other steps may allow what the first rules out."""
    allowed = model.needed
    if unvisited := np.flatnonzero((visits == 0) & allowed).tolist():
        named = f", such as {_pair(model, unvisited[0])}"
        if importance is not None and importance[top := int(importance.argmax())] > 0:
            named = (
                f"; the bound rests most on {_pair(model, top)}, which was seen "
                f"{visits[top]:,} time{'s' * int(visits[top] != 1)}"
            )
        yield (
            f"the log never visits {len(unvisited):,} of {allowed.sum():,} state-action pairs, "
            f"which may lead anywhere{named}"
        )
    if not varies and (barred := int(visits[~model.allowed_somewhere.ravel()].sum())):
        yield f"{barred:,} rows take an action that `allowed` rules out, and were not used"
    if sum(axis.continuous for axis in model.grid.axes) > 1:
        yield (
            "a log in two or more continuous dimensions needs very many rows; if you know the form "
            "of the equations, a `dynamics` model with `unknowns` needs far fewer"
        )
