"""Proposing the vectors that bound a supplied policy's own cost. No optimum is sought."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from wmdp_engine.search import nominal
from wmdp_engine.search.fixed_point import Iteration, Operator, choices_of
from wmdp_engine.search.plants.proposing import at_centres, at_nodes, has_jumps
from wmdp_engine.search.plants.quick import QuickPlant, QuickResiduals
from wmdp_engine.search.plants.staged_draft import supplied_shapes, surrogates
from wmdp_engine.search.plants.surrogate import Solution, Surrogate
from wmdp_engine.search.witness import nominal_solution
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.evaluation import policy_end
from wmdp_engine.trusted.bounds.horizon.backward import ended, joined
from wmdp_engine.trusted.bounds.plant_check import supplied_choices
from wmdp_engine.trusted.bounds.shaped import residuals_of, stops_less
from wmdp_engine.trusted.criteria import Average
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed, Frame
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side

# The search stops once it can tighten an end by about this share of a step's uncertainty.
TOLERANCE = 2e-4
# On fewer cells than this, as where the cost jumps, the plain bracket can beat the shaped one.
COARSE = 100


class Evaluator:
    """For one model and its supplied policy. The same model always gives the same arrays."""

    model: Frame

    @cached_property
    def estimate(self) -> Vector:
        """The policy's cost in the learned model."""
        raise NotImplementedError

    def arrays(self, side: Side) -> dict[str, Vector]:
        """What `policy_end` reads for that side."""
        return {}


def evaluator(model: Frame) -> Evaluator:
    if isinstance(model, Staged):
        return _BackwardOnPlant(model) if isinstance(model.first, Plant) else _Backward(model)
    if isinstance(model, Plant):
        return _OnPlant(model)
    assert isinstance(model, Abstraction)
    return _OnCells(model)


@dataclass
class _OnCells(Evaluator):
    model: Abstraction

    @cached_property
    def estimate(self) -> Vector:
        return self._nominal.values

    def arrays(self, side: Side) -> dict[str, Vector]:
        model, v = self.model, self._nominal.relative
        assert model.supplied is not None
        if not model.certain:
            low, high = (model.backups.q(v, each, self._rows) for each in Side)
            enough = TOLERANCE * float(np.mean(high - low))
            choices, beta = choices_of(model.supplied.mask), model.criterion.beta
            finish = model.stops and partial(model.stops.applied, side=side)
            operator = Operator(model.backups, side, choices, beta, not finish, finish)
            v = Iteration(operator).settle(v, lambda *_: enough)
        return {side.name.lower(): v}

    @cached_property
    def _rows(self) -> Indices:
        assert self.model.supplied is not None
        return np.arange(self.model.grid.size) * self.model.actions.size + self.model.supplied.table

    @cached_property
    def _nominal(self) -> nominal.Solution:
        learned, rows = self.model.nominal, self._rows
        following = FiniteModel(learned.transitions[rows], learned.costs.ravel()[rows, None])
        return nominal_solution(self.model, following)


@dataclass
class _Backward(Evaluator):
    """The check goes backward by itself, and needs no arrays."""

    model: Staged[Bracketed]

    @cached_property
    def estimate(self) -> Vector:
        model = self.model
        assert model.supplied is not None
        if not isinstance(model.first, Abstraction):
            return np.asarray(sum(policy_end(model, {}, side).values for side in Side) / 2)
        values = [final_estimate(model)]
        for step in reversed(range(model.criterion.steps)):
            built = model.at(step)
            assert isinstance(built, Abstraction)
            rows = np.flatnonzero(built.chosen(model.supplied(step).table))
            ahead = built.nominal.transitions[rows] @ values[-1]
            values.append(
                stopped_estimate(
                    built, built.nominal.costs.ravel()[rows] + model.criterion.beta * ahead
                )
            )
        return joined(values[1:])


def final_estimate(model: Staged[Bracketed]) -> Vector:
    return np.asarray(sum(ended(model.final_stops, model.final.costs, side) for side in Side) / 2)


def stopped_estimate(model: Frame, going_on: Vector) -> Vector:
    return np.asarray(sum(model.stopped(going_on, side) for side in Side) / 2)


@dataclass
class _OnPlant(Evaluator):
    model: Plant

    @cached_property
    def estimate(self) -> Vector:
        plant, (shape, level, _) = self.model, self._solution
        relative = 0.0 if isinstance(plant.criterion, Average) else at_centres(plant.grid, shape)
        return stopped_estimate(plant, level + relative + np.zeros(plant.grid.size))

    def arrays(self, side: Side) -> dict[str, Vector]:
        shapes = _shapes(self.model, self._solution.shape.ravel())
        return _tightest(self.model, side, [self._settled(shape, side) for shape in shapes])

    def _settled(self, shape: Vector, side: Side) -> dict[str, Vector]:
        plant, name = self.model, side.name.lower()
        residuals = residuals_of(supplied_choices(plant), shape, side)
        enough = TOLERANCE * float(np.abs(residuals.costs - np.median(residuals.costs)).mean())
        stops = stops_less(plant, plant.stops, shape)
        finish = stops and partial(stops.applied, side=side)
        backups, rows = QuickResiduals(QuickPlant(plant), residuals), np.arange(plant.grid.size)
        operator = Operator(backups, side, rows[:, None], plant.criterion.beta, not finish, finish)
        v = Iteration(operator).settle(np.zeros(rows.size), lambda *_: enough)
        return {name: v, f"{name}_shape": shape}

    @cached_property
    def _solution(self) -> Solution:
        assert self.model.supplied is not None
        surrogate = Surrogate(self.model)
        actions = at_nodes(surrogate, self.model.supplied.exported)
        return surrogate.evaluate(actions, np.zeros(surrogate.sizes))


@dataclass
class _BackwardOnPlant(Evaluator):
    model: Staged[Plant]

    @cached_property
    def estimate(self) -> Vector:
        grid = self.model.first.grid
        return np.concatenate([at_centres(grid, shape) for shape in self._solution[:-1]])

    def arrays(self, side: Side) -> dict[str, Vector]:
        shapes = _shapes(self.model.first, self._solution.reshape(len(self._solution), -1))
        return _tightest(self.model, side, [{f"{side.name.lower()}_shape": x} for x in shapes])

    @cached_property
    def _solution(self) -> Vector:
        return supplied_shapes(self.model, surrogates(self.model))


def _shapes(plant: Plant, shape: Vector) -> list[Vector]:
    return [shape, 0 * shape] if plant.grid.size < COARSE or has_jumps(plant) else [shape]


def _tightest(model: Frame, side: Side, tried: list[dict[str, Vector]]) -> dict[str, Vector]:
    if len(tried) == 1:
        return tried[0]
    return min(tried, key=lambda each: model.headline(side * policy_end(model, each, side).values))
