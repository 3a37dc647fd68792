"""A finite model that is exact, lies within a ball or intervals, or is compared with the truth."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.criteria import Endless, Probability, Total
from wmdp_engine.trusted.documents.models import Finite, PerPair
from wmdp_engine.trusted.documents.recipe import Resolution
from wmdp_engine.trusted.documents.samples import REFERENCE_TABLE, TABLE, Tables
from wmdp_engine.trusted.errors import ProblemError, Unavailable
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import (
    VARYING_ACTIONS,
    Abstraction,
    Regularity,
    Stopping,
    Stops,
)
from wmdp_engine.trusted.models.context import Context
from wmdp_engine.trusted.models.finite.backups import Errors, FiniteBackups
from wmdp_engine.trusted.models.finite.intervals import (
    IntervalBackups,
    IntervalMotion,
    has_intervals,
    read_intervals,
)
from wmdp_engine.trusted.models.finite.kernel import Kernel, Names, as_array, names_of, read_kernel
from wmdp_engine.trusted.models.finite.metric import kernel_constant, metric_of
from wmdp_engine.trusted.models.finite.motion import FiniteMotion
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.rounding import Side, largest, rate, sum_error, up
from wmdp_engine.trusted.space.grid import Axis, Grid
from wmdp_engine.trusted.space.metric import StateMetric
from wmdp_engine.trusted.uncertainty.transport import row_distances


@dataclass(frozen=True, kw_only=True)
class GivenAbstraction(Abstraction):
    """Of any `finite` model."""

    names: Names
    kernel: Kernel


@dataclass(frozen=True, kw_only=True)
class IntervalAbstraction(GivenAbstraction):
    backups: IntervalBackups

    def motion(self) -> IntervalMotion:
        return self._motion

    @cached_property
    def _motion(self) -> IntervalMotion:
        return IntervalMotion.of(self.backups, self.grid.size)


@dataclass(frozen=True, kw_only=True)
class FiniteAbstraction(GivenAbstraction):
    backups: FiniteBackups
    regularity: Regularity
    truth: "FiniteAbstraction | None" = None

    def stopping(self) -> Stopping:
        steps, errors = (
            np.repeat(~self.names.terminal, self.actions.size) + 0.0,
            self.backups.errors,
        )
        moves = errors and Errors(errors.radius, 0 * steps, 0 * steps)
        counting = replace(
            self.backups, cost=steps, cost_size=steps, errors=moves, successor_costs=None
        )
        return Stopping(self.names.terminal, counting)

    def motion(self) -> FiniteMotion:
        return self._motion

    @cached_property
    def _motion(self) -> FiniteMotion:
        return FiniteMotion(self.backups, self.kernel.averaged)

    def reference(self) -> "FiniteAbstraction | None":
        return self.truth

    def unwidened(self) -> "FiniteAbstraction":
        """The model as given, taken for the truth."""
        return replace(self, backups=replace(self.backups, errors=None), truth=None)

    @property
    def certain(self) -> bool:
        return self.backups.errors is None


def build_finite(model: Finite, tables: Tables, context: Context) -> GivenAbstraction:
    names = names_of(model, tables.get(TABLE), context.limits, context.objective)
    metric, resolution = metric_of(model, names.states, context.limits), context.recipe.resolution
    if has_intervals(tables.get(TABLE)):
        return _within_intervals(model, tables, names, context)
    kernel = read_kernel(model, tables.get(TABLE), names, "model")
    exact = _exact(kernel, names, metric, context)
    if model.reference:
        true = read_kernel(model.reference, tables.get(REFERENCE_TABLE), names, "model.reference")
        errors = _measured_errors(kernel, true, names, metric)
        widened = _widened(exact, errors, _constants(true.model, metric, resolution))
        return replace(widened, truth=_exact(true, names, metric, context))
    if not model.uncertainty:
        return exact
    active = exact.allowed_everywhere & ~names.terminal[:, None]
    radius, cost_error = (
        _per_pair(getattr(model.uncertainty, field), active, names, field)
        for field in ("kernel_radius", "cost_error")
    )
    if names.payoff is not None:
        cost_error = np.zeros(radius.size)
    dense = _all_successor_costs(kernel, radius, names)
    moved = np.zeros(radius.size)
    for row in np.flatnonzero(radius) if dense is not None else ():
        assert dense is not None
        moved[row] = up(min(radius[row] * metric.lipschitz(dense[row]), np.ptp(dense[row])))
    errors = Errors(radius, cost_error, moved)
    # The truth may lean either way at two neighbours.
    cost_constant, kernel_slope = _constants(kernel.model, metric, resolution)
    cost_constant += 2 * float(rate((cost_error + moved).max(), metric.smallest))
    kernel_slope += 2 * float(radius.max()) / metric.smallest
    small = kernel.model.transitions.nnz * metric.states <= resolution.joint_entries
    return _widened(exact, errors, (cost_constant, kernel_slope), dense if small else None)


def _exact(
    kernel: Kernel, names: Names, metric: StateMetric, context: Context
) -> FiniteAbstraction:
    """Its one error is the rounding of a mean of costs that depend on the next state."""
    model, allowed = kernel.model, np.isfinite(kernel.model.costs)
    cost_error = float((sum_error(kernel.entries) * kernel.cost_size).max())
    return FiniteAbstraction(
        **_frame(kernel, names, context),
        backups=FiniteBackups(
            discount=context.criterion.beta,
            metric=metric,
            transitions=model.transitions,
            cost=np.where(allowed, model.costs, 0.0).ravel(),
            cost_size=kernel.cost_size,
            longest=kernel.entries,
            slopes=context.recipe.resolution.ball_slopes,
        ),
        cost_range=(
            float(model.costs.min()) - cost_error,
            float(model.costs[allowed].max()) + cost_error,
        ),
        regularity=Regularity(model, metric, cost_error, 0.0, math.inf, math.inf),
    )


def _within_intervals(
    model: Finite, tables: Tables, names: Names, context: Context
) -> IntervalAbstraction:
    if model.uncertainty or model.reference:
        field = "uncertainty" if model.uncertainty else "reference"
        raise ProblemError(
            f"model.{field}: the table's `lower` and `upper` already say what the truth may be; "
            f"remove `{field}`, or those columns"
        )
    kernel, backups = read_intervals(tables[TABLE], names, context.criterion.beta, "model")
    allowed = np.flatnonzero(np.isfinite(kernel.model.costs))
    cheapest, dearest = (backups.q(np.zeros(len(names.states)), side, allowed) for side in Side)
    return IntervalAbstraction(
        **_frame(kernel, names, context),
        backups=backups,
        cost_range=(float(cheapest.min()), float(dearest.max())),
        regularity=Unavailable("the formulas need a Wasserstein radius, not intervals"),
    )


def _frame(kernel: Kernel, names: Names, context: Context) -> dict[str, Any]:
    """The fields that do not depend on how far the model may be off."""
    criterion, stops, allowed = context.criterion, None, np.isfinite(kernel.model.costs)
    if isinstance(criterion, Total) and not names.terminal.any():
        raise ProblemError(
            f"under the total criterion state {names.states[0]!r} can loop for ever, as no state "
            "is `terminal`; list the states at which costs stop, or use another criterion"
        )
    if names.payoff is not None or (names.terminal.any() and not isinstance(criterion, Endless)):
        payoff = np.zeros(names.terminal.size) if names.payoff is None else names.payoff
        stops = Stops(names.terminal, names.terminal, Interval.point(payoff))
    maximise = not criterion.minimize if isinstance(criterion, Probability) else kernel.maximise
    return {
        "criterion": criterion,
        "stops": stops,
        "grid": Grid((Axis.of_names("state", names.states),)),
        "actions": Grid((Axis.of_names("action", names.actions),)),
        "allowed_everywhere": allowed,
        "allowed_somewhere": allowed,
        "maximise": maximise,
        "nominal": kernel.model,
        "names": names,
        "kernel": kernel,
    }


def _widened(
    exact: FiniteAbstraction,
    errors: Errors,
    constants: tuple[float, float],
    dense: Vector | None = None,
) -> FiniteAbstraction:
    cost_error, allowed = (
        up(float((errors.cost + errors.moved_cost).max())),
        exact.allowed_everywhere,
    )
    return replace(
        exact,
        backups=replace(exact.backups, errors=errors, successor_costs=dense),
        cost_range=(exact.cost_range[0] - cost_error, exact.cost_range[1] + cost_error),
        regularity=Regularity(
            exact.nominal,
            exact.regularity.metric,
            cost_error + exact.regularity.cost_error,
            float(errors.radius.max()),
            *constants,
            irregular=None if (allowed == allowed[0]).all() else VARYING_ACTIONS,
        ),
    )


def _constants(
    model: FiniteModel, metric: StateMetric, resolution: Resolution
) -> tuple[float, float]:
    """K_c and K_T, where every state allows the same actions."""
    allowed = np.isfinite(model.costs)
    if (allowed != allowed[0]).any():
        return math.inf, math.inf
    actions = np.flatnonzero(allowed[0])
    cost_constant = largest(metric.lipschitz(model.costs[:, action]) for action in actions)
    return cost_constant, kernel_constant(model.transitions, actions, metric, resolution)


def _measured_errors(kernel: Kernel, true: Kernel, names: Names, metric: StateMetric) -> Errors:
    """Each row's distance from the truth, plus what rescaling the two rows lost."""
    allowed = np.isfinite(kernel.model.costs).ravel()
    if (odd := allowed != np.isfinite(true.model.costs).ravel()).any():
        raise ProblemError(
            f"model.reference: {names.pair(int(odd.argmax()))} is available in only one of the two "
            "models; make the same pairs available in both"
        )
    rows = np.flatnonzero(allowed & ~np.repeat(names.terminal, len(names.actions)))
    radius, cost = np.zeros(allowed.size), np.zeros(allowed.size)
    lost = sum_error(kernel.entries + true.entries)[rows]
    radius[rows] = row_distances(
        kernel.model.transitions[rows], true.model.transitions[rows], metric
    )
    radius[rows] += lost * metric.diameter
    cost[rows] = np.abs(kernel.model.costs.ravel()[rows] - true.model.costs.ravel()[rows])
    cost[rows] += lost * true.cost_size[rows]
    return Errors(radius, cost, np.zeros(allowed.size))


def _per_pair(given: PerPair, active: Mask, names: Names, field: str) -> Vector:
    place = f"model.uncertainty.{field}"
    array = (
        as_array(given, place, (2,)) if isinstance(given, list) else np.full(active.shape, given)
    )
    if array.shape != active.shape:
        raise ProblemError(f"{place} must be a number, or [state][action], which is {active.shape}")
    if (missing := np.isnan(array) & active).any():
        raise ProblemError(
            f"{place} is null for {names.pair(int(missing.argmax()))}; give a number"
        )
    return np.where(active, array, 0.0).ravel()


def _all_successor_costs(kernel: Kernel, radius: Vector, names: Names) -> Vector | None:
    listed = kernel.successor_costs
    if listed is None or not radius.any():
        return None
    if (short := (np.diff(listed.indptr) < len(names.states)) & (radius > 0)).any():
        raise ProblemError(
            "model.uncertainty: the cost depends on the next state, and "
            f"{names.pair(int(short.argmax()))} has none for some that the radius lets it reach; "
            "list them with probability 0, or give one cost for each pair"
        )
    return np.asarray(listed.toarray())
