"""Cells of states, and the list of actions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.conventions import LISTED_WITHIN, STEP
from wmdp_engine.trusted.documents.certificate import Scalar
from wmdp_engine.trusted.documents.parts import ActionVariable, Variable
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Env, Interval, Span
from wmdp_engine.trusted.rounding import halfway, up


@dataclass(frozen=True, eq=False)
class Axis:
    """One variable, cut into rising cells. A named value is held as its position."""

    name: str
    low: Vector
    high: Vector
    labels: Sequence[Scalar] | None
    """What a user calls each cell. None on a continuous axis."""
    named: bool = False
    weight: float = 1.0
    wraps: bool = False
    default: Scalar | None = None
    """The value of a state that leaves it out."""
    closed: tuple[int, ...] = ()
    """The continuous cells that own their upper edge. Any other edge is the upper cell's."""
    spacing: float | None = None
    """What `tolerance` is a share of, if not the least gap between values."""

    @classmethod
    def of_edges(cls, name: str, edges: Vector, weight: float = 1.0, wraps: bool = False) -> Self:
        """An inner edge that is listed twice belongs to the cell below it."""
        twice = np.flatnonzero(np.diff(edges[:-1])[1:] == 0) + 1
        closed, edges = tuple((twice - 1 - np.arange(twice.size)).tolist()), np.delete(edges, twice)
        return cls(name, edges[:-1], edges[1:], None, weight=weight, wraps=wraps, closed=closed)

    @classmethod
    def of_names(cls, name: str, labels: Sequence[Scalar], weight: float = 1.0) -> Self:
        positions = np.arange(len(labels), dtype=float)
        return cls(name, positions, positions, labels, True, weight)

    @classmethod
    def of_variable(cls, variable: Variable, weight: float = 1.0) -> Self:
        """The axis of a discrete variable, or of an action."""
        if variable.names:
            return cls.of_names(variable.name, variable.names, weight)
        low, high = variable.span
        labels: Sequence[Scalar]
        if variable.values:
            labels = sorted(variable.values, key=float)
        elif isinstance(variable, ActionVariable) and variable.points:
            digits = 13 - math.ceil(math.log10(max(abs(low), abs(high))))
            inner = np.linspace(low, high, variable.points)[1:-1].tolist()
            labels = sorted({low, *(round(x, digits) + 0.0 for x in inner), high})
        else:
            labels = range(int(low), int(high) + 1)
        values = np.array(labels, dtype=float)
        return cls(variable.name, values, values, labels, weight=weight)

    @property
    def size(self) -> int:
        return self.low.size

    @property
    def continuous(self) -> bool:
        return self.labels is None

    @cached_property
    def centres(self) -> Vector:
        """A point that each cell owns, so that they rise strictly however narrow the cells are."""
        if not self.continuous:
            return self.low
        return np.asarray(np.clip((self.low + self.high) / 2, self.owned_low, self.owned_high))

    @cached_property
    def nodes(self) -> Vector:
        """The edges of continuous cells, or the values of discrete ones."""
        return np.append(self.low, self.high[-1]) if self.continuous else self.low

    @cached_property
    def owned_low(self) -> Vector:
        """The least float that each cell owns."""
        least, above = self.low.copy(), np.array(self.closed, int) + 1
        least[above] = np.nextafter(least[above], np.inf)
        return least

    @cached_property
    def owned_high(self) -> Vector:
        """The largest float that each cell owns."""
        if not self.continuous:
            return self.high
        return np.append(np.nextafter(self.owned_low[1:], -np.inf), self.high[-1])

    @cached_property
    def tolerance(self) -> float:
        spacing = float(np.diff(self.low).min()) if self.size > 1 else 1.0
        return 0.0 if self.continuous else LISTED_WITHIN * (self.spacing or spacing)

    def span(self, cells: Indices) -> Span:
        """The real numbers that these cells own."""
        low, high = self.low[cells], self.high[cells]
        return Span(low, high, low < self.owned_low[cells], self.owned_high[cells] < high)

    def locate(self, values: Vector) -> Indices:
        """The cell that owns each value, or the nearest."""
        cuts = self.owned_low[1:] if self.continuous else halfway(self.low[:-1], self.low[1:])
        return np.searchsorted(cuts, values, side="right")

    def cover(self, low: Vector, high: Vector) -> tuple[Indices, Indices]:
        """The first and last cell that an interval can end in, once saturated.

        On a discrete axis, an end that lies between two values takes the outer one.
        """
        if self.continuous:
            return self.locate(low), self.locate(high)
        first = np.searchsorted(self.low[1:], low + self.tolerance, side="right")
        return first, np.maximum(first, np.searchsorted(self.low[:-1], high - self.tolerance))

    def cover_span(self, span: Span) -> tuple[Indices, Indices]:
        """The same, less a cell that only an open end touches."""
        first, last = self.cover(span.lo, span.hi)
        if self.continuous and span.open_lo.any():
            first = np.minimum(first + (span.open_lo & (span.lo == self.high[first])), last)
        if self.continuous and span.open_hi.any():
            last = np.maximum(last - (span.open_hi & (span.hi == self.low[last])), first)
        return first, last

    def cover_widened(
        self, low: Vector, high: Vector, below: Vector, above: Vector
    ) -> tuple[Indices, Indices]:
        """The same for an interval inside the range, which an error widens to `below` and `above`.

        A discrete state takes listed values alone, so the widening adds only those that it reaches.
        An end that has none so near contradicts the model, and is rounded outward all the same.
        """
        if self.continuous:
            return self.locate(below), self.locate(above)
        below, above = below - self.tolerance, above + self.tolerance
        first = np.searchsorted(self.low[:-1], below)
        last = np.searchsorted(self.low[1:], above, side="right")
        outer = self.cover(low, high)
        first = np.where(self.low[first] - low <= low - below, first, np.minimum(first, outer[0]))
        last = np.where(high - self.low[last] <= above - high, last, np.maximum(last, outer[1]))
        return np.minimum(first, last), np.maximum(first, last)

    def lists(self, values: Vector) -> Mask:
        """Which values are those of a discrete axis, up to rounding."""
        listed: Mask = np.abs(self.low[self.locate(values)] - values) <= self.tolerance
        return listed

    def label(self, cell: int) -> Scalar:
        return float(self.centres[cell]) if self.labels is None else self.labels[cell]

    def exported(self) -> dict[str, Any]:
        if self.labels is None:
            wrap = {"wrap": True} if self.wraps else {}
            edges = np.append(self.owned_low, self.high[-1])
            return {"name": self.name, "edges": edges.tolist()} | wrap
        default = {} if self.default is None else {"default": self.default}
        return {"name": self.name, "values": list(self.labels)} | default


