"""The confidence that many certificates hold together, by the union bound."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

USUAL = 0.95


def needed_by_each(joint: float, count: int) -> float:
    """The confidence, to a few digits, at which `count` certificates hold together at `joint`."""
    return float(1 - Context(2, ROUND_FLOOR).divide(_risk(joint), count))


def explained(confidences: Sequence[float], size: int) -> str:
    """For the certificates issued so far, in a batch of `size` jobs."""
    risk, count = sum(map(_risk, confidences), Decimal()), len(confidences)
    if not count:
        return "No certificate has been issued."
    if not risk:
        return "No certificate rests on samples, so all hold."
    wrong = Context(2, ROUND_CEILING).normalize(risk)
    alone = f"Each holds at its own confidence: expect at most {wrong:f} of {count:,} to be wrong."
    joint = f"{math.floor((1 - risk) * 1000) / 10:g}%"
    if risk <= _risk(USUAL) or count == 1:
        return f"{alone} All hold together with {joint} confidence."
    together = (
        f"All hold together with {joint} confidence."
        if risk < 1
        else "That is too many to promise that all hold together."
    )
    each = needed_by_each(USUAL, size)
    return f"{alone} {together} For {USUAL:.0%}, give each problem a `confidence` of {each}."


def _risk(confidence: float) -> Decimal:
    return 1 - Decimal(repr(confidence))
