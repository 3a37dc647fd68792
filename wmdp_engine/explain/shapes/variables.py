"""A table's state and action variables, and how to speak of their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wmdp_engine.explain.shapes.phrases import (
    amount,
    between,
    digits_for,
    figure,
    is_short,
    joined,
    rounded,
    shortened,
)
from wmdp_engine.trusted.arrays import Indices, Vector

MOST_LISTED = 6


@dataclass(frozen=True)
class Edge:
    at: float
    goes_below: bool = False
    """Whether that value itself is the lower cell's."""
    rough: bool = False

    def __str__(self) -> str:
        return f"{'about ' * self.rough}{figure(self.at)}"


@dataclass(frozen=True, eq=False)
class Scale:
    """A state variable, in rising cells. Names are held as their positions."""

    name: str
    low: Vector
    high: Vector
    continuous: bool = False
    labels: Sequence[Any] | None = None
    """The names of a variable that has no order."""
    calendar: bool = False
    """Whether it tells the time, and so is no term of a formula."""
    is_step: bool = False
    quote: str = "'"
    alone: bool = True
    """Whether no other quantity could be meant where a sentence does not name it."""

    @property
    def size(self) -> int:
        return self.low.size

    @property
    def is_quantity(self) -> bool:
        return self.labels is None and not self.calendar

    @cached_property
    def centres(self) -> Vector:
        return np.asarray((self.low + self.high) / 2)

    def label(self, cell: int) -> str:
        if self.labels is None:
            return figure(float(self.low[cell]))
        return f"{self.quote}{shortened(str(self.labels[cell]))}{self.quote}"

    def edge(self, cell: int) -> Edge:
        """A cell's lower edge."""
        edge = float(self.low[cell])
        width = float((self.high - self.low)[max(cell - 1, 0) : cell + 1].min())
        if abs(edge) < 1e-12 * width:
            return Edge(0.0, edge > 0)
        if is_short(edge):
            short = edge if edge.is_integer() else rounded(edge, 14)
            return Edge(short, edge > short)
        return Edge(rounded(edge, digits_for(edge, width / 5)), rough=True)

    def stretch(self, first: int | None, last: int | None) -> str:
        """What follows "x is", for the cells from one to another. None leaves an end open."""
        if self.continuous:
            return self._interval(first, last)
        if self.labels is not None:
            return self.among(np.arange(first or 0, self.size if last is None else last + 1))
        start, end = first or 0, self.size - 1 if last is None else last
        if start == end:
            return self.label(start)
        if first is None and not self.calendar:
            return f"{self.label(end)} or less"
        if last is None and not self.calendar:
            return f"{self.label(start)} or more"
        return f"{self.label(start)} {'or' if end == start + 1 else 'to'} {self.label(end)}"

    def _interval(self, first: int | None, last: int | None) -> str:
        lower = self.edge(first) if first else None
        upper = self.edge(last + 1) if last is not None and last + 1 < self.size else None
        if lower and upper and lower.rough and upper.rough:
            return f"between about {figure(lower.at)} and {figure(upper.at)}"
        ends = [f"{'above' if lower.goes_below else 'at least'} {lower}"] if lower else []
        ends += [f"{'at most' if upper.goes_below else 'below'} {upper}"] if upper else []
        return " but ".join(ends) or "anything"

    def among(self, cells: Indices) -> str:
        if cells.size <= MOST_LISTED:
            return joined([self.label(cell) for cell in cells], "or")
        return f"{', '.join(map(self.label, cells[:3]))} or one of {cells.size - 3:,} others"


@dataclass(frozen=True, eq=False)
class Lever:
    """An action variable. Names are held as their positions."""

    name: str
    labels: Sequence[Any] | None
    pack: float
    """The even gap between its listed values, or 0."""
    orders: bool
    """Whether the verb "order" may stand for it."""

    @property
    def verb(self) -> str:
        if self.name == "action":
            return "choose" if self.labels is not None else "choose action"
        return "order" if self.orders else f"set {self.name} to"

    def value(self, value: float) -> str:
        if self.labels is not None:
            return f"'{shortened(str(self.labels[int(value)]))}'"
        return "nothing" if self.orders and value == 0 else amount(float(value))

    def do(self, value: float) -> str:
        return f"{self.verb} {self.value(value)}"

    def do_one_of(self, values: Vector) -> str:
        """NaN stands for no action."""
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        if low == high:
            return self.do(low)
        if self.labels is None and 0 < high - low < 1.5 * self.pack:
            return f"{self.do(low)} or {self.value(high)}"
        if self.labels is None:
            return f"{self.verb} {between(low, high)}"
        used = np.flatnonzero(np.bincount(values[~np.isnan(values)].astype(int)))
        if used.size > 3:
            return f"{self.verb} one of {used.size:,} options"
        return f"{self.verb} {joined([self.value(each) for each in used.tolist()], 'or')}"
