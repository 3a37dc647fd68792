"""Wording an assumption."""

from wmdp_engine.patches import Patch
from wmdp_engine.trusted.documents.certificate import Assumption

# How often all the tests together may doubt data that meet every assumption.
FALSE_ALARMS = 1 / 200


def proved(name: str, detail: str) -> Assumption:
    return Assumption(name=name, status="proved", detail=detail)


def declared(name: str, detail: str) -> Assumption:
    return Assumption(name=name, status="declared", detail=detail)


def tested(
    name: str, claim: str, finding: str | None, remedy: str, patch: Patch | None = None
) -> Assumption:
    """Passing a test proves nothing, so the claim is then still only declared."""
    if finding is None:
        return declared(name, f"{claim}; the data show nothing against this.")
    detail = f"{claim}, by assumption; but {finding}."
    return Assumption(name=name, status="doubted", detail=detail, remedy=remedy, patch=patch)
