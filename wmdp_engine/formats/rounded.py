"""Undoing what a spreadsheet does to a model's own numbers: it saves about ten digits."""

from dataclasses import dataclass

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector

_DIGITS = 1e-9
# A small number is saved with nine decimals or, as in 1.23457E-07, with six digits.
_DECIMALS, _SHORT_DIGITS = 1e-9, 1e-5


def nearest(values: Vector, rising: Vector, width: float = 0.0) -> tuple[Indices, Mask]:
    """The place of each value's nearest, and whether only rounding parts them.

    A number that was computed within a range of this `width` may be off by a share of that.
    """
    above = np.minimum(np.searchsorted(rising, values), rising.size - 1)
    below = np.maximum(above - 1, 0)
    at = np.where(values - rising[below] < rising[above] - values, below, above)
    size = np.abs(rising[at])
    within = _DIGITS * np.maximum(size, width) + np.minimum(_DECIMALS, _SHORT_DIGITS * size)
    return at, np.abs(values - rising[at]) <= within


@dataclass
class Rounded:
    """The numbers of a table that were read as others, so that the certificate can say so."""

    count: int = 0
    example: str = ""

    def onto(self, values: Vector, rising: Vector) -> Vector:
        at, near = nearest(values, rising)
        return self.noted(values, np.where(near, rising[at], values))

    def noted(self, written: Vector, read: Vector) -> Vector:
        if (moved := np.flatnonzero(written != read)).size:
            self.count += moved.size
            self.example = f"{written.item(moved[0])!r} as {read.item(moved[0])!r}"
        return read

    def warnings(self, place: str) -> list[str]:
        text = (
            f"In {place}, numbers that differ from the model's own only by rounding were read as "
            f"the model's, such as {self.example} ({self.count:,} in all)."
        )
        return [text] if self.count else []