@dataclass(frozen=True, eq=False)
class Grid:
    """A product of axes, numbered with the last one varying fastest."""

    axes: tuple[Axis, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def continuous(self) -> bool:
        return any(axis.continuous for axis in self.axes)

    @cached_property
    def cell_diameter(self) -> float:
        """δ, in the weighted ℓ1 metric."""
        return up(sum(axis.weight * float((axis.high - axis.low).max()) for axis in self.axes))

    @cached_property
    def positions(self) -> tuple[Indices, ...]:
        """For each axis, every cell's place on it."""
        return np.unravel_index(np.arange(self.size), self.shape) if self.axes else ()

    def centres(self) -> dict[str, Vector]:
        return {a.name: a.centres[at] for a, at in zip(self.axes, self.positions, strict=True)}

    def spans(self, trailing: int = 0) -> dict[str, Span]:
        """Each axis's cells, on a dimension of their own, with so many more behind them all."""
        places = np.ix_(*(np.arange(size) for size in (*self.shape, *[1] * trailing)))
        return {axis.name: axis.span(at) for axis, at in zip(self.axes, places, strict=False)}

    def floats(self, trailing: int = 0) -> Env:
        """Likewise, from the least to the largest float that each cell owns."""
        places = np.ix_(*(np.arange(size) for size in (*self.shape, *[1] * trailing)))
        return {
            axis.name: Interval(axis.owned_low[at], axis.owned_high[at])
            for axis, at in zip(self.axes, places, strict=False)
        }

    def locate(self, columns: Mapping[str, Vector], prefix: str = "") -> Indices:
        cells = np.zeros((), np.int64)
        for axis in self.axes:
            cells = cells * axis.size + axis.locate(columns[prefix + axis.name])
        return cells

    def labels(self, cell: int) -> dict[str, Scalar]:
        """The state or action as a user writes it. A box is named by its centre."""
        places = np.unravel_index(cell, self.shape)
        return {a.name: a.label(int(at)) for a, at in zip(self.axes, places, strict=True)}

    def describe(self, cell: int) -> str:
        return ", ".join(
            f"{name} = {label:.6g}" if isinstance(label, float) else f"{name} = {label!r}"
            for name, label in self.labels(cell).items()
        )

    def cells_of(self, states: Sequence[Mapping[str, Scalar]], place: str) -> Indices:
        """The cells of states as users write them."""
        lookup = self.policy(Grid((Axis.of_names("any", [0]),)), np.zeros(self.size, np.int8))
        cells = np.zeros(len(states), np.int64)
        for index, state in enumerate(states):
            try:
                cells[index] = lookup.locate(state)[0]
            except ProblemError as error:
                raise ProblemError(f"{place}[{index}]: {error.detail}") from None
        return cells

    def policy(self, actions: "Grid", table: Indices) -> Policy:
        listed = [actions.labels(action) for action in range(actions.size)]
        return Policy([axis.exported() for axis in self.axes], listed, table)


def with_steps(grid: Grid, steps: int) -> Grid:
    """The cells of a horizon's policy. `step` comes first, so each step's cells lie together."""
    times = np.arange(steps, dtype=float)
    return Grid((Axis(STEP, times, times, range(steps), default=0), *grid.axes))
