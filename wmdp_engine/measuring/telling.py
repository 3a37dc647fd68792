"""What a certificate says of its measures and limits."""

from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np

from wmdp_engine.explain.plain import shown
from wmdp_engine.measuring.advice import estimated_excess, samples_needed
from wmdp_engine.measuring.gauges import within
from wmdp_engine.measuring.pipeline import Outcome
from wmdp_engine.trusted.bounds.limits import over_starts, status_of, step_weights
from wmdp_engine.trusted.documents.certificate import Certificate, Limits, Measured, SampleSize
from wmdp_engine.trusted.documents.samples import DATA
from wmdp_engine.trusted.expressions import Interval


def tell(certificate: Certificate, outcome: Outcome) -> None:
    """Released clients know nothing of limits, so one that is not met must show in the verdict."""
    certificate.measures = [_measured(outcome, name) for name in outcome.readings]
    limits = [each for each in certificate.measures if each.limit]
    if not limits:
        return
    certificate.limits = stated = _limits(outcome, limits)
    if stated.status == "met":
        certificate.summary += f" {stated.detail}"
        return
    if certificate.verdict == "certified":
        certificate.verdict = "uninformative"
    if certificate.target == "met":
        certificate.target = "undecided"
    rivals = "Its cost, beside any policy that does meet the limits"
    certificate.summary = f"{stated.detail} {rivals}: {certificate.summary}"


def advice_on_limits(certificate: Certificate, outcome: Outcome) -> SampleSize:
    """While a limit is not met, that is what more data are for."""
    assert certificate.limits is not None
    needed, problem = certificate.limits.samples_needed, outcome.certified.problem
    return SampleSize(
        kind="estimate",
        current=outcome.certified.tables[DATA].total,
        recommended=needed,
        target_loss=problem.target_loss or certificate.loss_bound,
        floor=0.0,
        reason=None if needed else "more data are not expected to show that the limits are met",
        detail="This many samples should show that the limits are met." if needed else None,
    )


def _measured(outcome: Outcome, name: str) -> Measured:
    model, reading = outcome.solved.claims.model, outcome.readings[name]
    measure = outcome.certified.problem.measures[name]
    means = Interval(*(within(end, reading.step_range) for end in reading.means))
    lower, upper = over_starts(model, means)
    estimates = (reading.estimate / step_weights(model))[model.start_cells]
    estimate = np.average(estimates, weights=model.start_weights)
    if measure.limit is not None and model.start_weights is None:
        estimate = measure.sign * (measure.sign * estimates).max()
    return Measured(
        name=name,
        estimate=float(np.clip(estimate, lower, upper)),
        lower=lower,
        upper=upper,
        at_most=measure.at_most,
        at_least=measure.at_least,
        limit=status_of(model, measure, means),
    )


def _limits(outcome: Outcome, limits: list[Measured]) -> Limits:
    family, choice = outcome.family, outcome.choice
    assert family is not None and choice is not None
    them = "the limits" if len(limits) > 1 else "the limit"
    prices = family.named(choice.multipliers) if choice.trial.met else {}
    open_ones = [each for each in limits if each.limit != "met"]
    if not open_ones:
        detail = (
            f"It meets {them}: {_listed(limits)}. The comparison is among the policies that meet "
            f"{them}, randomised ones included."
        )
        return Limits(status="met", detail=detail, prices=prices)
    closest = "This policy" if outcome.supplied else "This is the closest policy that was found. It"
    under = f"{closest} gives {_listed(open_ones)}."
    problem = outcome.certified.problem
    if not (problem.start or problem.criterion.type == "average"):
        under += " With no `start`, a limit must hold from every state."
    if outcome.infeasible:
        detail = (
            f"No policy can meet {them}, and more data cannot change that. {under} Ease {them}, "
            "or allow other actions."
        )
        return Limits(status="infeasible", detail=detail)
    other = f" A learned policy meets {them}: remove `policy` to get it." * (
        outcome.supplied and choice.trial.met
    )
    if outcome.supplied and any(each.limit == "missed" for each in limits):
        detail = f"This policy breaks {them}: {_listed(open_ones)}.{other}"
        return Limits(status="missed", detail=detail, prices=prices)
    needed = samples_needed(outcome)
    opening = "This policy cannot" if outcome.supplied else "No policy could"
    under = under.replace("This policy", "It", 1)
    detail = f"{opening} be shown to meet {them}. {under} {_remedy(outcome, needed, them)}{other}"
    return Limits(status="undecided", detail=detail, samples_needed=needed, prices=prices)


def _remedy(outcome: Outcome, needed: int | None, them: str) -> str:
    case = outcome.certified
    if needed:
        return (
            f"If further data look like these {case.tables[DATA].total:,} samples, about "
            f"{needed:,} in all should show it."
        )
    data = "more data are unlikely to help" if case.recipe.shares else "no data are involved"
    if (estimated_excess(outcome) > 0).any():
        return (
            f"Even its estimate is beyond {them}, and {data}; ease {them}, or allow other actions."
        )
    return (
        f"Its estimate is within {them}, but {data}: what remains is the grid, a declared error or "
        f"rounding. Ease {them} a little, or reduce those."
    )


def _listed(measures: list[Measured]) -> str:
    parts = []
    for each in measures:
        word, limit = (
            ("at most", each.at_most) if each.at_least is None else ("at least", each.at_least)
        )
        assert limit is not None
        # With enough digits that no rounded end crosses the limit.
        for digits in range(3, 16):
            low, high = (
                shown(each.lower, ROUND_FLOOR, digits),
                shown(each.upper, ROUND_CEILING, digits),
            )
            ends = [float(end.replace(",", "")) for end in (low, high)]
            if (ends[0] >= limit, ends[1] <= limit) == (each.lower >= limit, each.upper <= limit):
                break
        parts.append(f"'{each.name}' from {low} to {high}, against {word} {limit:.12g}")
    return "; ".join(parts)
