"""An expression's range over boxes.

The enclosure holds the real-number value at every point of the closed box where the expression is
defined, and is NaN if interval arithmetic shows that there is no such point. A literal stands for
its float64. Where the inputs are points and every step's result is a float, the two ends are equal.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.expressions import functions
from wmdp_engine.trusted.expressions import intervals as iv
from wmdp_engine.trusted.expressions.intervals import Range
from wmdp_engine.trusted.expressions.points import round_half_away
from wmdp_engine.trusted.expressions.program import Expression, Step, in_blocks


class Interval(NamedTuple):
    """Closed intervals, entry by entry. An infinite end means unbounded."""

    lo: Vector
    hi: Vector

    @classmethod
    def point(cls, x: Any) -> "Interval":
        values = np.asarray(x, dtype=np.float64)
        return cls(values, values)


Env = dict[str, Interval]


def enclose(expression: Expression, env: Mapping[str, Interval], strict: bool = False) -> Interval:
    """Bounds on the value over each box, in the broadcast shape of the variables it uses.

    An `if` that may go either way passes over an undefined branch; with `strict` it is NaN. The
    centre of a mean-value form needs that, as it stands for points where the branch is defined too.
    """

    def compute(block: dict[str, list[Vector]]) -> list[Vector]:
        def apply(step: Step, args: list[Range]) -> Range:
            if step.op == "name":
                return iv.between(*block[step.value])
            found = enclose_step(step, args)
            if strict and step.op == "if":
                holds, fails = iv.branches(args[0])
                lost = np.isnan(args[1].lo) | np.isnan(args[2].lo)
                return iv.without(found, lost & ~(holds | fails))
            return found

        result = expression.run(apply)
        return [result.lo, result.hi]

    return Interval(*in_blocks(compute, {name: env[name] for name in expression.names}))


def enclose_step(step: Step, args: list[Range]) -> Range:
    if step.op == "number":
        return iv.number(step.value)
    if step.op == "lookup":
        return functions.lookup(step.value, *args)
    return _OPERATIONS[step.op](*args)


_OPERATIONS: dict[str, Callable[..., Range]] = {
    "+": iv.add,
    "-": iv.subtract,
    "*": iv.multiply,
    "/": iv.divide,
    "^": functions.power,
    "<": partial(iv.less, np.less),
    "<=": partial(iv.less, np.less_equal),
    "==": iv.equal,
    "!=": iv.unequal,
    "if": iv.choose,
    "negative": iv.negative,
    "abs": iv.absolute,
    "min": iv.minimum,
    "max": iv.maximum,
    "floor": partial(iv.to_integer, np.floor),
    "ceil": partial(iv.to_integer, np.ceil),
    "round": partial(iv.to_integer, round_half_away),
    "mod": iv.modulo,
    "sqrt": iv.square_root,
    "exp": functions.exp,
    "log": functions.log,
    "sin": functions.sin,
    "cos": functions.cos,
    "tanh": functions.tanh,
}
