"""The cost and the next state, enclosed over every cell, action and bin of noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.expressions import Env, Expression, Interval, enclose
from wmdp_engine.trusted.models.context import Context
from wmdp_engine.trusted.models.dynamics.outcomes import Outcomes
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.pairs import Pairs, as_cost, cost_expression, next_expressions
from wmdp_engine.trusted.noise.whole import Noise, by_bin
from wmdp_engine.trusted.space.boxes import Boxes, boxes_around
from wmdp_engine.trusted.space.grid import Axis


@dataclass(frozen=True)
class Equations:
    model: Dynamics
    pairs: Pairs
    cost: Expression
    next: dict[str, Expression]
    fits: Mapping[str, Fit]
    context: Context

    @classmethod
    def of(cls, model: Dynamics, pairs: Pairs, fits: Mapping[str, Fit], context: Context) -> Self:
        cost = cost_expression(model)
        assert cost is not None
        return cls(model, pairs, cost, next_expressions(model), fits, context)

    def costs(self, env: Env) -> Interval:
        return self.pairs.finite_cost(as_cost(self.model, enclose(self.cost, env)), self.cost.place)

    def image(self, axis: Axis, env: Env) -> Interval:
        """The fitted equation's value, before it saturates."""
        fit, expression = self.fits.get(axis.name), self.next[axis.name]
        fitted = {name: Interval.point(x) for name, x in (fit.estimate if fit else {}).items()}
        image = enclose(expression, env | fitted)
        self.pairs.require_defined(image, expression.place)
        return image

    def spread(self, axis: Axis, env: Env) -> Vector:
        fit = self.fits.get(axis.name)
        return fit.spread(env) if fit else np.zeros(())

    def next_cells(self, axis: Axis, env: Env) -> tuple[Indices, Indices]:
        """The first and last cell that the true next value can be in.

        The fit's error is part of the equation, so it saturates with it. `model_error` is measured
        from the saturated value, and so counts in full at a range's end.
        """
        (low, high), spread = self.image(axis, env), self.spread(axis, env)
        error = self.model.model_errors[axis.name]
        if not (error or spread.any()):
            return axis.cover(low, high)
        if not self.context.error_after_saturation:
            return axis.cover(*_widened(low, high, spread + error))

        def saturated(*ends: Vector) -> list[Vector]:
            return [np.clip(end, axis.low[0], axis.high[-1]) for end in ends]

        below, above = saturated(*_widened(low, high, spread))
        low, high = saturated(low, high)
        return axis.cover_widened(low, high, *_widened(below, above, error))


def _widened(low: Vector, high: Vector, reach: Vector | float) -> tuple[Vector, Vector]:
    return np.nextafter(low - reach, -np.inf), np.nextafter(high + reach, np.inf)


def enclosed(equations: Equations, noise: Noise) -> tuple[Boxes, Outcomes]:
    """The backups take the extreme of v over the box of cells that each image touches."""
    pairs, context = equations.pairs, equations.context
    env, runs = pairs.boxes() | noise.bins(), []
    for axis in pairs.grid.axes:
        first, last = equations.next_cells(axis, env)
        runs.append((first.astype(np.int32), last.astype(np.int32)))
    boxes, terms = boxes_around(pairs.grid.shape, runs, context.recipe.resolution.boxes)
    flat, bins = zip(*(by_bin(term, noise.shape, pairs.shape) for term in terms), strict=True)
    offsets = np.cumsum([0, *map(len, flat)])[:-1]
    cost = equations.costs(env)
    cost_low, cost_bins = by_bin(cost.lo, noise.shape, pairs.shape)
    return boxes, Outcomes(
        noise=noise,
        discount=context.criterion.beta,
        maxima=boxes.maxima,
        terms=np.concatenate(flat),
        term_bins=np.array(bins) + offsets[:, None],
        cost_low=cost_low,
        cost_high=by_bin(cost.hi, noise.shape, pairs.shape)[0],
        cost_bins=cost_bins,
        classes=np.repeat(noise.cell_classes, pairs.actions.size),
    )
