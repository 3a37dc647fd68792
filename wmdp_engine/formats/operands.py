"""What a name, or a call that reads other rows, gives to the rest of an expression."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from wmdp_engine.formats import dates
from wmdp_engine.formats.cells import REMEDY, Cells
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.conventions import LARGEST_NUMBER
from wmdp_engine.trusted.errors import ProblemError

Names = tuple[str, ...]
Fault = Callable[[int], ProblemError]

EQUALITIES = {"==": np.equal, "!=": np.not_equal}
ORDERINGS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
LOOKED_AT = "later rows look back at it, so correct it, or give it a value with if(x == '', …, x)"


@dataclass(frozen=True)
class Values:
    """One for each row: NaN where there is none, and `fault` then says why."""

    numbers: Vector
    fault: Fault
    names: Names | None = None
    """If given, the numbers are positions in it."""
    calendar: str | None = None
    """The calendar function that gave them."""


@dataclass(frozen=True)
class Column:
    """It stays unread until its use shows whether it holds numbers, words or dates."""

    index: int
    name: str
    at: Indices | None = None
    """The row that each row reads, or -1, if that is another."""
    missing: Fault | None = None
    """Why a row reads none."""
    earlier: bool = False


Operand = Values | Column


def moved(operand: Operand, at: Indices, missing: Fault, earlier: bool = False) -> Operand:
    """The operand as other rows have it."""
    if isinstance(operand, Column):
        onward = at if operand.at is None else np.where(at < 0, -1, operand.at[at])
        return replace(operand, at=onward, missing=missing, earlier=earlier)

    def fault(row: int) -> ProblemError:
        if at[row] < 0:
            return missing(row)
        return looked_at(operand.fault(at[row])) if earlier else operand.fault(at[row])

    numbers = within_range(operand.numbers) if earlier else operand.numbers
    return replace(operand, numbers=np.where(at < 0, np.nan, numbers[at]), fault=fault)


def within_range(numbers: Vector) -> Vector:
    """NaN for the rest, or a later row's ratio to an `inf` would pass as 0."""
    return np.where(np.abs(numbers) <= LARGEST_NUMBER, numbers, np.nan)


def looked_at(fault: ProblemError) -> ProblemError:
    """`where` does not hide a row from those after it."""
    return ProblemError(fault.detail.replace(REMEDY, LOOKED_AT))


def calendar_names(values: Values, names: Names, place: str) -> Values:
    """Names in English are matched, and others taken in order, from Monday or from January."""
    english, first, count = {
        "weekday": (dates.ENGLISH.weekday, 0, 7),
        "month": (dates.ENGLISH.month, 1, 12),
        "hour": (lambda _: None, 0, 24),
    }[values.calendar or ""]
    numbers = [english(name) for name in names]
    if None in numbers:
        if len(names) != count:
            raise ProblemError(
                f"{place}: {values.calendar} has {count} values, and the variable names "
                f"{len(names)}; list them all, or choose among them with if(…)"
            )
        numbers = list(range(first, first + count))
    others = [number for number in range(first, first + count) if number not in numbers]
    positions = np.array(
        [[*numbers, *others].index(first + each) for each in range(count)] + [np.nan]
    )
    found = positions[np.nan_to_num(values.numbers - first, nan=count).astype(np.intp)]
    return Values(found, values.fault, (*names, *(f"{values.calendar} {each}" for each in others)))


def read(cells: Cells, column: Column, numbers: Vector, expected: str) -> Values:
    """`numbers` are those of the column's cells, in the file's order."""
    found = Values(numbers, lambda row: cells.fault(column.index, row, expected))
    if column.at is None or column.missing is None:
        return found
    shifted = moved(found, column.at, column.missing, column.earlier)
    assert isinstance(shifted, Values)
    return shifted
