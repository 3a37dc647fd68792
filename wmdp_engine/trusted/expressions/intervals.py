"""Interval arithmetic on arrays: the algebraic and the piecewise operations.

Each result holds the real value at every point of its arguments where that value is defined. Both
ends are NaN if there is no such point. An infinite end means unbounded, so `lo` is never +∞ and
`hi` never −∞.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted import rounding
from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.expressions.points import inherit_undefined, undefined_where
from wmdp_engine.trusted.rounding import EXACT_BELOW, LARGEST


class Range(NamedTuple):
    lo: Vector
    hi: Vector
    whole: float = math.inf
    """If finite: every end is an integer of at most this size, so rounding can be skipped."""

    @property
    def is_point(self) -> bool:
        """Whether it is known, without looking, that the ends are equal."""
        return self.lo is self.hi


def between(lo: Vector, hi: Vector) -> Range:
    """A range from a caller's arrays, with the cheap paths that it qualifies for."""
    lo, hi = np.broadcast_arrays(lo, hi)
    size = float(np.maximum(-lo.min(initial=0), hi.max(initial=0)))
    if not math.isfinite(size):
        return defined_on(Range(np.minimum(lo, LARGEST), np.maximum(hi, -LARGEST)), lo, hi)
    ends = [lo] if np.array_equal(lo, hi) else [lo, hi]
    whole = all(np.array_equal(end, np.floor(end)) for end in ends)
    return Range(ends[0], ends[-1], size if whole else math.inf)


def number(value: float) -> Range:
    end = np.array([value], dtype=np.float64)
    return Range(end, end, abs(value) if value % 1 == 0 else math.inf)


def without(a: Range, undefined: Mask) -> Range:
    return rising(lambda end: undefined_where(undefined, end), a, whole=a.whole)


def defined_on(a: Range, *sources: Vector) -> Range:
    return rising(lambda end: inherit_undefined(end, *sources), a, whole=a.whole)


def rising(function: Callable[..., Vector], *args: Range, whole: float = math.inf) -> Range:
    """An exact function that does not fall in any argument."""
    lo = function(*(a.lo for a in args))
    points = all(a.is_point for a in args)
    return Range(lo, lo if points else function(*(a.hi for a in args)), whole)


def select(mask: Mask, a: Range, b: Range) -> Range:
    def pick(x: Vector, y: Vector) -> Vector:
        return np.where(mask, x, y)

    return rising(pick, a, b, whole=max(a.whole, b.whole))


def hull(a: Range, b: Range) -> Range:
    """Holds both, or the one that is defined."""
    return Range(np.fmin(a.lo, b.lo), np.fmax(a.hi, b.hi), max(a.whole, b.whole))


def negative(a: Range) -> Range:
    lo = -a.hi
    return Range(lo, lo if a.is_point else -a.lo, a.whole)


def absolute(a: Range) -> Range:
    if a.is_point:
        return rising(np.abs, a, whole=a.whole)
    return Range(np.maximum(np.maximum(a.lo, -a.hi), 0.0), np.maximum(-a.lo, a.hi), a.whole)


def minimum(a: Range, b: Range) -> Range:
    return rising(np.minimum, a, b, whole=max(a.whole, b.whole))


def maximum(a: Range, b: Range) -> Range:
    return rising(np.maximum, a, b, whole=max(a.whole, b.whole))


def to_integer(function: Callable[[Vector], Vector], a: Range) -> Range:
    result = rising(function, a)
    return between(result.lo, result.hi)


def add(a: Range, b: Range) -> Range:
    if a.whole + b.whole < EXACT_BELOW:
        return rising(np.add, a, b, whole=a.whole + b.whole)
    return Range(rounding.sum_down(a.lo, b.lo), rounding.sum_up(a.hi, b.hi))


def subtract(a: Range, b: Range) -> Range:
    return add(a, negative(b))


def multiply(a: Range, b: Range) -> Range:
    if b.is_point and not a.is_point:
        a, b = b, a
    whole = a.whole * b.whole
    if a.is_point:
        if b.is_point and whole < EXACT_BELOW:
            return rising(np.multiply, a, b, whole=whole)
        if b.is_point:
            rounded = rounding.product(a.lo, b.lo)
            return Range(rounded.down(), rounded.up())
        return _scale(a.lo, b, whole)
    if not ((a.lo < 0).any() or (b.lo < 0).any()):
        return Range(rounding.product(a.lo, b.lo).down(), rounding.product(a.hi, b.hi).up())
    return hull(_scale(a.lo, b, whole), _scale(a.hi, b, whole))


