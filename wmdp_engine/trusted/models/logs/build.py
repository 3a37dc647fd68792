"""A model from a log alone.

Each row's set holds the mean of the true kernels at that row's samples. For continuous states a
ball of radius K_T·ρ around it holds the kernel at every point of the cell, where ρ is the largest
mean distance from such a point to the samples. Mass in the ball crosses into a touching cell free.

The outcomes are the cells, and some more beyond each end of a range that stops. Moving a next value
that lies further out into the last of those lengthens no distance, so the same ball holds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.documents.models import LoggedCost, Transitions
from wmdp_engine.trusted.documents.recipe import Resolution
from wmdp_engine.trusted.documents.samples import NEXT, Samples
from wmdp_engine.trusted.errors import ProblemError, Unavailable
from wmdp_engine.trusted.expressions import Interval, enclose_open
from wmdp_engine.trusted.models.abstraction import (
    SPLIT_CELLS,
    VARYING_ACTIONS,
    Abstraction,
    Motion,
    Regularity,
)
from wmdp_engine.trusted.models.context import Context
from wmdp_engine.trusted.models.dynamics.nominal import finite_model
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.lipschitz import constants_of, in_metric
from wmdp_engine.trusted.models.logs.grids import log_grids
from wmdp_engine.trusted.models.logs.rows import Counts, RowSets, banded_rows, interval_rows
from wmdp_engine.trusted.models.moving import Moving
from wmdp_engine.trusted.models.pairs import Pairs, as_cost, cost_expression
from wmdp_engine.trusted.models.stops import VALUES_JUMP, padding_of
from wmdp_engine.trusted.rounding import EPSILON, Side, backup_error, sum_error, well_up
from wmdp_engine.trusted.space.metric import GridMetric
from wmdp_engine.trusted.space.padding import Padding
from wmdp_engine.trusted.uncertainty.balls import upper_in_ball
from wmdp_engine.trusted.uncertainty.confidence import anytime

NEXT_STATES = "the next states"
MEAN_COSTS = "the mean costs"


@dataclass(frozen=True)
class LogBackups:
    discount: float
    metric: GridMetric
    cost: Interval
    sets: RowSets
    reach: Vector | None
    """For continuous states, the radius of the ball around each row's set."""
    shares: sparse.csr_array | None
    """With several axes, a ball around the shares themselves can be tighter than intervals."""
    slopes: Sequence[float]
    padding: Padding
    """The metric, the sets and the shares are on its grid."""

    @property
    def row_work(self) -> float:
        in_ball = self.reach is not None or self.shares is not None
        return self.sets.work * (1 + len(self.slopes) if in_ball else 1)

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        chosen = np.arange(self.cost.lo.size) if rows is None else rows.astype(np.int64)
        cost = (self.cost.hi if side is Side.UPPER else self.cost.lo)[chosen]
        slack = backup_error(self.sets.terms, np.abs(cost), v)
        ahead = self._upper(self.padding.padded(side * v), chosen)
        return np.asarray(cost + side * (self.discount * ahead + slack))

    def motion(self) -> Moving:
        """No log rules an outcome out, so every row may lead anywhere."""
        free = np.zeros(self.cost.lo.size)

        def largest(v: Vector, rows: Indices | None) -> Vector:
            return np.full((free if rows is None else rows).size, self.padding.padded(v).max())

        return Moving(replace(self, discount=1.0, cost=Interval(free, free)), largest, self.cost.lo)

    def _upper(self, v: Vector, rows: Indices) -> Vector:
        if self.reach is None and self.shares is None:
            return self.sets.upper(v, rows)
        exact = None if self.reach is not None else self.sets.upper(v, rows)
        reach = 0.0 if self.reach is None else self.reach[rows]
        radius = np.where(self.sets.radius < self.metric.diameter, self.sets.radius, np.inf)[rows]

        def inner(envelope: Vector, slope: float) -> Vector:
            envelope = self.metric.among_touching(envelope)
            best = self.sets.upper(envelope, rows) + slope * reach if exact is None else exact
            if self.shares is None or not slope:
                return best
            around = (self.shares @ envelope)[rows] + well_up(slope * (reach + radius))
            return np.asarray(np.minimum(best, around))

        return upper_in_ball(v, self.metric, self.slopes, inner)


