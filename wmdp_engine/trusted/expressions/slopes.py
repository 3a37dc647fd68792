"""Lipschitz constants, proved by interval arithmetic.

Each step carries, beside its range, an interval that holds (f(b) − f(a)) / (b − a) for any two
values a ≠ b of one variable in the closed box at which f is defined, the other variables being
held anywhere in theirs. A step that can jump has the whole line.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.expressions import functions
from wmdp_engine.trusted.expressions import intervals as iv
from wmdp_engine.trusted.expressions.enclosure import Interval, enclose_step
from wmdp_engine.trusted.expressions.intervals import Range
from wmdp_engine.trusted.expressions.program import Expression, Step, in_blocks

_ZERO, _ONE, _TWO = iv.number(0), iv.number(1), iv.number(2)
_ANY = Range(np.array([-math.inf]), np.array([math.inf]))


class _Sloped(NamedTuple):
    value: Range
    slope: Range


def slope(expression: Expression, env: Mapping[str, Interval], name: str) -> Vector:
    """An upper bound on the Lipschitz constant in `name` over each closed box.

    It is ∞ where the expression can jump, or is undefined throughout the box.
    """
    low, high = gradient(expression, env, [name])[1][0]
    return np.asarray(np.maximum(-low, high))


def gradient(
    expression: Expression, env: Mapping[str, Interval], names: Sequence[str]
) -> tuple[Interval, list[Interval]]:
    """The value over each closed box, and the difference quotients in each of these names."""
    used = [name for name in names if name in expression.names]
    value, found = _quotients(expression, env, [{name: None} for name in used])
    flat, slopes = Interval.point(0.0), dict(zip(used, found, strict=True))
    return value, [slopes.get(name, flat) for name in names]


def along(
    expression: Expression, env: Mapping[str, Interval], direction: Mapping[str, Vector | None]
) -> Interval:
    """The quotients along a line, on which each name moves at its rate, or at 1 for None.

    This is tighter than a sum over the gradient where the rates cancel inside a kink.
    """
    return _quotients(expression, env, [direction])[1][0]


def _quotients(
    expression: Expression,
    env: Mapping[str, Interval],
    directions: Sequence[Mapping[str, Vector | None]],
) -> tuple[Interval, list[Interval]]:
    inputs: dict[str, Sequence[Vector]] = {name: env[name] for name in expression.names}
    for index, rates in enumerate(directions):
        inputs |= {f"`{index} {name}": [x] for name, x in rates.items() if x is not None}

    def compute(block: dict[str, list[Vector]]) -> list[Vector]:
        def rate(index: int, name: str) -> Range:
            if given := block.get(f"`{index} {name}"):
                return iv.between(given[0], given[0])
            return _ONE if name in directions[index] else _ZERO

        def apply(step: Step, args: list[tuple[Range, list[Range]]]) -> tuple[Range, list[Range]]:
            if step.op == "name":
                rates = [rate(index, step.value) for index in range(len(directions))]
                return iv.between(*block[step.value]), rates
            value, slopes = enclose_step(step, [arg[0] for arg in args]), []
            for index in range(len(directions)):
                sloped = [_Sloped(each, own[index]) for each, own in args]
                if all(arg.slope is _ZERO for arg in sloped):
                    slopes.append(_ZERO)
                    continue
                found = _slope_of(step.op, value, sloped)
                # A slope that could not be found must not pass for an undefined branch.
                slopes.append(_unless(np.isnan(found.lo) | np.isnan(found.hi), found))
            return value, slopes

        value, slopes = expression.run(apply)
        ranges = [value, *(_unless(np.isnan(value.lo), each) for each in slopes)]
        return [end for each in ranges for end in (each.lo, each.hi)]

    ends = in_blocks(compute, inputs)
    value, *found = (Interval(*ends[at : at + 2]) for at in range(0, len(ends), 2))
    return value, found


def _slope_of(op: str, value: Range, args: list[_Sloped]) -> Range:
    (a, da), (b, db) = args[0], args[-1]
    match op:
        case "+":
            return iv.add(da, db)
        case "-":
            return iv.subtract(da, db)
        case "negative":
            return iv.negative(da)
        case "*":
            return iv.add(iv.multiply(da, b), iv.multiply(a, db))
        case "/":
            return iv.divide(iv.subtract(da, iv.multiply(value, db)), b)
        case "^":
            return _power(value, *args)
        case "abs":
            return _either(a.lo >= 0, a.hi <= 0, da, iv.negative(da))
        case "min":
            return _either(a.hi <= b.lo, b.hi <= a.lo, da, db)
        case "max":
            return _either(a.lo >= b.hi, b.lo >= a.hi, da, db)
        case "if":
            holds, fails = iv.branches(a)
            return _unless(~(holds | fails) & _moves(da), _either(holds, fails, args[1].slope, db))
        case "mod":
            periods = iv.periods(a, b)
            wraps = (periods.lo != periods.hi) & (_moves(da) | _moves(db))
            return _unless(wraps, iv.subtract(da, iv.multiply(periods, db)))
        case "sqrt":
            return iv.divide(da, iv.multiply(_TWO, value))
        case "exp":
            return iv.multiply(value, da)
        case "log":
            return iv.divide(da, a)
        case "sin":
            return iv.multiply(functions.cos(a), da)
        case "cos":
            return iv.multiply(iv.negative(functions.sin(a)), da)
        case "tanh":
            return iv.multiply(iv.subtract(_ONE, functions.power(value, _TWO)), da)
    # Comparisons, rounding and list entries are flat between their jumps.
    return _unless((value.lo != value.hi) & (_moves(da) | _moves(db)), _ZERO)


def _power(value: Range, base: _Sloped, exponent: _Sloped) -> Range:
    (a, da), (b, db) = base, exponent
    through_base = iv.multiply(b, functions.power(a, iv.subtract(b, _ONE)))
    # Across a pole the function is not the integral of its derivative.
    through_base = _unless((a.lo <= 0) & (a.hi >= 0) & (b.lo < 0), through_base)
    if db is _ZERO:
        return iv.multiply(through_base, da)
    # The mean value lies between two points where the power is defined, so it needs a > 0.
    through_exponent = _unless(a.lo <= 0, iv.multiply(value, functions.log(a)))
    return iv.add(iv.multiply(through_base, da), iv.multiply(through_exponent, db))


def _moves(slope: Range) -> Mask:
    mask: Mask = (slope.lo != 0) | (slope.hi != 0)
    return mask


def _unless(jumps: Mask, slope: Range) -> Range:
    return iv.select(jumps, _ANY, slope) if jumps.any() else slope


def _either(only_first: Mask, only_second: Mask, first: Range, second: Range) -> Range:
    return iv.select(only_first, first, iv.select(only_second, second, iv.hull(first, second)))
