"""The columns that a model asks of a table, and the values that each may hold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wmdp_engine.formats.text import listed, number_text, quoted
from wmdp_engine.trusted.arrays import Columns, Indices, Mask, Vector
from wmdp_engine.trusted.documents.parts import Variable
from wmdp_engine.trusted.documents.policy import folded
from wmdp_engine.trusted.errors import ProblemError


@dataclass(frozen=True)
class Need:
    """Any finite number or, with a `variable`, one of its values: by position if it has names."""

    name: str
    variable: Variable | None = None
    label: bool = False
    """The column stays as written: numbers if every cell is one, else text."""
    optional: bool = False
    may_leave: bool = False
    """Whether it may also lie beyond the variable's range."""
    flag: bool = False
    """Under `per`, it holds of a period if it holds of any of its rows."""
    figure: bool = False
    """It is only reported, so it does not make a state's column an amount to sum."""

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.variable.names if self.variable else None


def check_values(need: Need, values: Vector, place: Callable[[int], str]) -> None:
    """Refuse the first number that the need's variable cannot take."""
    variable = need.variable
    if variable is None or variable.names:
        return
    low, high = variable.span
    inside: Mask = (values >= low) & (values <= high)
    good = inside | need.may_leave
    expected = f"from {number_text(low)} to {number_text(high)}; widen `min` and `max`"
    if variable.values:
        good = np.isin(values, np.array(variable.values, dtype=float)) | (good & ~inside)
        shown = listed(variable.values, show=number_text)
        expected = f"one of {shown}; add it to the listed values"
    elif variable.integer and good.all():
        good = values == np.floor(values)
        expected = "a whole number; remove `integer`"
    if not good.all():
        row = int(good.argmin())
        raise ProblemError(
            f"{place(row)}: {quoted(need.name)} is {number_text(values[row])}, but must be "
            f"{expected}, or correct the data"
        )


def joined_labels(parts: list[Vector]) -> Vector:
    """One array, of text if any part is."""
    if any(part.dtype.kind == "U" for part in parts):
        parts = [_as_text(part) for part in parts]
    return np.concatenate(parts)


def align_labels(columns: Columns, need: Need, place: Callable[[int], str]) -> None:
    """Give a label column and its successor one type, and refuse two spellings of one label."""
    names = [name for name in (need.name, f"next_{need.name}") if name in columns]
    if need.variable or all(columns[name].dtype.kind != "U" for name in names):
        return
    spellings: dict[str, str] = {}
    for name in names:
        columns[name] = _as_text(columns[name])
        for word in np.unique(columns[name]).tolist():
            if (other := spellings.setdefault(folded(word), word)) != word:
                rows: Indices = np.flatnonzero(columns[name] == word)
                raise ProblemError(
                    f"{place(rows[0])}: {quoted(word)} and {quoted(other)} differ only in letter "
                    f"case; spell them alike, or list the model's `{need.name}s`"
                )


def _as_text(labels: Vector) -> Vector:
    if labels.dtype.kind == "U":
        return labels
    distinct, codes = np.unique(labels, return_inverse=True)
    return np.array([number_text(number) for number in distinct], dtype=str)[codes]
