"""The seam between learning and bounding: what every kind of model is reduced to.

A row is the pair `cell · actions + action`. On one event of probability at least 1 − α, for all
vectors v at once and every state x of the row's cell,

    q(v, LOWER) ≤ c(x, a) + β·E[v(cell of x′)] ≤ q(v, UPPER).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

import numpy as np

from wmdp_engine.trusted.arrays import EPSILON, Indices, Mask, Vector
from wmdp_engine.trusted.documents.request import Criterion
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.space.boxes import Boxes
from wmdp_engine.trusted.space.grid import Grid
from wmdp_engine.trusted.space.metric import Metric


class Side(IntEnum):
    LOWER = -1
    UPPER = 1


@dataclass(frozen=True)
class Unavailable:
    reason: str


class Backups(Protocol):
    @property
    def row_work(self) -> float:
        """About how many numbers one row's backup reads."""

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        """The one-step bound of each row, or of the given rows, rounded outward."""


def rounding_slack(terms: Vector | float, cost_size: Vector | float, v: Vector) -> Vector | float:
    """How far floats can move a cost plus a weighted sum of `terms` entries of v."""
    return 2 * (terms + 4) * EPSILON * (cost_size + 2 * float(np.abs(v).max()))


@dataclass(frozen=True)
class Regularity:
    """The terms of the Wasserstein formulas. A constant that is not known is infinite."""

    cost_error: float
    kernel_distance: float
    cost_constant: float
    kernel_constant: float
    irregular: str | None = None
    """Why the two constants do not bound the slope of the optimal value."""
    terms: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Coupling:
    """Costs and successors by noise bin. Rows that behave alike share one move."""

    moves: Indices
    """Each row's move."""
    boxes: Boxes
    successors: Indices
    """For each bin and move, the box that holds the next state."""
    cost_low: Vector
    cost_high: Vector
    single: Mask
    """The moves that stand for one row alone."""
    classes: Indices
    """For each move, which law the noise has."""
    expectation: Callable[[Vector, Indices, Indices], Backups]
    """Backups over given costs and entries of v (both bins × rows), with each row's class."""


@dataclass(frozen=True)
class Abstraction:
    criterion: Criterion
    grid: Grid
    actions: Grid
    metric: Metric
    nominal: FiniteModel
    backups: Backups
    allowed_everywhere: Mask
    allowed_somewhere: Mask
    cost_range: tuple[float, float]
    regularity: Regularity | Unavailable
    coupling: Callable[[], Coupling | Unavailable]
    maximise: bool
    """The user gave rewards, which are held negated."""
    certain: bool = False
    """The nominal model is the truth."""
    terminal: Mask | None = None
    step_backups: Backups | None = None
    """For total cost: the backups of a cost of 1 for each step."""
    grid_backups: Callable[[], Backups] | None = None
    """The backups with no sampling error, to estimate the grid's part of a bound."""
    visits: Indices | None = None
    """For a log: how often it holds each row."""
    reference: "Abstraction | None" = None
    supplied: Mask | None = None
    """The actions that a supplied policy may choose in each cell."""
    supplied_table: Indices | None = None
    """The one of them that it chooses at each centre."""
    start: Indices | None = None
    warnings: tuple[str, ...] = ()

    @property
    def start_cells(self) -> Indices:
        return np.arange(self.grid.size) if self.start is None else self.start

    def chosen(self, policy: Indices) -> Mask:
        """A policy as a mask of cells × actions."""
        return np.asarray(policy[:, None] == np.arange(self.actions.size))

    def describe(self, row: int) -> str:
        cell, action = divmod(row, self.actions.size)
        return f"({self.grid.describe(cell)}; {self.actions.describe(action)})"
