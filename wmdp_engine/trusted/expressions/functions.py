"""Enclosures of powers, transcendental functions and list entries, as in `intervals`."""

import math
from collections.abc import Callable

import numpy as np

from wmdp_engine.trusted import rounding
from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.expressions import intervals as iv
from wmdp_engine.trusted.expressions import points
from wmdp_engine.trusted.expressions.intervals import Range


def _around(value: Vector, exact: Mask) -> Range:
    """A library's result, widened by its error. An overflow leaves the inner end finite."""
    finite = np.clip(value, -rounding.LARGEST, rounding.LARGEST)
    slack = np.where(
        exact,
        0.0,
        np.abs(finite) * rounding.LIBRARY_RELATIVE_ERROR + rounding.LIBRARY_SUBNORMAL_ERROR,
    )
    return Range(np.minimum(value, finite) - slack, np.maximum(value, finite) + slack)


def _at_ends(function: Callable[[Vector], Vector], a: Range, exact_at: float) -> Range:
    """Holds the function's values at both ends of `a`."""
    first = _around(function(a.lo), a.lo == exact_at)
    return first if a.is_point else iv.hull(first, _around(function(a.hi), a.hi == exact_at))


def _within(a: Range, lo: float, hi: float) -> Range:
    return Range(np.maximum(a.lo, lo), np.minimum(a.hi, hi))


def exp(a: Range) -> Range:
    return _within(_at_ends(np.exp, a, 0), 0, math.inf)


def log(a: Range) -> Range:
    return _at_ends(np.log, _within(iv.without(a, a.hi <= 0), 0, math.inf), 1)


def tanh(a: Range) -> Range:
    return _within(_at_ends(np.tanh, a, 0), -1, 1)


def sin(a: Range) -> Range:
    return _wave(np.sin, a, peak=0.25)


def cos(a: Range) -> Range:
    return _wave(np.cos, a, peak=0.0)


def _wave(function: Callable[[Vector], Vector], a: Range, peak: float) -> Range:
    """A function of period 2π that is 1 at `peak` turns and −1 half a turn later."""
    ends = _at_ends(function, a, 0)
    if a.is_point:
        return _within(ends, -1, 1)
    first, last = a.lo / math.tau, a.hi / math.tau
    margin = (np.abs(first) + np.abs(last) + 1) * rounding.LIBRARY_RELATIVE_ERROR

    def reaches(turn: float) -> Mask:
        mask: Mask = np.ceil(first - turn - margin) <= last - turn + margin
        return mask & (a.lo < a.hi)

    lo, hi = np.where(reaches(peak + 0.5), -1.0, ends.lo), np.where(reaches(peak), 1.0, ends.hi)
    return _within(Range(lo, hi), -1, 1)


def power(base: Range, exponent: Range) -> Range:
    """A negative base needs a whole exponent, and 0 needs one that is not negative. 0⁰ is 1."""
    multiplied = (exponent.lo == exponent.hi) & points.is_multiplied(exponent.lo)
    result = _whole_power(base, np.where(multiplied, exponent.lo, 0.0))
    if not multiplied.all():
        result = iv.select(multiplied, result, _real_power(base, exponent))
    return iv.defined_on(result, base.lo, exponent.lo)


def _whole_power(base: Range, exponent: Vector) -> Range:
    count = np.abs(exponent)
    most = count.max(initial=0)
    if base.is_point and most * math.log2(max(base.whole, 1)) < 52:
        exact = points.by_squaring(base.lo, count, np.multiply)
        result = Range(exact, exact, max(base.whole, 1) ** float(most))
    else:
        result = _size_power(iv.absolute(base), count)
        if (odd := count % 2 == 1).any() and (base.lo < 0).any():
            lo, hi = (_size_power(iv.absolute(Range(x, x)), count) for x in (base.lo, base.hi))
            signed = Range(
                np.where(base.lo < 0, -lo.hi, lo.lo), np.where(base.hi < 0, -hi.lo, hi.hi)
            )
            result = iv.select(odd, signed, result)
    if (inverted := exponent < 0).any():
        result = iv.select(inverted, iv.divide(iv.number(1), result), result)
    return result


def _size_power(size: Range, count: Vector) -> Range:
    return Range(
        points.by_squaring(size.lo, count, lambda a, b: rounding.product(a, b).down()),
        points.by_squaring(size.hi, count, lambda a, b: rounding.product(a, b).up()),
    )


def _real_power(base: Range, exponent: Range) -> Range:
    empty = (base.hi < 0) | ((base.hi == 0) & (exponent.hi < 0))
    result = iv.without(_corners(iv.absolute(_within(base, 0, math.inf)), exponent), empty)
    if (signed := (base.lo < 0) & (np.ceil(exponent.lo) <= exponent.hi)).any():
        size = _corners(iv.absolute(base), exponent).hi
        result = iv.select(signed, Range(-size, size), result)
    return result


def _corners(base: Range, exponent: Range) -> Range:
    """For a base ≥ 0 the power is monotone in each argument, so its extremes are at corners."""
    result = iv.number(math.nan)
    for x in (base.lo, base.hi):
        for y in (exponent.lo,) if exponent.is_point else (exponent.lo, exponent.hi):
            exact = (x == 0) | (x == 1) | (y == 0)
            result = iv.hull(result, _around(np.power(np.abs(x), y), exact))
    return _within(result, 0, math.inf)


def lookup(table: Vector, row: Range, column: Range) -> Range:
    """The entries at the whole numbers in each index's range."""
    if row.is_point and column.is_point:
        entries = points.lookup(table, row.lo, column.lo)
        return iv.between(entries, entries)
    top, bottom, left, right = np.broadcast_arrays(
        np.maximum(np.ceil(row.lo), 0),
        np.minimum(np.floor(row.hi), table.shape[0] - 1),
        np.maximum(np.ceil(column.lo), 0),
        np.minimum(np.floor(column.hi), table.shape[1] - 1),
    )
    valid = (top <= bottom) & (left <= right)
    corners = [np.where(valid, end, 0).astype(np.intp) for end in (top, bottom, left, right)]
    return iv.without(iv.between(-_largest(-table, *corners), _largest(table, *corners)), ~valid)


def _largest(table: Vector, top: Vector, bottom: Vector, left: Vector, right: Vector) -> Vector:
    """The maximum of each rectangle, as that of four windows whose sides are powers of two."""
    result = np.empty(top.shape)
    tall, height = table, 1
    while (high_enough := bottom - top + 1 >= height).any():
        windows, width = tall, 1
        while (fits := high_enough & (right - left + 1 >= width)).any():
            rows = top[fits], bottom[fits] - height + 1
            columns = left[fits], right[fits] - width + 1
            result[fits] = np.max([windows[i, j] for i in rows for j in columns], axis=0)
            windows, width = np.maximum(windows[:, :-width], windows[:, width:]), 2 * width
        tall, height = np.maximum(tall[:-height], tall[height:]), 2 * height
    return result
