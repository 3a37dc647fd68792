"""What to do about a certificate."""

from wmdp_engine.trusted.documents.certificate import Certificate, NextStep, Recommendation

TITLES: dict[NextStep, str] = {
    "use": "Use this policy",
    "gather_data": "Gather more data",
    "refine": "Refine the grid",
    "replace_policy": "Replace this policy",
    "revise_model": "Revise the model",
}


def recommended(certificate: Certificate) -> Recommendation:
    """Its own or, for one that was signed without, what its figures call for."""
    if certificate.recommendation:
        return certificate.recommendation
    action: NextStep = "gather_data"
    if certificate.verdict == "doubted":
        action = "revise_model"
    elif certificate.loss_bound <= abs(certificate.value.estimate) / 10:
        action = "use"
    cost, step = certificate.summary, f"{TITLES[action]}."
    return Recommendation(action=action, text=f"{cost} {step}", cost=cost, next_step=step)