def _scale(factor: Vector, b: Range, whole: float) -> Range:
    lo, hi = b.lo, b.hi
    if (flips := factor < 0).any():
        lo, hi = np.where(flips, hi, lo), np.where(flips, lo, hi)
    if whole < EXACT_BELOW:
        return Range(factor * lo, factor * hi, whole)
    return Range(rounding.product(factor, lo).down(), rounding.product(factor, hi).up())


def divide(a: Range, b: Range) -> Range:
    if (flips := b.hi <= 0).any():
        a, b = select(flips, negative(a), a), select(flips, negative(b), b)
        b = without(b, b.hi == 0)
    if a.is_point and b.is_point:
        rounded = rounding.quotient(a.lo, b.lo)
        return Range(rounded.down(), rounded.up())
    least = np.abs(b.lo)  # −0 would turn the sign of an infinite quotient
    lo = rounding.quotient(a.lo, b.lo if b.is_point else np.where(a.lo < 0, least, b.hi)).down()
    hi = rounding.quotient(a.hi, b.lo if b.is_point else np.where(a.hi > 0, least, b.hi)).up()
    if (straddles := b.lo < 0).any():
        unbounded = straddles & ((a.lo < 0) | (a.hi > 0))
        lo, hi = np.where(unbounded, -np.inf, lo), np.where(unbounded, np.inf, hi)
    return Range(lo, hi)


def periods(a: Range, b: Range) -> Range:
    """floor(a / b)."""
    return to_integer(np.floor, divide(a, b))


def modulo(a: Range, b: Range) -> Range:
    """a − b·floor(a / b), which lies between 0 and b."""
    if a.is_point and b.is_point and max(a.whole, b.whole) < EXACT_BELOW:
        return rising(np.mod, a, b, whole=b.whole)
    direct = subtract(a, multiply(b, periods(a, b)))
    result = Range(
        np.maximum(direct.lo, np.minimum(b.lo, 0.0)), np.minimum(direct.hi, np.maximum(b.hi, 0.0))
    )
    if not (points := (a.lo == a.hi) & (b.lo == b.hi)).any():
        return result
    rest = np.fmod(a.lo, b.lo)  # always exact
    shift = np.where((rest != 0) & ((rest < 0) != (b.lo < 0)), b.lo, 0.0)
    return select(points, add(Range(rest, rest), Range(shift, shift)), result)


def square_root(a: Range) -> Range:
    a = without(a, a.hi < 0)
    return Range(rounding.root(np.maximum(a.lo, 0.0)).down(), rounding.root(a.hi).up())


def less(compare: Callable[[Vector, Vector], Mask], a: Range, b: Range) -> Range:
    surely = compare(a.hi, b.lo)
    return _truth(surely, surely if a.is_point and b.is_point else compare(a.lo, b.hi), a, b)


def equal(a: Range, b: Range) -> Range:
    if a.is_point and b.is_point:
        same = a.lo == b.lo
        return _truth(same, same, a, b)
    return _truth((a.lo == b.hi) & (a.hi == b.lo), (a.lo <= b.hi) & (b.lo <= a.hi), a, b)


def unequal(a: Range, b: Range) -> Range:
    return subtract(number(1), equal(a, b))


def _truth(surely: Mask, possibly: Mask, a: Range, b: Range) -> Range:
    return defined_on(Range(surely, possibly, 1.0), a.lo, b.lo)


def branches(condition: Range) -> tuple[Mask, Mask]:
    """Where the condition surely holds, and where it surely fails."""
    return (condition.lo > 0) | (condition.hi < 0), (condition.lo == 0) & (condition.hi == 0)


def choose(condition: Range, then: Range, otherwise: Range) -> Range:
    holds, fails = branches(condition)
    result = select(holds, then, otherwise)
    if not (decided := holds | fails).all():
        result = select(decided, result, hull(then, otherwise))
    return defined_on(result, condition.lo)
