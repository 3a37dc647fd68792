"""A finite model that is exact, lies within a declared ball, or is compared with the truth."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import EPSILON, Indices, Mask, Vector
from wmdp_engine.trusted.documents.models import Finite, PerPair
from wmdp_engine.trusted.documents.request import Criterion
from wmdp_engine.trusted.documents.samples import REFERENCE_TABLE, TABLE, Tables
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.abstraction import (
    Abstraction,
    Regularity,
    Side,
    Unavailable,
    rounding_slack,
)
from wmdp_engine.trusted.models.dynamics.regularity import VARYING_ACTIONS
from wmdp_engine.trusted.models.finite.kernel import Kernel, Names, as_array, names_of, read_kernel
from wmdp_engine.trusted.models.finite.metric import kernel_constant, metric_of
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.space.grid import Axis, Grid
from wmdp_engine.trusted.space.metric import StateMetric
from wmdp_engine.trusted.uncertainty.balls import SHARES_OF_SLOPE, upper_in_ball
from wmdp_engine.trusted.uncertainty.transport import row_distances

MAX_JOINT_ENTRIES = 10**6
_UP = 1 + 1e-12


@dataclass(frozen=True)
class Errors:
    """How far the truth may be from the model, for each row."""

    radius: Vector
    cost: Vector
    moved_cost: Vector
    """What the radius adds, where the cost depends on the next state."""


@dataclass(frozen=True)
class FiniteBackups:
    discount: float
    metric: StateMetric
    transitions: sparse.csr_array
    cost: Vector
    cost_size: Vector
    longest: Vector
    """For each row, at least how many numbers were summed to make it."""
    errors: Errors | None = None
    successor_costs: Vector | None = None
    """Dense, where the ball acts on c + βv as a whole."""

    @property
    def row_work(self) -> float:
        entries = self.transitions.nnz / self.cost.size
        if not self._in_ball:
            return float(entries)
        envelope = self.metric.states ** (1 + self.metric.pairwise) / self.metric.states
        joint = 0 if self.successor_costs is None else entries * self.metric.states
        return float(len(SHARES_OF_SLOPE) * (entries + envelope + joint))

    @cached_property
    def _in_ball(self) -> bool:
        return self.errors is not None and bool(self.errors.radius.any())

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        at = slice(None) if rows is None else rows
        matrix = self.transitions if rows is None else self.transitions[rows]
        signed, errors = side * v, self.errors
        if errors is not None and self._in_ball:
            radius = errors.radius[at]
            upper = upper_in_ball(signed, self.metric, lambda w, slope: matrix @ w + slope * radius)
        else:
            upper = matrix @ signed
        upper = side * self.cost[at] + self.discount * upper
        if errors is not None:
            upper += errors.moved_cost[at]
            if self.successor_costs is not None:
                outcomes = side * self.successor_costs[at] + self.discount * signed
                upper = np.minimum(upper, self._joint(matrix, outcomes, errors.radius[at]))
            upper += errors.cost[at] * _UP
        return np.asarray(side * (upper + rounding_slack(self.longest[at], self.cost_size[at], v)))

    def _joint(self, matrix: sparse.csr_array, outcomes: Vector, radius: Vector) -> Vector:
        """Each row has its own function of the next state, and so its own envelopes."""
        entries = matrix.tocoo()
        distances = self.metric.between(entries.col[:, None], np.arange(self.metric.states)) / _UP
        own = outcomes[entries.row]
        rises = (own - outcomes[entries.row, entries.col, None]) / np.where(distances, distances, 1)
        steepest, best = np.zeros(len(outcomes)), np.full(len(outcomes), np.inf)
        np.maximum.at(steepest, entries.row, rises.max(axis=1))
        for share in (*SHARES_OF_SLOPE, 0.0):
            envelope = (own - share * steepest[entries.row, None] * distances).max(axis=1)
            expected = np.bincount(entries.row, entries.data * envelope, len(outcomes))
            best = np.minimum(best, expected + share * steepest * radius * _UP)
        return best


def build_finite(model: Finite, criterion: Criterion, tables: Tables) -> Abstraction:
    names = names_of(model, tables.get(TABLE))
    metric = metric_of(model, names.states)
    kernel = read_kernel(model, tables.get(TABLE), names, "model")
    if criterion.type == "total" and not names.terminal.any():
        raise ProblemError(
            f"under the total criterion state {names.states[0]!r} can loop for ever, as no state "
            "is `terminal`; list the states at which costs stop, or use another criterion"
        )
    exact = _exact(kernel, names, metric, criterion)
    if model.reference:
        true = read_kernel(model.reference, tables.get(REFERENCE_TABLE), names, "model.reference")
        errors = _measured_errors(kernel, true, names, metric)
        return replace(
            _widened(exact, errors, _constants(true.model, metric)),
            reference=_exact(true, names, metric, criterion),
            warnings=kernel.warnings + true.warnings,
        )
    if not model.uncertainty:
        return exact
    active = exact.allowed_everywhere & ~names.terminal[:, None]
    radius, cost_error = (
        _per_pair(getattr(model.uncertainty, field), active, names, field)
        for field in ("kernel_radius", "cost_error")
    )
    dense = _all_successor_costs(kernel, radius, names)
    moved = np.zeros(radius.size)
    for row in np.flatnonzero(radius) if dense is not None else ():
        assert dense is not None
        moved[row] = min(radius[row] * metric.lipschitz(dense[row]), np.ptp(dense[row])) * _UP
    errors = Errors(radius, cost_error, moved)
    # The truth may lean either way at two neighbours.
    cost_constant, kernel_slope = _constants(kernel.model, metric)
    cost_constant += 2 * float((cost_error + moved).max()) / metric.smallest
    kernel_slope += 2 * float(radius.max()) / metric.smallest
    small = kernel.model.transitions.nnz * metric.states <= MAX_JOINT_ENTRIES
    return _widened(exact, errors, (cost_constant, kernel_slope), dense if small else None)


def _exact(kernel: Kernel, names: Names, metric: StateMetric, criterion: Criterion) -> Abstraction:
    model, allowed = kernel.model, np.isfinite(kernel.model.costs)
    cost = np.where(allowed, model.costs, 0.0).ravel()
    backups = FiniteBackups(
        criterion.beta, metric, model.transitions, cost, kernel.cost_size, kernel.entries
    )
    lost = 2 * (kernel.entries + 4) * EPSILON
    cost_error = float((lost * kernel.cost_size).max())
    steps = np.repeat(~names.terminal, model.actions).astype(float)
    return Abstraction(
        criterion=criterion,
        grid=Grid((Axis.of_names("state", names.states),)),
        actions=Grid((Axis.of_names("action", names.actions),)),
        metric=metric,
        nominal=model,
        backups=backups,
        allowed_everywhere=allowed,
        allowed_somewhere=allowed,
        cost_range=(
            float(model.costs.min()) - cost_error,
            float(model.costs[allowed].max()) + cost_error,
        ),
        regularity=Regularity(cost_error, 0.0, math.inf, math.inf),
        coupling=lambda: Unavailable("it needs the equations of the system"),
        maximise=kernel.maximise,
        certain=True,
        terminal=names.terminal,
        step_backups=replace(backups, cost=steps, cost_size=steps),
        warnings=kernel.warnings,
    )


def _widened(
    exact: Abstraction, errors: Errors, constants: tuple[float, float], dense: Vector | None = None
) -> Abstraction:
    assert isinstance(exact.backups, FiniteBackups) and isinstance(exact.regularity, Regularity)
    assert isinstance(exact.step_backups, FiniteBackups)
    cost_error = float((errors.cost + errors.moved_cost).max()) * _UP
    allowed, nothing = exact.allowed_everywhere, np.zeros_like(errors.cost)
    return replace(
        exact,
        backups=replace(exact.backups, errors=errors, successor_costs=dense),
        step_backups=replace(exact.step_backups, errors=Errors(errors.radius, nothing, nothing)),
        cost_range=(exact.cost_range[0] - cost_error, exact.cost_range[1] + cost_error),
        regularity=Regularity(
            cost_error + exact.regularity.cost_error,
            float(errors.radius.max()),
            *constants,
            irregular=None if (allowed == allowed[0]).all() else VARYING_ACTIONS,
        ),
        certain=False,
    )


def _constants(model: FiniteModel, metric: StateMetric) -> tuple[float, float]:
    """K_c and K_T, where every state allows the same actions."""
    allowed = np.isfinite(model.costs)
    if (allowed != allowed[0]).any():
        return math.inf, math.inf
    actions = np.flatnonzero(allowed[0])
    cost_constant = max(metric.lipschitz(model.costs[:, action]) for action in actions)
    return cost_constant, kernel_constant(model.transitions, actions, metric)


def _measured_errors(kernel: Kernel, true: Kernel, names: Names, metric: StateMetric) -> Errors:
    allowed = np.isfinite(kernel.model.costs).ravel()
    if (odd := allowed != np.isfinite(true.model.costs).ravel()).any():
        raise ProblemError(
            f"model.reference: {names.pair(int(odd.argmax()))} is available in only one of the two "
            "models; make the same pairs available in both"
        )
    rows = np.flatnonzero(allowed & ~np.repeat(names.terminal, len(names.actions)))
    radius, cost = np.zeros(allowed.size), np.zeros(allowed.size)
    lost = 2 * (kernel.entries + true.entries + 4)[rows] * EPSILON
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
