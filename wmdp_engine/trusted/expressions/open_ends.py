"""Enclosures over boxes that leave some of their ends out, as cells do.

Beside its range, each step carries whether its value stays strictly off each end. So `x >= 1` is
exactly 0 on [0, 1), and so is `0.5 * x + 0.5 >= 1`. The result holds for real numbers, and is never
wider than that of `enclose`. An end that is not known to be open counts as closed.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.expressions import intervals as iv
from wmdp_engine.trusted.expressions.enclosure import Interval, enclose, enclose_step
from wmdp_engine.trusted.expressions.intervals import Range
from wmdp_engine.trusted.expressions.program import COMPARISONS, Expression, Step, in_blocks

_CLOSED: Mask = np.zeros((), bool)
# A rounded value n stands for those from n + the first of these to n + the second.
_ROUNDED_FROM = {"floor": (0.0, 1.0), "ceil": (-1.0, 0.0), "round": (-0.5, 0.5)}


class Span(NamedTuple):
    """Intervals, entry by entry, that may leave either end out."""

    lo: Vector
    hi: Vector
    open_lo: Mask = _CLOSED
    open_hi: Mask = _CLOSED

    @property
    def closure(self) -> Interval:
        return Interval(self.lo, self.hi)


Spans = Mapping[str, Span | Interval]


class _Value(NamedTuple):
    range: Range
    open_lo: Mask = _CLOSED
    open_hi: Mask = _CLOSED

    def below(self, limit: Vector) -> Mask:
        """Where it surely is, strictly."""
        return np.asarray((self.range.hi < limit) | (self.open_hi & (self.range.hi == limit)))

    def above(self, limit: Vector) -> Mask:
        return np.asarray((self.range.lo > limit) | (self.open_lo & (self.range.lo == limit)))


def enclose_open(expression: Expression, env: Spans) -> Span:
    given = {name: Span(*env[name]) for name in expression.names}
    if not any(each.open_lo.any() or each.open_hi.any() for each in given.values()):
        return Span(*enclose(expression, {name: each.closure for name, each in given.items()}))

    def compute(block: dict[str, list[Vector]]) -> list[Vector]:
        def apply(step: Step, args: list[_Value]) -> _Value:
            if step.op == "name":
                lo, hi, open_lo, open_hi = block[step.value]
                return _Value(iv.between(lo, hi), open_lo > 0, open_hi > 0)
            closed = enclose_step(step, [arg.range for arg in args])
            if any(arg.open_lo.any() or arg.open_hi.any() for arg in args):
                return _opened(step.op, closed, args)
            return _Value(closed)

        found = expression.run(apply)
        return [found.range.lo, found.range.hi, found.open_lo + 2.0 * found.open_hi]

    lo, hi, ends = in_blocks(compute, given)
    return Span(lo, hi, (ends == 1) | (ends == 3), ends >= 2)


def _opened(op: str, closed: Range, args: list[_Value]) -> _Value:
    a, b, (lo, hi, whole) = args[0], args[-1], closed
    if op in COMPARISONS:
        return _Value(_compared(op, closed, a, b))
    if op in _ROUNDED_FROM:
        # Under this size the halves and the units here are exact.
        (first, last), small = _ROUNDED_FROM[op], np.maximum(-lo, hi) < 2.0**51
        raised, lowered = small & a.above(lo + last), small & a.below(hi + first)
        return _Value(Range(lo + raised, hi - lowered, whole))
    match op:
        case "min":
            return _Value(closed, a.above(lo) & b.above(lo), a.below(hi) | b.below(hi))
        case "max":
            return _Value(closed, a.above(lo) | b.above(lo), a.below(hi) & b.below(hi))
        case "abs":
            return _Value(closed, a.above(lo) | a.below(-lo), a.below(hi) & a.above(-hi))
        case "if":
            (holds, fails), then = iv.branches(a.range), args[1]
            return _Value(
                closed,
                (fails | then.above(lo)) & (holds | b.above(lo)),
                (fails | then.below(hi)) & (holds | b.below(hi)),
            )
    # A value that moves strictly with an argument could go further, were that at its open end.
    open_lo = open_hi = _CLOSED
    for arg, direction in zip(args, _directions(op, a.range, b.range), strict=False):
        rises, falls = np.greater(direction, 0), np.less(direction, 0)
        open_lo = open_lo | (rises & arg.open_lo) | (falls & arg.open_hi)
        open_hi = open_hi | (rises & arg.open_hi) | (falls & arg.open_lo)
    return _Value(closed, open_lo, open_hi)


def _compared(op: str, closed: Range, a: _Value, b: _Value) -> Range:
    less = a.below(b.range.lo) | b.above(a.range.hi)
    more = a.above(b.range.hi) | b.below(a.range.lo)
    holds, fails = {
        "<": (less, _CLOSED),
        "<=": (_CLOSED, more),
        "==": (_CLOSED, less | more),
        "!=": (less | more, _CLOSED),
    }[op]
    return Range(np.where(holds, closed.hi, closed.lo), np.where(fails, closed.lo, closed.hi), 1.0)


def _directions(op: str, a: Range, b: Range) -> list[Vector | int]:
    """For each argument, 1 or −1 where the step strictly rises or falls in it, over the box."""

    def sign(of: Range) -> Vector:
        return np.asarray(1.0 * (of.lo > 0) - (of.hi < 0))

    match op:
        case "+":
            return [1, 1]
        case "-":
            return [1, -1]
        case "negative":
            return [-1]
        case "*":
            return [sign(b), sign(a)]
        case "/":
            return [sign(b), -sign(a) * np.abs(sign(b))]
        case "exp" | "tanh":
            return [1]
        case "sqrt" | "log":
            return [a.lo >= 0]
        case "^":
            square = (a.hi <= 0) & (b.lo == 2) & (b.hi == 2)
            return [1.0 * ((a.lo >= 0) & (b.lo > 0)) - square]
    return []
