"""Known equations with learned noise.

The cost and the next state are enclosed over every cell, action and bin of noise. A backup takes
the extreme of v over the cells that an image touches, and then the extreme expectation over the
set of noise laws.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np
from scipy import sparse

from wmdp_engine.choosing.limits import require_outcomes_fit
from wmdp_engine.trusted.arrays import EPSILON, Indices, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.recipe import Budget, Recipe
from wmdp_engine.trusted.documents.request import Criterion, Problem
from wmdp_engine.trusted.documents.samples import DATA, NEXT, Samples, Tables
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, Interval, enclose
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.dynamics.coupling import couple
from wmdp_engine.trusted.models.dynamics.outcomes import Outcomes
from wmdp_engine.trusted.models.dynamics.regression import Fit, fit_log
from wmdp_engine.trusted.models.dynamics.regularity import Rounding, regularity_of
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.pairs import Env, Pairs, as_cost, cost_expression, next_expressions
from wmdp_engine.trusted.noise.whole import Noise, by_bin
from wmdp_engine.trusted.space.boxes import Boxes, boxes_around
from wmdp_engine.trusted.space.grid import Axis
from wmdp_engine.trusted.space.metric import GridMetric


def is_log(model: Dynamics, samples: Samples) -> bool:
    """Whether the data are transitions, and not draws of the noise."""
    return any(NEXT + name in samples.columns for name in model.next)


def build_dynamics(
    model: Dynamics, criterion: Criterion, samples: Samples, recipe: Recipe, budget: Budget
) -> Abstraction:
    pairs = Pairs.of(model, recipe.edges)
    fits = fit_log(model, samples, recipe, budget) if is_log(model, samples) else {}
    draws = noise_draws(model, samples, fits)
    noise = Noise.learn(model, pairs.grid, pairs.size, samples, draws, recipe, budget)
    equations = _Equations.of(model, pairs, fits)
    own_bins = sum(
        math.prod(block.size for block in noise.blocks if block.bins.keys() & expression.names)
        for expression in (equations.cost, *equations.next.values())
    )
    require_outcomes_fit(pairs.grid.size, pairs.actions.size, math.prod(noise.shape), own_bins)
    boxes, outcomes = _enclosed(equations, noise, criterion.beta)
    nominal, rounding = _nominal(equations, noise)
    allowed = pairs.somewhere.ravel()

    def grid_backups() -> Outcomes:
        exact = noise.without_sampling_error()
        if not fits:
            return replace(outcomes, noise=exact)
        sure = {name: replace(fit, whitening=0 * fit.whitening) for name, fit in fits.items()}
        return _enclosed(replace(equations, fits=sure), exact, criterion.beta)[1]

    return Abstraction(
        criterion=criterion,
        grid=pairs.grid,
        actions=pairs.actions,
        metric=GridMetric(pairs.grid),
        nominal=nominal,
        backups=outcomes,
        allowed_everywhere=pairs.everywhere,
        allowed_somewhere=pairs.somewhere,
        cost_range=(
            float(outcomes.cost_low.min(axis=0)[allowed].min()),
            float(outcomes.cost_high.max(axis=0)[allowed].max()),
        ),
        regularity=regularity_of(model, pairs, noise, fits, rounding),
        coupling=cache(partial(couple, model, boxes, outcomes)),
        maximise=model.reward is not None,
        grid_backups=grid_backups if pairs.grid.continuous else None,
    )


def fits_of(problem: Problem, tables: Tables, recipe: Recipe) -> dict[str, Fit]:
    """The regressions behind an abstraction, if it has any."""
    model, samples = problem.model, tables.get(DATA, Samples({}))
    if not isinstance(model, Dynamics) or not is_log(model, samples):
        return {}
    return fit_log(model, samples, recipe, Budget(recipe, problem.alpha))


def noise_draws(model: Dynamics, samples: Samples, fits: Mapping[str, Fit]) -> dict[str, Interval]:
    """Each sampled variable's column or, in a log, what its equation leaves over."""
    fitted = {fit.equation.noise.name: fit for fit in fits.values() if fit.equation.noise}
    draws = {}
    for variable in model.sampled_noise:
        if variable.name not in fitted:
            draws[variable.name] = Interval.point(samples.columns[variable.name])
            continue
        low, high = fitted[variable.name].noise_values
        if variable.integer:
            low, high = np.minimum(np.ceil(low), np.floor(high)), np.floor(high)
        draws[variable.name] = Interval(np.clip(low, *variable.span), np.clip(high, *variable.span))
    return draws