@dataclass(frozen=True, kw_only=True)
class LogAbstraction(Abstraction):
    backups: LogBackups
    visits: Indices
    """How often the log holds each pair."""
    needed: Mask
    """The rows that a run may take: those that are allowed, where it may go on."""

    def motion(self) -> Motion:
        return self.backups.motion()


def logged_cost(model: Transitions) -> LoggedCost | None:
    payoff = model.cost if model.reward is None else model.reward
    return payoff if isinstance(payoff, LoggedCost) else None


def rows_of(pairs: Pairs, samples: Samples) -> Indices:
    columns = samples.columns
    return np.asarray(
        pairs.grid.locate(columns) * pairs.actions.size + pairs.actions.locate(columns)
    )


def build_transitions(model: Transitions, samples: Samples, context: Context) -> LogAbstraction:
    recipe, budget, resolution = context.recipe, context.budget, context.recipe.resolution
    ladder = log_grids(model, context.objective)
    if recipe.edges not in ladder:
        raise ProblemError("the recipe's grid is not on the ladder that shares α")
    pairs = Pairs.of(model, recipe.edges, context.objective)
    padding = padding_of(model, pairs.grid)
    grid, rows, metric = padding.grid, rows_of(pairs, samples), GridMetric(padding.grid)
    arrivals = grid.locate(samples.columns, NEXT)
    counts = Counts.of(rows, arrivals, samples.counts, (pairs.size, grid.size))
    ordered = len(grid.axes) == 1 and not grid.axes[0].named
    risk = budget.spend(NEXT_STATES) / len(ladder)
    if ordered:
        sets = banded_rows(counts, grid, risk, resolution.boxes)
    else:
        sets = interval_rows(counts, grid, risk)
    spread = spread_of(pairs, samples, rows, counts.visits)
    if column := logged_cost(model):
        risk = budget.spend(MEAN_COSTS) / len(ladder)
        cost, typical = logged_costs(model, column, samples, rows, counts.visits, spread, risk)
    else:
        cost, typical = _given_costs(model, pairs)
    cost_range, shares = pairs.cost_range(*cost), _shares(pairs, counts, padding)
    nominal = _nominal(pairs, shares[:, padding.inner_cells], counts.visits, typical, cost_range)
    reach = None
    if grid.continuous and model.lipschitz:
        reach = well_up(model.lipschitz.kernel * spread + metric.unevenness)
    # Such a row's nominal law is made up, so no ball around it holds anything.
    sets = replace(sets, radius=np.where(counts.visits > 0, well_up(sets.radius), metric.diameter))
    ball = reach, shares if len(grid.axes) > 1 else None, resolution.ball_slopes
    backups = LogBackups(context.criterion.beta, metric, cost, sets, *ball, padding)
    return LogAbstraction(
        criterion=context.criterion,
        grid=pairs.grid,
        stops=pairs.stops,
        actions=pairs.actions,
        nominal=nominal,
        backups=backups,
        allowed_everywhere=pairs.everywhere,
        allowed_somewhere=pairs.somewhere,
        cost_range=cost_range,
        regularity=_regularity(model, pairs, nominal, backups, resolution),
        maximise=model.reward is not None,
        visits=counts.visits.astype(np.int64),
        needed=pairs.needed.ravel(),
    )


def cost_constant(model: Transitions, resolution: Resolution) -> float:
    """K_c: proved for an expression, and otherwise as declared."""
    if expression := cost_expression(model):
        names = [state.name for state in model.state]
        return in_metric(
            constants_of(expression, [*model.state, *model.action], names, resolution), model.state
        )
    return model.lipschitz.cost if model.lipschitz else math.inf


def spread_of(pairs: Pairs, samples: Samples, rows: Indices, visits: Vector) -> Vector:
    """ρ. The mean distance is convex, so on each axis it is largest at an end of the cell."""
    spread = np.zeros(pairs.size)
    for axis, at in zip(pairs.grid.axes, pairs.grid.positions, strict=True):
        if axis.continuous:
            low, width = (
                np.repeat(x[at], pairs.actions.size) for x in (axis.low, axis.high - axis.low)
            )
            offsets = (samples.columns[axis.name] - low[rows]) * samples.counts
            mean = np.bincount(rows, offsets, pairs.size) / np.maximum(visits, 1)
            lost = 4 * samples.rows * EPSILON * width
            spread += axis.weight * np.minimum(np.maximum(mean, width - mean) + lost, width)
    return well_up(spread)


