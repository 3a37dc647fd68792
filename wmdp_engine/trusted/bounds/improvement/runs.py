"""A given policy in a model: bounds on its own cost, and on any amount that it pays in each step.

Such an amount is a cost like another, so the bracket's argument bounds its sum. A run that has
stopped pays no more of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.bracket import best_of, bound_from, require_vector
from wmdp_engine.trusted.bounds.ending import Proof, proved
from wmdp_engine.trusted.bounds.evaluation import policy_end
from wmdp_engine.trusted.bounds.horizon.backward import ended, joined
from wmdp_engine.trusted.bounds.plant_check import supplied_choices
from wmdp_engine.trusted.criteria import Eventually, Total
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import (
    Abstraction,
    Backups,
    Bracketed,
    Frame,
    Stops,
    Supplied,
)
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.plain import PlainBackups
from wmdp_engine.trusted.models.plants.supplied import Deployed
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.models.supplied import supplied_policy
from wmdp_engine.trusted.models.whole import build_whole
from wmdp_engine.trusted.rounding import Side, shifted, sum_down, sum_up


def following(case: Case, model: Frame) -> Frame:
    """`model` with the case's policy as its supplied one. Of a `reference`, the true model."""
    if isinstance(model, Abstraction):
        model = replace(model, supplied=supplied_policy(case.problem, case.tables, model))
    else:
        model = build_whole(case.problem, case.tables, case.recipe)
    first = model.one_step
    if not (isinstance(first, Abstraction) and (truth := first.reference())):
        return model
    if isinstance(model, Staged):
        return replace(model, first=truth, at=lambda _: truth)
    return replace(
        truth, supplied=first.supplied, start=model.start, start_weights=model.start_weights
    )


def proof_names(side: Side) -> list[str]:
    return [side.name.lower() + suffix for suffix in ("", "_fine", "_steps", "_standing")]


def own_cost(model: Frame, arrays: Mapping[str, Vector]) -> Interval:
    """Of the supplied policy. With no limit on steps, an end may be infinite."""
    if not isinstance(model.criterion, Total | Eventually):
        return Interval(*(policy_end(model, arrays, side).values for side in Side))
    assert isinstance(model, Bracketed) and model.supplied is not None
    proofs = {side: Proof(*(arrays[name] for name in proof_names(side))) for side in Side}
    return Interval(*(proved(model, proofs[side], side, model.supplied.mask) for side in Side))


def difference(a: Interval, b: Interval) -> Interval:
    """Holds a − b. What is undefined, as ∞ − ∞, may be anything."""
    with np.errstate(invalid="ignore"):
        low, high = sum_down(a.lo, -b.hi), sum_up(a.hi, -b.lo)
    return Interval(np.fmax(low, -np.inf), np.fmin(high, np.inf))


def intersection(*intervals: Interval) -> Interval:
    """An end that is NaN says nothing."""
    low: Vector = np.array(-np.inf)
    high: Vector = np.array(np.inf)
    for each in intervals:
        low, high = np.fmax(low, each.lo), np.fmin(high, each.hi)
    return Interval(low, high)


@dataclass(frozen=True)
class Charged:
    """The backups of a model's motion, with given amounts as the rows' costs."""

    motion: Backups
    amounts: Vector
    beta: float

    @property
    def row_work(self) -> float:
        return self.motion.row_work

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        paid = self.amounts if rows is None else self.amounts[rows]
        return shifted(paid, side * self.beta * self.motion.q(v, side, rows), side)


class Run(NamedTuple):
    model: Frame
    """Its supplied policy is the one that runs."""
    cost: Interval
    """Checked, for each of the model's cells."""

    @property
    def steps(self) -> range:
        """One step stands for all, unless there is a horizon."""
        return range(self.model.criterion.steps if isinstance(self.model, Staged) else 1)

    def at(self, step: int) -> Bracketed | Plant:
        built = self.model.at(step) if isinstance(self.model, Staged) else self.model
        assert isinstance(built, Bracketed | Plant)
        return built

    def policy(self, step: int) -> Supplied | Deployed:
        model = self.model
        found = model.supplied(step) if isinstance(model, Staged) and model.supplied else None
        found = found or self.at(step).supplied
        assert found is not None
        return found

    def listed(self, step: int) -> Supplied:
        found = self.policy(step)
        assert isinstance(found, Supplied)
        return found

    def later(self, step: int) -> Interval:
        """The cost from the next step on."""
        if not isinstance(model := self.model, Staged):
            return self.cost
        if step + 1 == model.criterion.steps:
            return Interval(*(ended(model.final_stops, model.final.costs, side) for side in Side))
        return Interval(*(end.reshape(len(self.steps), -1)[step + 1] for end in self.cost))

    def charged(self, step: int, amounts: Vector) -> tuple[Charged, Mask]:
        """With the rows that the policy may take."""
        built, policy, beta = self.at(step), self.policy(step), self.model.criterion.beta
        if isinstance(built, Plant):
            assert isinstance(policy, Deployed)
            motion = PlainBackups(built, *supplied_choices(built, policy).landing())
            return Charged(motion, amounts, beta), np.ones((amounts.size, 1), bool)
        assert isinstance(policy, Supplied)
        return Charged(built.motion(), amounts.repeat(policy.mask.shape[1]), beta), policy.mask

    def free_stops(self, step: int) -> Stops | None:
        stops = self.at(step).stops
        return stops and stops._replace(payoff=Interval.point(np.zeros(stops.surely.size)))


class Sum(NamedTuple):
    """What a policy pays, in its criterion's sense, if each step costs within these amounts."""

    run: Run
    amounts: Sequence[Interval]
    """For each step, and each cell's states that go on."""

    def bound(self, v: Vector, side: Side) -> Vector:
        """Any v gives a true bound. A horizon goes backward, and does not read it."""
        run, paid = self.run, [each[side is Side.UPPER] for each in self.amounts]
        nothing = np.full(run.model.grid.size, side * np.inf)
        if not isinstance(run.model, Staged):
            if not np.isfinite(paid[0]).all():
                return nothing
            require_vector(v, paid[0].size)
            backups, mask = run.charged(0, paid[0])
            backed = best_of(backups, v, side, mask)
            return bound_from(run.model.criterion, run.free_stops(0), v, backed, side)
        values: list[Vector] = []
        for step in reversed(run.steps):
            total, stops = paid[step], run.free_stops(step)
            if values:
                if not np.isfinite([total, values[-1]]).all():
                    return nothing
                backups, mask = run.charged(step, total)
                total = best_of(backups, values[-1], side, mask)
            values.append(stops.applied(total, side) if stops else total)
        return joined(values)

    def within(self, arrays: Mapping[str, Vector], name: str) -> Interval:
        return Interval(*(self.bound(arrays[f"{name}_{s.name.lower()}"], s) for s in Side))