@dataclass(frozen=True)
class _Equations:
    model: Dynamics
    pairs: Pairs
    cost: Expression
    next: dict[str, Expression]
    fits: Mapping[str, Fit]

    @classmethod
    def of(cls, model: Dynamics, pairs: Pairs, fits: Mapping[str, Fit]) -> Self:
        cost = cost_expression(model)
        assert cost is not None
        return cls(model, pairs, cost, next_expressions(model), fits)

    def costs(self, env: Env) -> Interval:
        return self.pairs.finite_cost(as_cost(self.model, enclose(self.cost, env)), self.cost.place)

    def image(self, axis: Axis, env: Env) -> Interval:
        """The fitted equation's value, before it saturates."""
        fit, expression = self.fits.get(axis.name), self.next[axis.name]
        fitted = {name: Interval.point(x) for name, x in (fit.estimate if fit else {}).items()}
        image = enclose(expression, env | fitted)
        self.pairs.require_defined(image, expression.place)
        return image

    def error(self, axis: Axis, env: Env) -> Vector:
        fit = self.fits.get(axis.name)
        return fit.error(env) if fit else np.array(self.model.model_errors[axis.name])


def _enclosed(equations: _Equations, noise: Noise, discount: float) -> tuple[Boxes, Outcomes]:
    pairs = equations.pairs
    env, runs = pairs.boxes() | noise.bins(), []
    for axis in pairs.grid.axes:
        (low, high), error = equations.image(axis, env), equations.error(axis, env)
        if error.any():
            low, high = np.nextafter(low - error, -np.inf), np.nextafter(high + error, np.inf)
        first, last = axis.cover(low, high)
        runs.append((first.astype(np.int32), last.astype(np.int32)))
    boxes, terms = boxes_around(pairs.grid.shape, runs)
    flat, bins = zip(*(by_bin(term, noise.shape, pairs.shape) for term in terms), strict=True)
    offsets = np.cumsum([0, *map(len, flat)])[:-1]
    cost = equations.costs(env)
    cost_low, cost_bins = by_bin(cost.lo, noise.shape, pairs.shape)
    return boxes, Outcomes(
        noise=noise,
        discount=discount,
        maxima=boxes.maxima,
        terms=np.concatenate(flat),
        term_bins=np.array(bins) + offsets[:, None],
        cost_low=cost_low,
        cost_high=by_bin(cost.hi, noise.shape, pairs.shape)[0],
        cost_bins=cost_bins,
        classes=np.repeat(noise.cell_classes, pairs.actions.size),
    )


def _nominal(equations: _Equations, noise: Noise) -> tuple[FiniteModel, Rounding]:
    """The model at the cells' centres and the noise's atoms, and how far that was rounded."""
    pairs = equations.pairs
    env, shape = pairs.centres() | noise.atoms(), noise.atom_shape + pairs.shape
    cells, moved, error = np.zeros((), np.int32), 0.0, 0.0
    for axis in pairs.grid.axes:
        reach = equations.error(axis, env)
        at, off = _landing(equations, axis, equations.image(axis, env), exact=not reach.any())
        cells = cells * np.int32(axis.size) + at.astype(np.int32)
        moved += axis.weight * _largest(off, pairs)
        error += axis.weight * _largest(reach, pairs)
    weights = noise.atom_weights()
    atoms = len(weights)
    by_row = np.broadcast_to(weights.T[:, None, :], (*pairs.shape, atoms))
    targets = np.moveaxis(np.broadcast_to(cells, shape).reshape(atoms, *pairs.shape), 0, -1)
    starts = np.arange(pairs.size + 1) * atoms
    matrix = sparse.csr_array(
        (by_row.flatten(), targets.flatten(), starts), shape=(pairs.size, pairs.grid.size)
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    low, high = equations.costs(env)
    by_atom, own = by_bin(high, noise.atom_shape, pairs.shape)
    own_weights = np.zeros((len(by_atom), weights.shape[1]))
    np.add.at(own_weights, own, weights)
    costs = (by_atom.reshape(-1, *pairs.shape) * own_weights[:, :, None]).sum(axis=0)
    lost = 4 * (atoms + 4) * EPSILON
    cost_error = _largest(high - low + lost * np.abs(high), pairs)
    moved += lost * GridMetric(pairs.grid).diameter
    nominal = FiniteModel(matrix, np.where(pairs.everywhere, costs, np.inf))
    return nominal, Rounding(cost_error, moved, error)


def _landing(
    equations: _Equations, axis: Axis, image: Interval, exact: bool
) -> tuple[Indices, Vector]:
    """The cell that each point lands in, and how far its true image may lie outside that cell."""
    low, high = (np.clip(end, axis.low[0], axis.high[-1]) for end in image)
    at = axis.locate(high)
    if exact and not axis.continuous:
        listed = axis.lists(low) | axis.lists(high) | (axis.locate(low) < at)
        if where := equations.pairs.first_where(~listed):
            raise ProblemError(
                f"{equations.next[axis.name].place} gives a value that '{axis.name}' does not "
                f"take at {where}; use round(), floor() or ceil(), or make '{axis.name}' continuous"
            )
    return at, np.maximum(np.maximum(axis.low[at] - low, high - axis.high[at]), 0.0)


def _largest(values: Vector, pairs: Pairs) -> float:
    by_pair = values.max(axis=tuple(range(max(values.ndim - 2, 0))))
    return float(np.broadcast_to(by_pair, pairs.shape)[pairs.somewhere].max())