def _given_costs(model: Transitions, pairs: Pairs) -> tuple[Interval, Vector]:
    expression = cost_expression(model)
    assert expression is not None
    whole, centre = (
        pairs.finite_cost(as_cost(model, enclose_open(expression, env).closure), expression.place)
        for env in (pairs.boxes(), pairs.centres())
    )
    low, high, typical = (np.broadcast_to(x, pairs.shape).ravel() for x in (*whole, centre.hi))
    return Interval(low, high), typical


def logged_costs(
    model: Transitions,
    column: LoggedCost,
    samples: Samples,
    rows: Indices,
    visits: Vector,
    spread: Vector,
    risk: float,
) -> tuple[Interval, Vector]:
    """The mean of the true costs at a row's samples, widened by K_c·ρ to the whole cell."""
    width = column.max - column.min
    scaled = (samples.columns[column.column] - column.min) / width
    mean = np.bincount(rows, scaled * samples.counts, visits.size) / np.maximum(visits, 1)
    lost, each = 2 * sum_error(samples.rows), risk / (2 * visits.size)
    low = anytime(np.maximum(mean - lost, 0), visits, each)[0]
    high = anytime(np.minimum(mean + lost, 1), visits, each)[1]
    margin = (model.lipschitz.cost if model.lipschitz else 0.0) * spread
    margin += sum_error() * (abs(column.min) + abs(column.max))
    payoff = Interval(
        np.maximum(column.min + low * width - margin, column.min),
        np.minimum(column.min + high * width + margin, column.max),
    )
    typical = as_cost(model, Interval.point(column.min + mean * width)).hi
    return as_cost(model, payoff), typical


def _shares(pairs: Pairs, counts: Counts, padding: Padding) -> sparse.csr_array:
    """Rows × outcomes. A pair that was never visited stays put."""
    unvisited = np.flatnonzero(counts.visits == 0)
    places = (
        np.append(counts.row, unvisited),
        np.append(counts.outcome, padding.inner_cells[unvisited // pairs.shape[1]]),
    )
    shares = np.append(counts.shares, np.ones(unvisited.size))
    return sparse.csr_array((shares, places), shape=(pairs.size, padding.grid.size))


def _nominal(
    pairs: Pairs,
    shares: sparse.csr_array,
    visits: Vector,
    costs: Vector,
    cost_range: tuple[float, float],
) -> FiniteModel:
    """A pair that was never visited costs more than any other, so that π avoids it."""
    deterrent = cost_range[1] + 1e-3 * (costs + cost_range[1] - 2 * cost_range[0])
    return finite_model(pairs, shares, np.where(visits > 0, costs, deterrent).reshape(pairs.shape))


def _regularity(
    model: Transitions,
    pairs: Pairs,
    nominal: FiniteModel,
    backups: LogBackups,
    resolution: Resolution,
) -> Regularity | Unavailable:
    if pairs.stops:
        return VALUES_JUMP
    if (pairs.everywhere != pairs.somewhere).any():
        return Unavailable(SPLIT_CELLS)
    allowed = pairs.everywhere.ravel()
    costs, sampling = nominal.costs.ravel()[allowed], backups.sets.radius[allowed]
    gaps = np.maximum(backups.cost.hi[allowed] - costs, costs - backups.cost.lo[allowed])
    reach = 0.0 if backups.reach is None else backups.reach[allowed] + pairs.grid.cell_diameter
    irregular = None if model.lipschitz else "the log declares no `lipschitz` constants"
    return Regularity(
        nominal=nominal,
        metric=backups.metric,
        cost_error=well_up(float(gaps.max())),
        kernel_distance=well_up(float((sampling + reach).max())),
        cost_constant=cost_constant(model, resolution),
        kernel_constant=model.lipschitz.kernel if model.lipschitz else math.inf,
        irregular=irregular if (pairs.everywhere == pairs.everywhere[0]).all() else VARYING_ACTIONS,
        terms={
            "cell_diameter": pairs.grid.cell_diameter,
            "grid_distance": float(np.max(reach)),
            "sampling_radius": float(sampling.max()),
        },
    )
