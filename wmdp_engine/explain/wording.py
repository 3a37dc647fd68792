"""A certificate's summary and warnings."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from wmdp_engine.explain.stated import Stated
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.criteria import Average
from wmdp_engine.trusted.documents.certificate import Assumption, Verdict
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.models.abstraction import Abstraction, Frame
from wmdp_engine.trusted.models.finite.build import FiniteAbstraction
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.noise.known import KnownLaw

PAIRS_NAMED = 5
RESCALED_BEYOND = 1e-9


def summary(
    problem: Problem,
    claims: Stated,
    verdict: Verdict,
    confidence: float,
    assumptions: list[Assumption],
) -> str:
    relative = claims.relative_loss
    share = (
        ""
        if relative is None or relative > 1
        else f" ({_shown(100 * relative, ROUND_CEILING, 2)}%)"
    )
    amount = f"at most {_shown(claims.loss, ROUND_CEILING)}{share}"
    if claims.least_loss > 0:
        amount = f"at least {_shown(claims.least_loss, ROUND_FLOOR)} and {amount}"
    step = " per step" if isinstance(claims.model.criterion, Average) else ""
    gap = f"earns {amount} less" if claims.model.maximise else f"costs {amount} more"
    model = problem.model
    ranged = isinstance(model, Dynamics) and any(action.ranged for action in model.action)
    rivals = "actions' whole range" if ranged else "listed actions"
    claim = f"this policy {gap}{step} than the best use of the {rivals}."
    if claims.optimal:
        claim = f"this policy is certified optimal among the {rivals}, up to rounding."
    level = f"With {100 * confidence:.12g}% confidence"
    sentence = f"{level} {claim}" if confidence < 1 else claim.capitalize()
    if verdict == "doubted":
        doubts = ", ".join(each.name for each in assumptions if each.status == "doubted")
        return f"The data cast doubt on {doubts}. If the assumptions hold even so: {sentence}"
    if verdict == "uninformative":
        return f"{sentence} That is true of every policy, so the certificate is uninformative."
    return sentence


def warnings_of(
    problem: Problem, model: Frame, gains: Vector, importance: Vector | None
) -> Iterator[str]:
    """`gains` is the learned policy's cost in the learned model."""
    if isinstance(model, FiniteAbstraction):
        yield from _mended_rows(model, "model")
        if model.truth:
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
    if isinstance(model, LogAbstraction) and importance is not None:
        yield from _log_warnings(model, model.visits, importance)


def _mended_rows(model: FiniteAbstraction, place: str) -> Iterator[str]:
    sums, repeated = model.kernel.sums, model.kernel.repeated
    if rescaled := int((np.abs(sums - 1) > RESCALED_BEYOND).sum()):
        worst = int(np.abs(sums - 1).argmax())
        yield (
            f"{place}: {rescaled:,} rows were rescaled to sum to 1; those of "
            f"{model.names.pair(worst)} sum to {sums[worst]:.10g}"
        )
    if repeated:
        yield f"{place}: {repeated:,} repeated successors were added up"


def _log_warnings(model: Abstraction, visits: Vector, importance: Vector) -> Iterator[str]:
    allowed = model.allowed_somewhere.ravel()
    if unvisited := int(((visits == 0) & allowed).sum()):
        top = [row for row in np.argsort(-importance)[:PAIRS_NAMED] if importance[row] > 0]
        named = ", ".join(f"{model.describe(row)} seen {visits[row]:,} times" for row in top)
        yield (
            f"the log never visits {unvisited:,} of {allowed.sum():,} state-action pairs, which "
            f"may lead anywhere; the pairs that hold the bound up most are {named}"
        )
    if barred := int(visits[~allowed].sum()):
        yield f"{barred:,} rows take an action that `allowed` rules out, and were not used"
    if sum(axis.continuous for axis in model.grid.axes) > 1:
        yield (
            "a log in two or more continuous dimensions needs very many rows; if you know the form "
            "of the equations, a `dynamics` model with `unknowns` needs far fewer"
        )


def _shown(number: float, rounding: str, digits: int = 3) -> str:
    """Rounded to the side on which the sentence stays true."""
    rounded = float(Context(digits, rounding).create_decimal_from_float(number))
    return f"{rounded:,.0f}" if 1e3 <= rounded < 1e15 else f"{rounded:g}"
