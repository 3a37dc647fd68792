"""Numbers for people. A bound is rounded outward, so that what is printed is still true."""

import math
from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from wmdp_engine.trusted.documents.certificate import (
    Improvement,
    Limits,
    Measured,
    Replay,
    SampleSize,
)


def about(number: float, digits: int = 4) -> str:
    return _rounded(number, digits, ROUND_HALF_EVEN)


def at_most(number: float, digits: int = 3) -> str:
    return _rounded(number, digits, ROUND_CEILING)


def at_least(number: float, digits: int = 3) -> str:
    return _rounded(number, digits, ROUND_FLOOR)


def percent(share: float) -> str:
    """In full, since 99.9999% is not 100%."""
    return f"{(Decimal(repr(share)) * 100).normalize():f}%"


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


def improved(improvement: Improvement) -> str:
    lower, upper = improvement.lower, improvement.upper
    if lower == upper == 0:
        return "acts as the baseline does"
    if lower > 0:
        return f"saves at least {at_least(lower)} on the baseline"
    if upper < 0:
        return f"is worse than the baseline by at least {at_least(-upper)}"
    return "is not shown to beat the baseline, nor to be worse"


def held_out(backtest: Replay) -> str:
    rows = f"{backtest.rows:,} held-out row{'s' * (backtest.rows != 1)}"
    return f"{rows}, {backtest.first} to {backtest.last}" if backtest.first else rows


def saved(backtest: Replay) -> str:
    """For a backtest with a baseline."""
    assert backtest.saving is not None
    if not backtest.saving:
        return "no different from the baseline"
    size, notes = abs(backtest.saving), []
    if backtest.baseline_mean:
        notes.append(f"{about(100 * size / abs(backtest.baseline_mean), 2)}%")
    if backtest.standard_error is not None:
        notes.append(f"standard error {about(backtest.standard_error, 2)}")
    words = f"{about(size, 3)} {'better' if backtest.saving > 0 else 'worse'} than the baseline"
    words += f" ({', '.join(notes)})" if notes else ""
    if backtest.share_better is None:
        return words
    better, worse = backtest.share_better, backtest.share_worse
    return f"{words}; better in {better:.0%} of the rows, and worse in {worse:.0%}"


def _rounded(number: float, digits: int, rounding: str) -> str:
    if not math.isfinite(number):
        return str(number)
    short = Context(digits, rounding).normalize(Decimal(repr(float(number) + 0.0)))
    return f"{short:,f}" if -5 < short.adjusted() < 12 else f"{short:e}"
