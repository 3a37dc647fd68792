"""The Wasserstein formulas, `regular` and `measured`, and the `trivial` bound.

They follow Zhou, Song and Yüksel (arXiv:2410.14116), with explicit constants. e bounds the cost
error plus the solver's residual, D the distance between the kernels, L the slope of the true
optimal value (or bias) and L̂ that of v̂. With h = 1/(1−β), or β = h = 1 for average cost:

    error of the optimal value    h·(e + β·min(L, L̂)·D)
    measured                      h·(2e + β·(L̂ + min(L, L̂))·D)
    regular                       2h·(e + β·L·D), times h or 1/ε unless L̂ ≤ L
"""

import math

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.documents.certificate import Bound, Method
from wmdp_engine.trusted.documents.request import Criterion
from wmdp_engine.trusted.models.abstraction import (
    Abstraction,
    Regularity,
    Unavailable,
    rounding_slack,
)
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.lipschitz import times

_UP = 1 + 1e-12


def unavailable(method: Method, reason: str) -> Bound:
    return Bound(method=method, loss_bound=None, reason=reason)


def trivial_bound(model: Abstraction) -> Bound:
    if model.criterion.type == "total":
        return unavailable("trivial", "total cost has no range")
    low, high = model.cost_range
    loss = (high - low) * model.criterion.horizon * _UP
    return Bound(method="trivial", loss_bound=loss, terms={"cost_range": high - low})


def value_slope(regularity: Regularity, criterion: Criterion) -> float | Unavailable:
    """L, or H for average cost."""
    contraction = criterion.beta * regularity.kernel_constant * _UP if criterion.beta else 0.0
    if regularity.irregular:
        return Unavailable(regularity.irregular)
    if math.isinf(regularity.cost_constant + contraction):
        return Unavailable(
            "no finite Lipschitz constant of the cost and the kernel could be proved"
        )
    if contraction >= 1:
        what = "the kernel constant" if criterion.discount is None else "discount × kernel constant"
        return Unavailable(f"{what} is {contraction:.3g}, not below 1")
    return regularity.cost_constant / (1 - contraction) * _UP


def formula_bounds(model: Abstraction, values: Vector, certified: Mask) -> list[Bound]:
    regularity, criterion = model.regularity, model.criterion
    if criterion.type == "total":
        regularity = Unavailable("the formulas are for discounted and average cost")
    if isinstance(regularity, Unavailable):
        return [
            unavailable("measured", regularity.reason),
            unavailable("regular", regularity.reason),
        ]
    beta, horizon, distance = criterion.beta, criterion.horizon * _UP, regularity.kernel_distance
    residual = _residual(model.nominal, criterion, values, certified)
    error = regularity.cost_error + residual
    measured_slope = model.metric.lipschitz(values) if distance else 0.0
    # Where the kernel is exact, no slope enters.
    found = value_slope(regularity, criterion) if distance else 0.0
    slope = math.inf if isinstance(found, Unavailable) else found
    least = min(slope, measured_slope)
    terms = {
        "cost_error": regularity.cost_error,
        "solver_residual": residual,
        "kernel_distance": distance,
        "cost_constant": regularity.cost_constant,
        "kernel_constant": regularity.kernel_constant,
        "value_error": horizon * (error + beta * least * distance),
        **({"value_slope": slope, "measured_slope": measured_slope} if distance else {}),
        **regularity.terms,
    }
    measured = horizon * (2 * error + beta * (measured_slope + least) * distance)
    bounds = [_bound("measured", measured, terms)]
    if isinstance(found, Unavailable):
        return [*bounds, unavailable("regular", found.reason)]
    regular = 2 * horizon * (error + beta * times(slope, distance))
    if criterion.type == "average" and distance:
        terms["minorization"] = overlap = minorization(model.nominal)
        if overlap > 0:
            terms["bias_error_span"] = regular / overlap
    if measured_slope > slope and criterion.type == "average":
        if not overlap > 0:
            reason = "the learned bias is steeper than H, and the minorization constant is 0"
            return [*bounds, unavailable("regular", reason)]
        regular /= overlap
    elif measured_slope > slope:
        regular *= horizon
    return [*bounds, _bound("regular", regular, terms)]


def minorization(model: FiniteModel) -> float:
    """ε = Σ_y of the least chance of y over all pairs, rounded down."""
    rows = model.transitions[np.flatnonzero(np.isfinite(model.costs))]
    everywhere = np.flatnonzero(np.bincount(rows.indices, minlength=model.states) == rows.shape[0])
    return float(rows[:, everywhere].toarray().min(axis=0).sum()) * (1 - 1e-9)


def _residual(model: FiniteModel, criterion: Criterion, values: Vector, certified: Mask) -> float:
    """Half the joint span of T̂v̂ − v̂ and T̂_π v̂ − v̂: their norm, at the best shift of v̂."""
    q = model.costs + criterion.beta * (model.transitions @ values).reshape(model.costs.shape)
    best, chosen = q.min(axis=1), np.where(certified, q, -np.inf).max(axis=1)
    size = float(np.abs(best).max() + np.abs(chosen).max() + np.abs(values).max())
    slack = rounding_slack(2 * float(np.diff(model.transitions.indptr).max()), size, values)
    return float((chosen - values).max() - (best - values).min()) / 2 + float(slack)


def _bound(method: Method, loss: float, terms: dict[str, float]) -> Bound:
    if not math.isfinite(loss):
        return unavailable(method, "its terms are not finite")
    shown = {name: value if math.isfinite(value) else None for name, value in terms.items()}
    return Bound(method=method, loss_bound=loss, terms=dict(shown))
