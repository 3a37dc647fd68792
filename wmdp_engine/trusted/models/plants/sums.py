"""Sums of products of intervals, for the chain rule. ∞ stands for a jump, and 0 × ∞ is 0."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.rounding import sum_error


def size(a: Interval) -> Vector:
    return np.asarray(np.maximum(-a.lo, a.hi))


def negated(a: Interval) -> Interval:
    return Interval(-a.hi, -a.lo)


def product(a: Vector | float, b: Vector | float) -> Vector:
    with np.errstate(invalid="ignore", over="ignore"):
        result = np.asarray(np.multiply(a, b))
    return np.where((a == 0) | (b == 0), 0.0, result) if np.isnan(result).any() else result


def collapsed(a: Interval) -> Interval:
    """As one interval if all are the same, as a linear plant's slopes are. That is only faster."""
    first = Interval(*(np.asarray(end.flat[0]) for end in a))
    return first if (a.lo == first.lo).all() and (a.hi == first.hi).all() else a


def chained(start: Interval, factors: Iterable[tuple[Interval, Interval]]) -> Interval:
    """Holds start + Σ a·b. The margin is that of a sum of so many terms, by their sizes."""
    (low, high), total, count = start, size(start), 0
    with np.errstate(invalid="ignore"):
        for a, b in factors:
            if a.lo.any() or a.hi.any():
                term = _multiplied(a, b)
                low, high, total, count = (
                    low + term.lo,
                    high + term.hi,
                    total + size(term),
                    count + 1,
                )
        lost = sum_error(count) * total
        # `fmax` turns what ∞ − ∞ left into the whole line.
        return Interval(np.fmax(low - lost, -np.inf), np.fmin(high + lost, np.inf))


def _multiplied(a: Interval, b: Interval) -> Interval:
    if not a.lo.ndim and a.lo == a.hi == 1:
        return b
    corners = [product(x, y) for x in ([a.lo] if np.array_equal(*a) else a) for y in b]
    return Interval(reduce(np.minimum, corners), reduce(np.maximum, corners))
