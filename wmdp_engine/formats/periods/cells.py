"""The table's columns, with one cell for each period."""

import numpy as np
import pyarrow as pa

from wmdp_engine.formats.cells import REMEDY, Cells, Coded, RowNamer
from wmdp_engine.formats.periods.calendar import Calendar
from wmdp_engine.formats.periods.roles import Roles
from wmdp_engine.formats.readers.table import Table
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.errors import ProblemError


class PeriodCells(Cells):
    """Amounts are summed. Any other column has the value that a period's rows share."""

    def __init__(self, rows: Cells, calendar: Calendar, picked: Indices, roles: Roles) -> None:
        self.rows, self.calendar, self.picked, self.roles = rows, calendar, picked, roles
        # A day on which only other products were sold still shows whether it was a holiday.
        unpicked = calendar.count(picked)[calendar.of_row[calendar.rows]] == 0
        self.telling = np.concatenate([picked, calendar.rows[unpicked]])
        self.amounts = set(roles.amounts)
        self.amounts |= {each for each in roles.looked_back if self.varies(each)}
        table = Table(rows.table.header, rows.table.columns, calendar.size, rows.table.read_as)
        super().__init__(table, rows.place, rows.wanted)

    def varies(self, column: int) -> bool:
        return bool(self.calendar.shared(comparable(self.rows, column), self.picked)[1].any())

    def is_text(self, column: int) -> bool:
        return self.rows.is_text(column)

    def origin(self, rows: Indices) -> Indices:
        return self.rows.origin(self.calendar.latest[rows])

    def row_namer(self) -> RowNamer:
        place, per, times = self.place, self.calendar.per, self.calendar.times
        return lambda row: f"{place}, the {per} of {times.text(row)}"

    def text(self, column: int) -> pa.Array:
        coded = self.coded(column)
        return pa.array(coded.words, pa.string()).take(coded.codes)

    def labels(self, column: int, rows: Indices) -> Vector:
        raise ProblemError(f"{self.place}: `per` cannot sum a table of states; remove it")

    def fault(self, column: int, row: int, expected: str, remedy: str = REMEDY) -> ProblemError:
        rows = self.picked if column in self.amounts else self.telling
        rows, name = rows[self.calendar.of_row[rows] == row], quoted(self.table.header[column])
        if column in self.amounts and rows.size:
            worst = rows[np.abs(self.rows.any_numbers(column)[rows]).argmax()]
            return self.rows.fault(column, worst, expected, remedy)
        if not rows.size:
            return ProblemError(
                f"{self.row_place(row)} has no row, so {name} is not known there; add a row, "
                "derive it from the date, or leave the period out with `where`"
            )
        if self.calendar.shared(comparable(self.rows, column), rows)[1].any():
            return ProblemError(
                f"{self.row_place(row)} has several values of {name}, which is no amount to sum; "
                "pick the rows of one with `where`, or choose a shorter `per`"
            )
        return self.rows.fault(column, rows[0], expected, remedy)

    def _all_numbers(self, column: int) -> Vector:
        values = self.rows.any_numbers(column)
        if column == self.roles.episode:
            return np.asarray(values[self.calendar.latest])
        if column in self.roles.flags:
            return self.any_of(values)
        if column in self.amounts:
            return self.calendar.count(self.picked, values[self.picked])
        return self.calendar.shared(values, self.telling)[0]

    def any_of(self, values: Vector) -> Vector:
        found = np.zeros(self.calendar.size)
        with np.errstate(invalid="ignore"):
            np.maximum.at(found, self.calendar.of_row[self.picked], values[self.picked])
        return found

    def _all_coded(self, column: int) -> Coded:
        coded = self.rows.coded(column)
        if column == self.roles.episode:
            return Coded(coded.codes[self.calendar.latest], coded.words)
        words = list(dict.fromkeys([*coded.words, ""]))
        if column in self.amounts:
            sums, codes = np.unique(self.any_numbers(column), return_inverse=True)
            return Coded(codes, ["" if np.isnan(each) else f"{each:.15g}" for each in sums])
        groups = self.calendar.shared(comparable(self.rows, column), self.telling)[0]
        filled = self.telling[coded.codes[self.telling] != words.index("")]
        codes = np.full(self.calendar.size, words.index(""))
        codes[self.calendar.of_row[filled]] = coded.codes[filled]
        return Coded(np.where(np.isnan(groups), words.index(""), codes), words)


def comparable(cells: Cells, column: int) -> Vector:
    """Equal numbers for cells that say the same, and NaN for empty ones."""
    coded = cells.coded(column)
    return np.where(
        np.array([not word for word in coded.words])[coded.codes], np.nan, cells.groups(column)
    )
