"""Why floating point does not make a bound too small.

IEEE doubles round each of + − × ÷ √ to the nearest float, which errs by at most u = 2⁻⁵³ of the
result. The trusted code makes up for that in three ways, all of which are here.

**Margins**, for the arithmetic of the bounds. By the standard result (Higham, *Accuracy and
Stability of Numerical Algorithms*, §3.1), n operations err by less than 1.01·n·u while n·u < 0.01:
of the result where nothing cancels (`up`), and of the sum of the terms' sizes where something can
(`sum_error`). Both hold in any order of summation. A difference of two given floats is one
operation, so it counts as not cancelling. A result below 2⁻¹⁰²² errs by up to 2⁻¹⁰⁷⁵ instead, which
no margin covers. That matters in a slope, which a long distance then multiplies, so see `rate`.

**Directed rounding**, for expressions, where whole numbers must stay exact. Each operation finds
the sign of its own error, and moves one float only if it erred to the wrong side. So `down()` is
the largest float at or below the real result and `up()` the smallest at or above it, through
underflow and overflow too. An infinite operand stands for a limit, and 0 × ∞ is 0.

**NaN is never evidence.** Python's and numba's `max` and `min` can drop a NaN, so an upper bound
goes through `largest`, which reads NaN as ∞, and compiled loops are given finite numbers alone.
"""

import math
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector

Amount = TypeVar("Amount", float, Vector)

EPSILON = 2.0**-52
"""2u."""
QUANTUM = 2.0**-40
"""Probabilities are multiples of this, so that their sums and differences are exact."""
QUANTA = 2**40
LARGEST = float(np.finfo(np.float64).max)
SMALLEST_NORMAL = 2.0**-1022
EXACT_BELOW = 2.0**53
"""Whole numbers below this, and their sums and products that stay below it, are exact."""
LARGEST_COST = 1e150
LARGEST_WITNESS = 1e250
"""Sums of numbers below these, times any horizon, stay far from overflow."""
# numpy's exp, log, sin, cos, tanh and power are trusted to 16 units in the last place.
LIBRARY_RELATIVE_ERROR = 2.0**-48
LIBRARY_SUBNORMAL_ERROR = 2.0**-1070
# Between 2⁻⁴⁰⁰ and 2⁴⁰⁰, no step of Dekker's exact product overflows or underflows.
_SAFE_EXPONENT = 400
_SPLITTER = 2.0**27 + 1


class Side(IntEnum):
    """Which way a bound points. Times `side`, every bound is an upper one."""

    LOWER = -1
    UPPER = 1


def up(x: Amount) -> Amount:
    """Above the real x ≥ 0, if it took under 8,000 operations that do not cancel: 2⁻⁴⁰ = 8192u."""
    return x * (1 + 2.0**-40)


def down(x: Amount) -> Amount:
    """As `up`, from below."""
    return x * (1 - 2.0**-40)


def well_up(x: Amount) -> Amount:
    """As `up`, for sums over all cells or a library's factorisation: 10⁻⁹ is 9·10⁶ u."""
    return x * (1 + 1e-9)


def well_down(x: Amount) -> Amount:
    """As `well_up`, from below."""
    return x * (1 - 1e-9)


def sum_error(terms: Any = 0) -> Any:
    """What share of its terms' total size a sum of so many products can lose.

    It is 4u for each term, of which the product and the addition take 2u, and the rest covers
    weights that were themselves divided by a rounded sum. 16u more cover the few operations
    around the sum, the addition of this margin among them.
    """
    return 2 * (terms + 4) * EPSILON


def backup_error(terms: Vector | float, cost_size: Vector | float, v: Vector) -> Vector | float:
    """How far floats can move a cost plus a weighted mean of `terms` entries of v.

    v counts twice, as a ball's envelope and a discount are applied to it before the sum.
    """
    error: Vector | float = sum_error(terms) * (cost_size + 2 * float(np.abs(v).max()))
    return error


def shifted(base: Vector | float, shift: Vector | float, side: Side) -> Vector:
    """Beyond the real base + side·shift, where each is the result of a few operations."""
    return np.asarray(base + side * (shift + sum_error() * (np.abs(base) + np.abs(shift))))


def chance_down(p: Vector) -> Vector:
    """A multiple of QUANTUM below p, by more than a library's special functions err."""
    return np.asarray(np.clip(np.floor(p * (1 - 1e-11) / QUANTUM - 1) * QUANTUM, 0.0, 1.0))


