"""Numbers for people. A bound is rounded outward, so that what is printed is still true."""

import math
from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from wmdp_engine.trusted.documents.certificate import Limits, Measured, SampleSize


def about(number: float, digits: int = 4) -> str:
    return _rounded(number, digits, ROUND_HALF_EVEN)


def at_most(number: float, digits: int = 3) -> str:
    return _rounded(number, digits, ROUND_CEILING)


def at_least(number: float, digits: int = 3) -> str:
    return _rounded(number, digits, ROUND_FLOOR)


def percent(share: float) -> str:
    """In full, since 99.9999% is not 100%."""
    return f"{(Decimal(repr(share)) * 100).normalize():f}%"


def band_digits(lower: float, upper: float) -> int:
    """Enough digits to show how wide a band is, where seven can."""
    size, width = max(abs(lower), abs(upper)), upper - lower
    if not 1e-5 * size < width < math.inf:
        return 7
    return max(4, 2 + math.ceil(math.log10(size / width)))


def label(value: object) -> str:
    """A value of a variable, or any other scalar."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else about(value, 6)
    return str(value)


def assignments(values: Mapping[str, object]) -> str:
    """A state or an action."""
    return ", ".join(f"{name} = {label(value)}" for name, value in values.items())


def limit(measure: Measured) -> str:
    if measure.at_most is None:
        return f"at least {label(measure.at_least)}"
    return f"at most {label(measure.at_most)}"


def advised(advice: SampleSize, limits: Limits | None) -> str:
    """What the advice on samples aims at."""
    if limits and limits.status != "met":
        return "a proof of the limits"
    return f"a bound of {about(advice.target_loss, 3)}"


def _rounded(number: float, digits: int, rounding: str) -> str:
    if not math.isfinite(number):
        return str(number)
    short = Context(digits, rounding).normalize(Decimal(repr(float(number) + 0.0)))
    return f"{short:,f}" if -5 < short.adjusted() < 12 else f"{short:e}"
