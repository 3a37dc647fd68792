"""Rows and values, as the user knows them."""

from dataclasses import dataclass
from decimal import ROUND_HALF_EVEN
from functools import cached_property
from typing import Any

from wmdp_engine.choosing.subsets import Subset
from wmdp_engine.explain.plain import shown
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.documents.parts import Variable

_PROBES = 64


@dataclass(frozen=True)
class Places:
    data: Selection

    def during(self, period: Subset) -> str:
        first, end = period.ends
        if self._chronological and (start := self._date(first)) != (stop := self._date(end - 1)):
            return f"from {start} to {stop}"
        return f"in {self.rows(first, end)}"

    def rows(self, first: int, end: int) -> str:
        """By their numbers in the file, which tell apart even rows with one date."""
        (file, start), (other, stop) = (self._row(at) for at in (first, end - 1))
        if not file:  # under `per`, a row is a period, and has no number
            return f"the rows from {self._date(first)} to {self._date(end - 1)}"
        if file != other:
            return f"the rows from {self.data.place(first)} to {self.data.place(end - 1)}"
        return f"rows {start} to {stop}" + (f" of {file}" if len(self.data.uses) > 1 else "")

    def since(self, row: int) -> str:
        return f"from {self._date(row) if self._chronological else f'row {self._row(row)[1]}'} on"

    def where_since(self, row: int) -> str | None:
        """A condition that keeps this row and the later ones."""
        if not (self._chronological and self.data.date_column):
            return None
        date = self._date(row)
        start = date if isinstance(_sortable(date), float) else repr(date)
        return f"{name_in_formula(self.data.date_column)} >= {start}"

    @cached_property
    def _chronological(self) -> bool:
        """Where episodes each start their clock again, a date does not name a stretch of rows."""
        last = len(next(iter(self.data.columns.values()))) - 1
        dates = [_sortable(self._date(last * k // _PROBES)) for k in range(_PROBES + 1)]
        if not all(each != "" and type(each) is type(dates[0]) for each in dates):
            return False
        return bool(dates[0] != dates[-1] and dates == sorted(dates))

    def _date(self, row: int) -> str:
        return self.data.date(row) if self.data.date else ""

    def _row(self, row: int) -> tuple[str, str]:
        file, _, number = self.data.place(row).rpartition(", row ")
        return file, number


def _sortable(date: str) -> Any:
    """A `time` may be a plain number."""
    try:
        return float(date)
    except ValueError:
        return date if date[:1].isdigit() else ""


def name_in_formula(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else f"`{name}`"


def label(variable: Variable, value: float) -> str:
    if variable.names:
        return repr(variable.names[int(value)])
    return amount(value, 3 if variable.continuous else 10)


def amount(number: float, digits: int = 3) -> str:
    size = shown(abs(float(number)), ROUND_HALF_EVEN, max(digits, len(f"{abs(number):.0f}")))
    return f"-{size}" if number < 0 else size


def told_apart(first: float, second: float) -> tuple[str, str]:
    """With as many digits as their difference needs."""
    size, gap = max(abs(first), abs(second)), abs(first - second)
    digits = next((d for d in range(3, 10) if gap >= size * 10.0 ** (2 - d)), 10)
    return amount(first, digits), amount(second, digits)