def halfway(lower: Vector, upper: Vector) -> Vector:
    """For lower < upper: a cut with lower < cut ≤ upper. A mean can round onto either end."""
    return np.asarray(np.maximum((lower + upper) / 2, np.nextafter(lower, np.inf)))


def largest(bounds: Iterable[float]) -> float:
    """Of upper bounds on amounts that are at least 0. A NaN bounds nothing, so it counts as ∞."""
    return max((math.inf if math.isnan(bound) else bound for bound in bounds), default=0.0)


def rate(rise: Vector | float, run: Vector | float) -> Vector:
    """rise / run, or 0 for a fall. No rise underflows, so a margin covers the quotient's error."""
    return np.asarray(np.maximum(np.divide(rise, run), SMALLEST_NORMAL * np.greater(rise, 0)))


def times(constant: float, distance: float) -> float:
    """A product in which 0 beats ∞: what does not move costs nothing."""
    return constant * distance if constant and distance else 0.0


class Rounded(NamedTuple):
    nearest: Vector
    error: Vector
    """Has the sign of the real result minus `nearest`; 0 or NaN if they are equal."""

    def down(self) -> Vector:
        return _move(self.nearest, self.error < 0, -1)

    def up(self) -> Vector:
        return _move(self.nearest, self.error > 0, 1)


def sum_down(a: Vector, b: Vector) -> Vector:
    # Taking away the larger operand is exact, and the other test cannot hold by mistake.
    total = a + b
    return _move(total, (total - a > b) | (total - b > a), -1)


def sum_up(a: Vector, b: Vector) -> Vector:
    total = a + b
    return _move(total, (total - a < b) | (total - b < a), 1)


def product(a: Vector, b: Vector) -> Rounded:
    nearest = a * b
    if np.isnan(nearest).any():
        nearest = np.where(((a == 0) & np.isinf(b)) | (np.isinf(a) & (b == 0)), 0.0, nearest)
    if _moderate(a) and _moderate(b):
        return Rounded(nearest, _product_error(a, b, nearest))
    (a, a_exponent), (b, b_exponent) = np.frexp(a), np.frexp(b)
    scaled = a * b
    lost = scaled - np.ldexp(nearest, -a_exponent - b_exponent)
    return Rounded(nearest, np.where(lost == 0, _product_error(a, b, scaled), lost))


def quotient(a: Vector, b: Vector) -> Rounded:
    """For b ≥ 0."""
    nearest = a / b
    if _moderate(a) and _moderate(b):
        return Rounded(nearest, _remainder(a, nearest, b))
    (a, a_exponent), (b, b_exponent) = np.frexp(a), np.frexp(b)
    scaled = a / b
    lost = scaled - np.ldexp(nearest, b_exponent - a_exponent)
    return Rounded(nearest, np.where(lost == 0, _remainder(a, scaled, b), lost))


def root(a: Vector) -> Rounded:
    nearest = np.sqrt(a)
    fraction, exponent = np.frexp(nearest)
    return Rounded(nearest, _remainder(np.ldexp(a, -2 * exponent), fraction, fraction))


def _move(values: Vector, where: Mask, direction: int) -> Vector:
    """Go one float up or down. Floats of one sign are ordered as their bit patterns are."""
    if not where.any():
        return values
    bits = values.view(np.int64)
    change = bits >> 63
    change |= 1
    change *= where
    moved: Vector = (np.add if direction > 0 else np.subtract)(bits, change, out=change)
    return moved.view(np.float64)


def _moderate(x: Vector) -> bool:
    return bool(np.abs(np.frexp(x)[1]).max(initial=0) < _SAFE_EXPONENT)


def _halves(x: Vector) -> tuple[Vector, Vector]:
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high


def _product_error(a: Vector, b: Vector, nearest: Vector) -> Vector:
    """Exactly a·b − nearest (Dekker, 1971)."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error: Vector = a_high * b_high
    error -= nearest
    error += a_high * b_low
    error += a_low * b_high
    error += a_low * b_low
    return error


def _remainder(target: Vector, a: Vector, b: Vector) -> Vector:
    """Has the sign of target − a·b, where the two are within a factor of 2."""
    nearest = a * b
    remainder: Vector = (target - nearest) - _product_error(a, b, nearest)
    return remainder
