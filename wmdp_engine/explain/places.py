"""Rows and values, as the user knows them."""

from dataclasses import dataclass
from decimal import ROUND_HALF_EVEN

from wmdp_engine.choosing.subsets import Subset
from wmdp_engine.explain.wording import shown
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.documents.parts import Variable


@dataclass(frozen=True)
class Places:
    data: Selection

    def during(self, period: Subset) -> str:
        first, end = period.ends
        start, stop = self._date(first), self._date(end - 1)
        if start and stop and start < stop:
            return f"from {start} to {stop}"
        return f"in {self.rows(first, end)}"

    def rows(self, first: int, end: int) -> str:
        """By their numbers in the file, which tell apart even rows with one date."""
        (file, start), (other, stop) = (self._row(at) for at in (first, end - 1))
        if file != other:
            return f"the rows from {self.data.place(first)} to {self.data.place(end - 1)}"
        return f"rows {start} to {stop}" + (f" of {file}" if len(self.data.uses) > 1 else "")

    def since(self, row: int) -> str:
        return f"from {self._date(row) or f'row {self._row(row)[1]}'} on"

    def where_since(self, row: int) -> str | None:
        """A condition that keeps this row and the later ones."""
        column, date = self.data.date_column, self._date(row)
        first, last = self._date(0), self._date(sum(u.rows_used for u in self.data.uses) - 1)
        if not (column and date and first and last and first < date <= last):
            return None
        return f"{name_in_formula(column)} >= '{date}'"

    def _date(self, row: int) -> str | None:
        return self.data.date(row) if self.data.date else None

    def _row(self, row: int) -> tuple[str, str]:
        file, _, number = self.data.place(row).rpartition(", row ")
        return file, number


def name_in_formula(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else f"`{name}`"


def label(variable: Variable, value: float) -> str:
    if variable.names:
        return repr(variable.names[int(value)])
    return amount(value, 3 if variable.continuous else 10)


def amount(number: float, digits: int = 3) -> str:
    size = shown(abs(float(number)), ROUND_HALF_EVEN, digits)
    return f"-{size}" if number < 0 else size


def told_apart(first: float, second: float) -> tuple[str, str]:
    """With as many digits as their difference needs."""
    size, gap = max(abs(first), abs(second)), abs(first - second)
    digits = next((d for d in range(3, 10) if gap >= size * 10.0 ** (2 - d)), 10)
    return amount(first, digits), amount(second, digits)
