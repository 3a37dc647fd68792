"""What to do about a certificate: the first of five actions that fits, in plain words.

Only `use` claims anything, and the trusted check confirms it. The others are advice.
"""

from decimal import ROUND_CEILING

from wmdp_engine.explain import next_steps
from wmdp_engine.explain.circumstances import Circumstances, grid_share
from wmdp_engine.explain.plain import at_confidence, estimate_shown, on_trust, share_shown, shown
from wmdp_engine.trusted.documents.certificate import Certificate, NextStep, Recommendation
from wmdp_engine.trusted.documents.usability import usable

TITLES: dict[NextStep, str] = {
    "use": "Use this policy",
    "gather_data": "Gather more data",
    "refine": "Refine the grid",
    "replace_policy": "Replace this policy",
    "revise_model": "Revise the model",
}

# A state goes beyond its range "often" in this share of the steps.
OFTEN = 0.02


def recommendation_of(
    certificate: Certificate, case: Circumstances, policy: str, cost: str
) -> Recommendation:
    """`policy` and `cost` say in words what the policy is, and what it may cost."""
    action, next_step = _first_that_fits(certificate, case)
    if certificate.verdict == "doubted":
        cost = on_trust(cost)
    text = " ".join(filter(None, (policy, cost, next_step)))
    return Recommendation(action=action, text=text, policy=policy, cost=cost, next_step=next_step)


def recommended(certificate: Certificate) -> Recommendation:
    """Its own or, for one that was signed without, what its figures call for."""
    if certificate.recommendation:
        return certificate.recommendation
    known = certificate.model_copy(update={"optimal": is_optimal(certificate)})
    return recommendation_of(known, Circumstances.of_stored(known), "", _stored_cost(known))


def is_optimal(certificate: Certificate) -> bool:
    """Whether the bound is 0 up to rounding. Format 1 says so only in words, and too readily."""
    if certificate.recommendation:
        return certificate.optimal
    lower, upper = certificate.value.lower, certificate.value.upper
    size = 1.0 if lower <= 0 <= upper else max(abs(lower), abs(upper))
    return "certified optimal" in certificate.summary and certificate.loss_bound <= 1e-6 * size


def loss_share(certificate: Certificate) -> str | None:
    """The bound as a percentage of the estimate. A gap between probabilities needs none."""
    if certificate.loss_unit == "probability" or is_optimal(certificate):
        return None
    return share_shown(certificate.loss_bound, certificate.value.estimate)


def _first_that_fits(certificate: Certificate, case: Circumstances) -> tuple[NextStep, str]:
    limits = certificate.limits
    if certificate.verdict == "doubted":
        return "revise_model", next_steps.for_doubts(certificate)
    if often := {name: share for name, share in case.overflows.items() if share >= OFTEN}:
        return "revise_model", next_steps.for_overflows(often)
    if limits and limits.status == "infeasible":
        return "revise_model", f"Do not use this policy. {limits.detail}"
    if case.supplied and limits and limits.status == "missed":
        return "replace_policy", f"Replace it. {limits.detail}"
    if case.supplied and next_steps.provably_poor(certificate):
        return "replace_policy", next_steps.for_poor_policy(certificate, case)
    if usable(certificate):
        return "use", next_steps.for_use(certificate, case)
    if case.unmixed and next_steps.criterion_holds_it_up(case.unmixed, certificate, case):
        return "revise_model", next_steps.for_criterion(case.unmixed, certificate, case)
    grid = _grid_holds_it_up(certificate, case)
    if limits and limits.status != "met":
        return "refine" if grid and not limits.samples_needed else "gather_data", (
            f"Do not use it yet. {limits.detail}"
        )
    if certificate.optimal:
        return "refine" if grid else "gather_data", next_steps.for_strict_target(certificate, case)
    if grid:
        return "refine", next_steps.for_grid(certificate, case)
    return "gather_data", next_steps.for_data(certificate, case)


def _grid_holds_it_up(certificate: Certificate, case: Circumstances) -> bool:
    if certificate.confidence == 1 and not case.declared_errors:
        return True
    if not case.gridded:
        return False
    advice = certificate.sample_size
    only_grid = not (case.supplied or case.declared_errors or case.hidden_noise)
    # The floor is what stays of the winning bound; the terms speak of the bracket alone.
    if advice and advice.curve and only_grid:
        return advice.floor > advice.curve[0].loss_bound / 2
    return (grid_share(certificate) or 0.0) > 0.5


def _stored_cost(certificate: Certificate) -> str:
    claim = "this policy is certified optimal, up to rounding"
    if not certificate.optimal:
        loss = shown(certificate.loss_bound, ROUND_CEILING)
        claim = f"this policy does at most {loss} worse than the best one"
        if share := loss_share(certificate):
            claim += (
                f"; that is {share} of its estimated value, {estimate_shown(certificate.value)}"
            )
    return at_confidence(f"{claim}.", certificate.confidence)
