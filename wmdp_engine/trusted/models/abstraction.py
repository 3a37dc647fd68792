"""The seam between learning and bounding: what every kind of model is reduced to.

On one event of probability at least 1 − α, for all vectors v at once, each allowed pair and every
state x of its cell,

    q(v, LOWER) ≤ c(x, a) + β·E[v(cell of x′)] ≤ q(v, UPPER).

That is for the states at which a run goes on. Beyond a range that stops, v counts as 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.criteria import Criterion
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError, Unavailable
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.rounding import Side, sum_down, sum_error, sum_up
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


class Divisible(Backups, Protocol):
    def only(self, rows: Indices) -> "Divisible":
        """The backups of these rows, copied together."""


class Motion(Backups, Protocol):
    """Backups with no cost and no discount: bounds on E[v(cell of x′)]."""

    def extreme(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        """Exactly the least or the largest entry of v that each row may lead to."""

    @property
    def least_costs(self) -> Vector:
        """At most each row's expected cost, and exactly 0 where the step is free."""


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
    expectation: Callable[[Vector, Indices, Indices], Divisible]
    """Backups over given costs and entries of v (both bins × rows), with each row's class."""
    most_successors: int


class Stopping(NamedTuple):
    terminal: Mask
    steps: Backups
    """The backups of a cost of 1 for each step."""


class Stops(NamedTuple):
    """The cells in which a run ends, and what it pays then."""

    surely: Mask
    possibly: Mask
    """Where some state of the cell may end it, so it includes `surely`."""
    payoff: Interval

    def applied(self, going_on: Vector, side: Side) -> Vector:
        """A bound on the value, from one on the value of the states that go on."""
        paid = self.payoff.hi if side is Side.UPPER else self.payoff.lo
        either = side * np.maximum(side * paid, side * going_on)
        return np.where(self.surely, paid, np.where(self.possibly, either, going_on))

    def less(self, values: Interval) -> "Stops":
        """For a value from which some function, enclosed over each cell, has been taken."""
        return self._replace(
            payoff=Interval(
                sum_down(self.payoff.lo, -values.hi), sum_up(self.payoff.hi, -values.lo)
            )
        )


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
    start_weights: Vector | None = None
    """For each entry of `start`. They stand for the law that they are proportional to."""
    stops: Stops | None = None
    """Given wherever a run can end, if only by leaving a range. Under discounted and average cost
    a finite model has none, as its terminal states loop at no cost."""

    @property
    def start_cells(self) -> Indices:
        return np.arange(self.grid.size) if self.start is None else self.start

    def headline(self, values: Vector, side: Side = Side.UPPER) -> float:
        """The largest value at a start state or, with weights, their mean rounded to that side."""
        at, weights = values[self.start_cells], self.start_weights
        if weights is None:
            return float(at.max())
        mean, size = (weights @ each / weights.sum() for each in (at, np.abs(at)))
        return float(np.clip(mean + side * 2 * sum_error(at.size) * size, at.min(), at.max()))

    @property
    def one_step(self) -> "Frame":
        """The model of a single step: itself or, under a horizon, the first."""
        return self

    def stopped(self, going_on: Vector, side: Side) -> Vector:
        return going_on if self.stops is None else self.stops.applied(going_on, side)


@dataclass(frozen=True, kw_only=True)
class Bracketed(Frame):
    """All that a bracket needs. Even where a run surely stops, some action is allowed."""

    backups: Backups
    allowed_everywhere: Mask
    allowed_somewhere: Mask
    """Cells × actions: what every state of the cell allows, and what some state may."""
    cost_range: tuple[float, float]
    supplied: Supplied | None = None

    def motion(self) -> Motion:
        raise ProblemError("this kind of model cannot yet be followed to its end")

    def coupling(self) -> Coupling | Unavailable:
        return Unavailable("it needs the equations of the system")

    @property
    def certain(self) -> bool:
        """Whether the nominal model is the truth."""
        return False

    def chosen(self, policy: Indices) -> Mask:
        """A policy as a mask of cells × actions."""
        return np.asarray(policy[:, None] == np.arange(self.allowed_somewhere.shape[1]))

    def certified(self, learned: Indices) -> Supplied:
        """The policy that the bounds are for."""
        return self.supplied or Supplied(self.chosen(learned), learned)

    def exported(self, table: Indices) -> Policy:
        return self.grid.policy(self.actions, table)

    def describe(self, row: int) -> str:
        cell, action = divmod(row, self.actions.size)
        return f"({self.grid.describe(cell)}; {self.actions.describe(action)})"


@dataclass(frozen=True, kw_only=True)
class Abstraction(Bracketed):
    """Each kind of model is a subclass, and overrides what more it can offer."""

    nominal: FiniteModel
    """The learned model. Only the formulas rest on it. What a row lacks of 1 leaves a range."""
    regularity: Regularity | Unavailable

    def stopping(self) -> Stopping | None:
        return None

    def reference(self) -> "Abstraction | None":
        """The true model, where the problem gives it."""
        return None
