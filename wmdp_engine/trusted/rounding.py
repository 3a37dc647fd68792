"""IEEE directed rounding of + × ÷ √, built from round-to-nearest.

Each operation finds the sign of its own rounding error exactly, and moves one float only if it
erred to the wrong side. So `Rounded.down()` is the largest float at or below the real result and
`up()` the smallest at or above it, through underflow and overflow too; they are equal when the
result is a float. An infinite operand stands for a limit, and 0 × ∞ is 0.
"""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector

# Between 2⁻⁴⁰⁰ and 2⁴⁰⁰, no step of Dekker's exact product overflows or underflows.
_SAFE_EXPONENT = 400
_SPLITTER = 2.0**27 + 1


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
