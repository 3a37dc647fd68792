"""The cost and the next state, enclosed over every cell, action and bin of noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.expressions import Expression, Interval, Span, Spans, enclose_open
from wmdp_engine.trusted.models.context import Context
from wmdp_engine.trusted.models.dynamics.outcomes import Outcomes
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.pairs import Pairs, as_cost, cost_expression, next_expressions
from wmdp_engine.trusted.models.stops import padding_of, stopping_ranges
from wmdp_engine.trusted.noise.whole import Noise, by_bin
from wmdp_engine.trusted.space.boxes import Boxes, boxes_around
from wmdp_engine.trusted.space.grid import Axis
from wmdp_engine.trusted.space.padding import Padding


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

    def costs(self, env: Spans) -> Interval:
        payoff = enclose_open(self.cost, env).closure
        return self.pairs.finite_cost(as_cost(self.model, payoff), self.cost.place)

    def image(self, axis: Axis, env: Spans) -> Span:
        """The fitted equation's value, before it saturates."""
        fit, expression = self.fits.get(axis.name), self.next[axis.name]
        fitted = {name: Interval.point(x) for name, x in (fit.estimate if fit else {}).items()}
        image = enclose_open(expression, {**env, **fitted})
        self.pairs.require_defined(image.closure, expression.place)
        return image

    def spread(self, axis: Axis, env: Spans) -> Vector:
        fit = self.fits.get(axis.name)
        return fit.spread({n: Interval(*x[:2]) for n, x in env.items()}) if fit else np.zeros(())

    def next_cells(self, axis: Axis, env: Spans) -> tuple[Indices, Indices]:
        """The first and last cell that the true next value can be in.

        The fit's error is part of the equation, so it saturates with it. `model_error` is measured
        from the saturated value, and so counts in full at a range's end.
        """
        image, spread = self.image(axis, env), self.spread(axis, env)
        (low, high), error = image.closure, self.model.model_errors[axis.name]
        if not (error or spread.any()):
            return axis.cover_span(image)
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
    """The backups take the extreme of v over the box of cells that each image touches.

    The boxes are on the grid, padded on each axis whose range some image can leave.
    """
    pairs, context = equations.pairs, equations.context
    env: Spans = {**pairs.boxes(), **noise.bins()}
    padding, left = padding_of(equations.model, pairs.grid), stopping_ranges(equations.model)
    runs = []
    for axis, margin in zip(padding.grid.axes, padding.margins, strict=True):
        first, last = equations.next_cells(axis, env)
        if margin and not pairs.first_where((first < margin) | (last >= axis.size - margin)):
            del left[axis.name]
            first, last = (
                np.clip(x - margin, 0, axis.size - 2 * margin - 1) for x in (first, last)
            )
        runs.append((first.astype(np.int32), last.astype(np.int32)))
    padding = Padding.of(pairs.grid, left)
    boxes, terms = boxes_around(padding.grid.shape, runs, context.recipe.resolution.boxes)
    flat, bins = zip(*(by_bin(term, noise.shape, pairs.shape) for term in terms), strict=True)
    offsets = np.cumsum([0, *map(len, flat)])[:-1]
    cost = equations.costs(env)
    cost_low, cost_bins = by_bin(cost.lo, noise.shape, pairs.shape)
    return boxes, Outcomes(
        noise=noise,
        discount=context.criterion.beta,
        maxima=lambda v: boxes.maxima(padding.padded(v)),
        terms=np.concatenate(flat),
        term_bins=np.array(bins) + offsets[:, None],
        cost_low=cost_low,
        cost_high=by_bin(cost.hi, noise.shape, pairs.shape)[0],
        cost_bins=cost_bins,
        classes=np.repeat(noise.cell_classes, pairs.actions.size),
    )
