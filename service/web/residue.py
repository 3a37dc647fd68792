"""What rounding leaves in a bound. A report shows it as 0, and not as 5.69e-11."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from service.web.numbers import about, at_least, at_most
from service.web.views import Array
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.explain.plain import band_digits, estimate_shown
from wmdp_engine.explain.stated import RELATIVE_PAD
from wmdp_engine.trusted.conventions import OPTIMAL_WITHIN
from wmdp_engine.trusted.documents.certificate import Measured, Value


@dataclass(frozen=True)
class Residue:
    level: float
    """The largest loss that is all rounding."""

    @classmethod
    def of(cls, table: DecisionTable, loss_bound: float, optimal: bool) -> Self:
        """An optimal policy's bound shows how large rounding is. Any other bound stays in view."""
        if optimal:
            return cls(2 * loss_bound)
        sizes = np.abs(table.estimate[np.isfinite(table.estimate)])
        # A huge value at one state must not make rounding of a real loss at another.
        sure = np.maximum(table.lower, -table.upper)
        negligible = OPTIMAL_WITHIN * float(sure[sure > 0].min(initial=np.inf))
        return cls(min(1e-7 * float(sizes.max(initial=0.0)), 1e-4 * loss_bound, negligible))

    def loss(self, bound: float) -> str:
        return "0, up to rounding" if bound <= self.level else at_most(bound)

    def cleared(self, number: float, is_loss: bool = False) -> float:
        """A number in another unit than the loss must also be tiny in itself to be taken for 0."""
        return 0.0 if abs(number) <= (self.level if is_loss else min(self.level, 1e-10)) else number

    def exact(self, lower: float, upper: float) -> float | None:
        """The one number that a band stands for, if only rounding keeps its ends apart."""
        return float(_middle(lower, upper)) if self._closed(lower, upper) else None

    def estimate(self, value: Value | Measured) -> str:
        """With the digits that the recommendation gives it."""
        if self.exact(value.lower, value.upper) == 0:
            return "0"
        return estimate_shown(Value(estimate=value.estimate, lower=value.lower, upper=value.upper))

    def band(self, lower: float, upper: float) -> str:
        if (exact := self.exact(lower, upper)) is not None:
            return about(exact, 7)
        digits = band_digits(lower, upper)
        # An end that is truly 0 was padded, by a share of the band's width.
        hair = self.level + 2 * RELATIVE_PAD * (upper - lower)
        low, high = (0.0 if abs(end) <= hair else end for end in (lower, upper))
        return f"{at_least(low, digits)} to {at_most(high, digits)}"

    def removed_from(self, table: DecisionTable) -> DecisionTable:
        """For drawing, as a plot would stretch what rounding leaves over its whole axis."""
        with np.errstate(invalid="ignore"):
            closed = self._closed(table.lower, table.upper)
            middle = _middle(table.lower, table.upper)
        return replace(
            table,
            estimate=np.where(closed, middle, table.estimate),
            lower=np.where(closed, middle, table.lower),
            upper=np.where(closed, middle, table.upper),
            loss_bound=np.where(table.loss_bound <= self.level, 0.0, table.loss_bound),
        )

    def _closed(self, lower: Any, upper: Any) -> Any:
        width = upper - lower
        return np.isfinite(width) & (width <= np.maximum(2 * self.level, 1e-9 * np.abs(upper)))


def _middle(lower: Any, upper: Any) -> Array:
    return np.where((lower <= 0) & (upper >= 0), 0.0, (lower + upper) / 2)
