"""An expression's value at points, in ordinary float64 arithmetic."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.conventions import LARGEST_MULTIPLIED_POWER
from wmdp_engine.trusted.expressions.program import Expression, Step, in_blocks


def evaluate(expression: Expression, env: Mapping[str, Any]) -> Vector:
    """The value, NaN where it is undefined, in the broadcast shape of the variables it uses."""

    def compute(block: dict[str, list[Vector]]) -> list[Vector]:
        def apply(step: Step, args: list[Vector]) -> Vector:
            match step.op:
                case "name":
                    return block[step.value][0]
                case "number":
                    return np.array([step.value])
                case "lookup":
                    return lookup(step.value, *args)
            return _OPERATIONS[step.op](*args)

        # Adding 0 turns −0 into 0, so that equal values have equal bytes.
        return [expression.run(apply) + 0.0]

    return in_blocks(compute, {name: [env[name]] for name in expression.names})[0]


def undefined_where(mask: Mask, values: Vector) -> Vector:
    return np.where(mask, np.nan, values) if mask.any() else values


def inherit_undefined(values: Vector, *sources: Vector) -> Vector:
    """The values as floats, with NaN wherever a source has it."""
    values = values.astype(np.float64, copy=False)
    for source in sources:
        values = undefined_where(np.isnan(source), values)
    return values


def round_half_away(x: Vector) -> Vector:
    # Adding a full half would carry the float just below 0.5 up to 1.
    rounded: Vector = np.trunc(x + np.copysign(np.nextafter(0.5, 0), x))
    return rounded


def is_multiplied(exponent: Vector) -> Mask:
    mask: Mask = (exponent == np.floor(exponent)) & (np.abs(exponent) <= LARGEST_MULTIPLIED_POWER)
    return mask


def by_squaring(base: Vector, counts: Vector, times: Callable[[Vector, Vector], Vector]) -> Vector:
    """The product of `counts` ≥ 0 copies of `base`."""
    bits = counts.astype(np.int64)
    result: Vector | None = None
    while True:
        if (odd := bits % 2 == 1).any():
            factor = base if odd.size == 1 else np.where(odd, base, 1.0)
            result = factor if result is None else times(result, factor)
        bits = bits // 2
        if not bits.any():
            return np.ones(np.broadcast(base, counts).shape) if result is None else result
        base = times(base, base)


def lookup(table: Vector, row: Vector, column: Vector) -> Vector:
    valid, indices = np.array(True), []
    for index, length in zip((row, column), table.shape, strict=True):
        inside = (index >= 0) & (index < length) & (index == np.floor(index))
        indices.append(np.where(inside, index, 0).astype(np.intp))
        valid = valid & inside
    return undefined_where(~valid, table[tuple(indices)])


def _divide(a: Vector, b: Vector) -> Vector:
    return a / undefined_where(b == 0, b)


def _choose(condition: Vector, then: Vector, otherwise: Vector) -> Vector:
    return inherit_undefined(np.where(condition != 0, then, otherwise), condition)


def _power(base: Vector, exponent: Vector) -> Vector:
    multiplied = is_multiplied(exponent)
    result = by_squaring(base, np.where(multiplied, np.abs(exponent), 0), np.multiply)
    if not multiplied.all():
        result = np.where(multiplied, result, np.power(base, exponent))
    if (negative := exponent < 0).any():
        result = np.where(negative & multiplied, 1 / result, result)
        result = undefined_where(negative & (base == 0), result)
    return inherit_undefined(result, base, exponent)


_OPERATIONS: dict[str, Callable[..., Vector]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": _divide,
    "^": _power,
    "<": lambda a, b: inherit_undefined(a < b, a, b),
    "<=": lambda a, b: inherit_undefined(a <= b, a, b),
    "==": lambda a, b: inherit_undefined(a == b, a, b),
    "!=": lambda a, b: inherit_undefined(a != b, a, b),
    "if": _choose,
    "negative": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": round_half_away,
    "mod": np.mod,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": lambda x: np.log(undefined_where(x == 0, x)),
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
}
