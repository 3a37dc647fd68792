"""A log or a finite model with other costs, and the same sets of laws."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.models import Finite, Lipschitz, Transitions
from wmdp_engine.trusted.documents.objective import LoggedMeasure, mean_of
from wmdp_engine.trusted.documents.recipe import Budget, Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import DATA, Tables
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.expressions import Interval, bind, enclose, enclose_open
from wmdp_engine.trusted.models.abstraction import Abstraction, Backups, Motion
from wmdp_engine.trusted.models.finite.build import GivenAbstraction
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.logs.build import LogAbstraction, logged_costs, rows_of, spread_of
from wmdp_engine.trusted.models.logs.grids import log_grids
from wmdp_engine.trusted.models.pairs import Pairs, bound
from wmdp_engine.trusted.rounding import Side, shifted, sum_error


class Rows(NamedTuple):
    """A measure's mean in one step, for each row."""

    low: Vector
    high: Vector
    typical: Vector
    """An estimate."""


def place_of(measure: str) -> str:
    return f"measures.{measure}.of"


@dataclass(frozen=True)
class MeasureRows:
    problem: Problem
    tables: Tables
    recipe: Recipe
    _logged: dict[str, Rows] = field(default_factory=dict)

    def of(self, name: str, built: Abstraction, step: int) -> Rows:
        model, text = self.problem.at(step).model, self.problem.measures[name].of
        allowed = built.allowed_everywhere, built.allowed_somewhere
        pairs = Pairs(built.grid, built.actions, *allowed, built.stops)
        if isinstance(text, LoggedMeasure):
            assert isinstance(model, Transitions) and isinstance(built, LogAbstraction)
            if name not in self._logged:
                self._logged[name] = self._column(name, text, model, pairs, built.visits)
            return self._logged[name]
        if isinstance(model, Finite):
            assert isinstance(built, GivenAbstraction)
            clock = {STEP: step} if self.problem.criterion.steps else {}
            whole = centre = _of_labels(text, place_of(name), built, clock)
        else:
            expression = bound(model, text, place_of(name), model.state, model.action)
            whole, centre = (
                enclose_open(expression, env).closure for env in (pairs.boxes(), pairs.centres())
            )
        whole, centre = (pairs.finite_cost(each, place_of(name)) for each in (whole, centre))
        return Rows(*(np.broadcast_to(x, pairs.shape).ravel() for x in (*whole, centre.hi)))

    def _column(
        self, name: str, column: LoggedMeasure, model: Transitions, pairs: Pairs, visits: Indices
    ) -> Rows:
        """As a logged cost, with its own constant and its own share of α."""
        samples, counts = self.tables[DATA], visits.astype(float)
        risk = Budget(self.recipe, self.problem.alpha).spend(mean_of(name)) / len(
            log_grids(model, self.problem.criterion)
        )
        constants = Lipschitz(cost=column.lipschitz or 0.0, kernel=0.0)
        as_cost = model.model_copy(update={"cost": column, "reward": None, "lipschitz": constants})
        rows = rows_of(pairs, samples)
        spread = spread_of(pairs, samples, rows, counts)
        ends, typical = logged_costs(as_cost, column, samples, rows, counts, spread, risk)
        return Rows(*ends, np.where(visits > 0, typical, (ends.lo + ends.hi) / 2))


def _of_labels(text: str, place: str, model: GivenAbstraction, clock: dict[str, int]) -> Interval:
    """`state` and `action` are labels if those are all numbers, else names. Ended runs count 0."""
    names, env = {}, {}
    for axis, shape in ((model.grid.axes[0], (-1, 1)), (model.actions.axes[0], (1, -1))):
        labels = axis.labels or ()
        named = any(isinstance(each, str) for each in labels)
        names[axis.name] = tuple(map(str, labels)) if named else None
        env[axis.name] = Interval.point(
            (axis.low if named else np.array(labels, float)).reshape(shape)
        )
    ends = enclose(bind(text, place, names, clock), env)
    return Interval(*(np.where(model.names.terminal[:, None], 0.0, end) for end in ends))


@dataclass(frozen=True)
class Surcharged:
    """`factor` times some backups, plus a cost for each row."""

    inner: Backups
    factor: float
    added: Interval

    @property
    def row_work(self) -> float:
        return self.inner.row_work

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        added = self.added.hi if side is Side.UPPER else self.added.lo
        added = added if rows is None else added[rows]
        return shifted(self.factor * self.inner.q(v, side, rows), side * added, side)


@dataclass(frozen=True, kw_only=True)
class Repriced(Abstraction):
    """Where a model has a `reference`, this is that one, since only the truth matters here."""

    base: Abstraction

    @classmethod
    def of(cls, model: Abstraction, parts: Sequence[tuple[float, Rows]], own: bool) -> Self:
        base, allowed = model.reference() or model, model.allowed_somewhere.ravel()
        low, high, typical, size = np.zeros((4, allowed.size))
        for weight, rows in parts:
            ends = weight * rows.low, weight * rows.high
            low, high = low + np.minimum(*ends), high + np.maximum(*ends)
            typical, size = typical + weight * rows.typical, size + np.abs(ends).max(axis=0)
        cheapest, dearest = base.cost_range if own else (0.0, 0.0)
        # A lone measure is taken as it is. A sum loses a share of its terms' sizes.
        if own or [abs(weight) for weight, _ in parts] != [1.0]:
            lost = sum_error(len(parts)) * (size + max(-cheapest, dearest))
            ranges = low - lost, high + lost
            low, high = low - sum_error(len(parts)) * size, high + sum_error(len(parts)) * size
        else:
            ranges = low, high
        if model.stops:
            typical[model.stops.surely.repeat(model.actions.size)] = 0.0
        costs = base.nominal.costs if own else np.where(model.allowed_everywhere, 0.0, np.inf)
        inner = (base.backups, 1.0) if own else (base.motion(), model.criterion.beta)
        changes: dict[str, Any] = {
            "backups": Surcharged(*inner, Interval(low, high)),
            "cost_range": (
                cheapest + float(ranges[0][allowed].min()),
                dearest + float(ranges[1][allowed].max()),
            ),
            "nominal": FiniteModel(base.nominal.transitions, costs + typical.reshape(costs.shape)),
            "regularity": Unavailable("the formulas are for the problem's own cost"),
        }
        kept = {each.name: getattr(model, each.name) for each in fields(Abstraction)}
        return cls(**kept | changes, base=base)

    def motion(self) -> Motion:
        """Its `least_costs` are the base's, and are read under no criterion that has measures."""
        return self.base.motion()

    @property
    def certain(self) -> bool:
        return self.base.certain
