"""The policies of a model that is no plant, as the search under limits sees them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from wmdp_engine.measuring.policies import Policies
from wmdp_engine.search.evaluation import (
    final_estimate,
    stopped_estimate,
)
from wmdp_engine.search.fixed_point import CALL_WORK
from wmdp_engine.search.limits import Effort
from wmdp_engine.search.witness import nominal_solution
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.bracket import backed_up
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed, Frame, Supplied
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side

# Budgets in the unit of `fixed_point`, and the sweeps of a typical evaluation.
ROUNDING_WORK, RELAXING_WORK, SWEEPS = 4e9, 1e9, 60


def on_cells(case: Case, model: Frame) -> Policies:
    return (_ByStep if isinstance(model, Staged) else _OnCells)(case, model, None)


class _Listed(Policies):
    """A policy is the number of each cell's action."""

    def points_of(self, policy: Policy) -> Vector:
        return policy.table.astype(np.int64)[:, None]

    def policy_of(self, points: Vector) -> Policy:
        return self.model.grid.policy(self.model.actions, points[:, 0])

    def moves(self) -> list[tuple[Any, ...]]:
        model = self.model
        if model.grid.size * (model.actions.size - 1) > self.effort.switches / 2:
            return []
        steps = (
            map(model.at, range(model.criterion.steps)) if isinstance(model, Staged) else [model]
        )
        allowed = [each.allowed_everywhere for each in steps if isinstance(each, Bracketed)]
        return list(zip(*np.nonzero(np.concatenate(allowed)), strict=True))

    @cached_property
    def effort(self) -> Effort:
        first = self.model.one_step
        assert isinstance(first, Bracketed)
        sweeps = self.case.problem.criterion.steps or SWEEPS
        work = sweeps * (first.grid.size * first.backups.row_work + CALL_WORK) * len(self.names)
        switches = int(np.clip(ROUNDING_WORK / work, 8, 150))
        pairs = first.allowed_somewhere.size * first.backups.row_work
        relaxations = int(np.clip(RELAXING_WORK / (sweeps * pairs), 2, 7))
        tolerance = 1e-9 if first.certain else 1e-4
        return Effort(20 + 10 * len(self.names), switches, relaxations, tolerance)


class _OnCells(_Listed):
    model: Abstraction

    def following(self, model: Frame, points: Vector) -> Frame:
        assert isinstance(model, Bracketed)
        return replace(model, supplied=Supplied(model.chosen(points[:, 0]), points[:, 0]))

    def best(self, multipliers: Vector) -> Vector:
        model = self.model
        costs = self._charges(model, Side.UPPER, -1) if self.guarded else model.nominal.costs
        for at in np.flatnonzero(multipliers).tolist():
            gauge, side = self.gauges[at], self.sides[at]
            assert isinstance(gauge, Abstraction)
            costs = costs + multipliers[at] * self._charges(gauge, side, at)
        solution = nominal_solution(model, FiniteModel(model.nominal.transitions, costs))
        return solution.policy.astype(np.int64)[:, None]

    def _charges(self, gauge: Abstraction, side: Side, at: int) -> Vector:
        """Costs under which the learned model gives the last trial its guaranteed end.

        So a pair is also charged for how little is known of it.
        """
        model, v = self.model, self.vectors[at][side.name.lower()]
        allowed = model.allowed_everywhere
        ahead = (model.nominal.transitions @ v).reshape(allowed.shape)
        charges = side * (backed_up(gauge.backups, v, side, allowed) - model.criterion.beta * ahead)
        return np.where(allowed, charges, np.inf)


class _ByStep(_Listed):
    def following(self, model: Frame, points: Vector) -> Frame:
        assert isinstance(model, Staged)
        tables = points.reshape(model.criterion.steps, -1)
        return replace(model, supplied=lambda k: Supplied(model.first.chosen(tables[k]), tables[k]))

    def best(self, multipliers: Vector) -> Vector:
        """Backward, with each measure's guaranteed end beside the cost."""
        parts = [(1.0, self.model, Side.UPPER)]
        parts += [
            each for each in zip(multipliers, self.gauges, self.sides, strict=True) if each[0]
        ]
        staged = [model for _, model, _ in parts if isinstance(model, Staged)]
        later, tables = [final_estimate(model) for model in staged], []
        for step in reversed(range(staged[0].criterion.steps)):
            models = [model.at(step) for model in staged]
            allowed, own = models[0].allowed_everywhere, models[0]
            backed = []
            for model, v, (_, _, side) in zip(models, later, parts, strict=True):
                if model is own and isinstance(own, Abstraction) and not self.guarded:
                    ahead = (own.nominal.transitions @ v).reshape(allowed.shape)
                    q = own.nominal.costs + own.criterion.beta * ahead
                else:
                    q = backed_up(model.backups, v, side, allowed)
                backed.append(np.where(allowed, q, 0.0))
            total = sum(
                weight * side * q for (weight, _, side), q in zip(parts, backed, strict=True)
            )
            table: Indices = np.where(allowed, total, np.inf).argmin(axis=1)
            later = [stopped_estimate(own, q[np.arange(table.size), table]) for q in backed]
            tables.append(table)
        return np.concatenate(tables[::-1]).astype(np.int64)[:, None]
