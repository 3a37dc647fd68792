"""The seam between learning and bounding: what every kind of model is reduced to.

On one event of probability at least 1 − α, for all vectors v at once, each allowed pair and every
state x of its cell,

    q(v, LOWER) ≤ c(x, a) + β·E[v(cell of x′)] ≤ q(v, UPPER).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.criteria import Criterion
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.space.boxes import Boxes
from wmdp_engine.trusted.space.grid import Grid
from wmdp_engine.trusted.space.metric import Metric

VARYING_ACTIONS = "the allowed actions differ between states"
SPLIT_CELLS = "the allowed actions change inside a cell"


class Backups(Protocol):
    @property
    def row_work(self) -> float:
        """About how many numbers one row's backup reads."""

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        """The one-step bound of each row, or of the given rows, rounded outward."""


@dataclass(frozen=True)
class Regularity:
    """How far the truth is from the nominal model. A constant that is not known is infinite.

    It holds for the nominal rows once each is rescaled to sum to 1.
    """

    nominal: FiniteModel
    metric: Metric
    cost_error: float
    kernel_distance: float
    cost_constant: float
    kernel_constant: float
    irregular: str | None = None
    """Why the two constants do not bound the slope of the optimal value."""
    terms: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Coupling:
    """Costs and successors by noise bin. Pairs that behave alike share one move."""

    moves: Indices
    """Each pair's move."""
    boxes: Boxes
    successors: Indices
    """For each bin and move, the box that holds the next state."""
    cost_low: Vector
    cost_high: Vector
    single: Mask
    """The moves that stand for one pair alone."""
    classes: Indices
    """For each move, which law the noise has."""
    expectation: Callable[[Vector, Indices, Indices], Backups]
    """Backups over given costs and entries of v (both bins × rows), with each row's class."""
    most_successors: int


class Stopping(NamedTuple):
    terminal: Mask
    steps: Backups
    """The backups of a cost of 1 for each step."""


class Supplied(NamedTuple):
    """A user's own policy."""

    mask: Mask
    """The actions that it may choose in each cell."""
    table: Indices
    """The one of them that it chooses at each centre."""


@dataclass(frozen=True, kw_only=True)
class Frame:
    """What a certificate is about."""

    criterion: Criterion
    grid: Grid
    actions: Grid
    """Those that are listed."""
    maximise: bool
    """The user gave rewards, which are held negated."""
    start: Indices | None = None

    @property
    def start_cells(self) -> Indices:
        return np.arange(self.grid.size) if self.start is None else self.start


@dataclass(frozen=True, kw_only=True)
class Abstraction(Frame):
    """Each kind of model is a subclass, and overrides what more it can offer."""

    backups: Backups
    allowed_everywhere: Mask
    allowed_somewhere: Mask
    """Cells × actions: what every state of the cell allows, and what some state may."""
    cost_range: tuple[float, float]
    nominal: FiniteModel
    """The learned model. Only the formulas rest on it."""
    regularity: Regularity | Unavailable
    supplied: Supplied | None = None

    def coupling(self) -> Coupling | Unavailable:
        return Unavailable("it needs the equations of the system")

    def stopping(self) -> Stopping | None:
        return None

    def reference(self) -> "Abstraction | None":
        """The true model, where the problem gives it."""
        return None

    @property
    def certain(self) -> bool:
        """Whether the nominal model is the truth."""
        return False

    def chosen(self, policy: Indices) -> Mask:
        """A policy as a mask of cells × actions."""
        return np.asarray(policy[:, None] == np.arange(self.actions.size))

    def certified(self, learned: Indices) -> Supplied:
        """The policy that the bounds are for."""
        return self.supplied or Supplied(self.chosen(learned), learned)

    def describe(self, row: int) -> str:
        cell, action = divmod(row, self.actions.size)
        return f"({self.grid.describe(cell)}; {self.actions.describe(action)})"
