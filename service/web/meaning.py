"""What a certificate's figures mean, in sentences for a reader who knows no control theory."""

from service.web.numbers import about, at_most, percent
from wmdp_engine.explain.aims import event_of, steps_of
from wmdp_engine.explain.plain import share_shown
from wmdp_engine.trusted.documents.certificate import Certificate
from wmdp_engine.trusted.documents.objective import Criterion


def unit_of(goal: Criterion) -> str:
    """What stands beside a figure."""
    if goal.type == "horizon" and goal.steps:
        return f"over {steps_of(goal.steps)}"
    return "until the run ends" if goal.type == "total" else goal.unit


def unit_explained(goal: Criterion, payoff: str, estimate: float, loss: float) -> str:
    """`payoff` names what a step brings, such as a cost. A `loss` of 0 is not spoken of."""

    def for_a_step(weight: float) -> str:
        lost = f", and the loss to at most {at_most(loss / weight)}" if loss else ""
        return f"the estimate comes to {about(estimate / weight, 3)} a step{lost}."

    if goal.type == "probability":
        runs = f" A loss of {at_most(loss)} is {_runs(loss)}." if loss else ""
        return f"The probability is the chance, from 0 to 1, that a run {event_of(goal)}.{runs}"
    if goal.type == "average":
        return (
            f"A {payoff} per step is the average {payoff} of one step in the long run, "
            "where a step is one decision."
        )
    if goal.type == "total":
        return f"The total adds up every step’s {payoff} until the run ends, on average over runs."
    discount = 1.0 if goal.discount is None else goal.discount
    fading = f"each step counts {percent(discount)} as much as the one before"
    if goal.steps:
        total = f"The total adds up the {payoff}s of {steps_of(goal.steps)}, on average over runs"
        if goal.steps == 1:
            return f"The figures are for one step: one decision and its {payoff}, on average."
        if discount == 1:
            return f"{total}. So {for_a_step(goal.steps)}"
        weight = (1 - discount**goal.steps) / (1 - discount)
        return f"{total}, and {fading}. {_worth(weight)}, so {for_a_step(weight)}"
    if discount == 0:
        return f"With a discount of 0, the discounted total is the {payoff} of the next step alone."
    weight = 1 / (1 - discount)
    return (
        f"A discounted total adds up the {payoff}s of all steps to come, but with a discount of "
        f"{discount:.15g} {fading}. {_worth(weight)}, so {for_a_step(weight)}"
    )


def _worth(weight: float) -> str:
    return f"That weighs as much as {about(weight, 3)} full steps"


def _runs(chance: float) -> str:
    runs = 100
    while chance * runs < 1 and runs < 10**9:
        runs *= 10
    count = at_most(chance * runs, 2)
    return f"about {count} run{'s' * (count != '1')} in {runs:,}"


def relative_bound(certificate: Certificate) -> tuple[str, str] | None:
    """`relative_loss_bound` as a percentage, and its base: the optimum's least possible size."""
    if not certificate.relative_loss_bound:
        return None
    base = certificate.loss_bound / certificate.relative_loss_bound
    share = share_shown(certificate.loss_bound, base)
    return (share, about(base)) if share else None


def verdict_explained(certificate: Certificate) -> str:
    if certificate.verdict == "certified":
        return "the bound is proved, given the assumptions. That alone is no approval"
    if certificate.verdict == "doubted":
        return "the data speak against an assumption, so the bound may not hold"
    if certificate.limits and certificate.limits.status != "met":
        return "the policy is not shown to meet its limits"
    return "the bound is proved, but says little more than is true of any policy"
