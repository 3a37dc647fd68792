"""The Wasserstein formulas, `regular` and `measured`.

They follow Zhou, Song and Yüksel (arXiv:2410.14116), with explicit constants. e bounds the cost
error plus the solver's residual, D the distance between the kernels, L the slope of the true
optimal value (or bias) and L̂ that of v̂. With h = 1/(1−β), or β = h = 1 for average cost:

    error of the optimal value    h·(e + β·min(L, L̂)·D)
    measured                      h·(2e + β·(L̂ + min(L, L̂))·D)
    regular                       2h·(e + β·L·D), times h or 1/ε unless L̂ ≤ L
"""

import math
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.bounds.bracket import require_vector
from wmdp_engine.trusted.criteria import Criterion, Endless
from wmdp_engine.trusted.documents.certificate import Bound, Method
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.models.abstraction import Regularity
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.rounding import backup_error, largest, times, up, well_down


class FormulaWitness(NamedTuple):
    values: Vector
    """v̂, up to a constant."""


def unavailable(method: Method, reason: str) -> Bound:
    return Bound(method=method, loss_bound=None, reason=reason)


def value_slope(
    cost_constant: float, kernel_constant: float, irregular: str | None, criterion: Endless
) -> float | Unavailable:
    """L, the fixed point of L ↦ K_c + β·K_T·L, which is what a backup does to a slope."""
    contraction = up(times(criterion.beta, kernel_constant))
    if irregular:
        return Unavailable(irregular)
    if not math.isfinite(cost_constant + contraction):
        return Unavailable(
            "no finite Lipschitz constant of the cost and the kernel could be proved"
        )
    if contraction >= 1:
        what = "discount × kernel constant" if criterion.beta < 1 else "the kernel constant"
        return Unavailable(f"{what} is {contraction:.3g}, not below 1")
    return up(cost_constant / (1 - contraction))


def formula_bounds(
    criterion: Criterion,
    regularity: Regularity | Unavailable,
    witness: FormulaWitness | None,
    certified: Mask,
) -> list[Bound]:
    if witness:
        require_vector(witness.values, len(certified))
    if not isinstance(criterion, Endless):
        return neither("the formulas are for discounted and average cost")
    if isinstance(regularity, Unavailable):
        return neither(regularity.reason)
    if witness is None:
        raise WitnessError("the witness lacks the learned values")
    # A constant in v̂ has no slope, but would magnify what each rounded row lacks of 1.
    values = witness.values - (witness.values.max() + witness.values.min()) / 2
    beta, horizon, distance = criterion.beta, up(criterion.horizon), regularity.kernel_distance
    residual = _residual(regularity.nominal, beta, values, certified)
    error = regularity.cost_error + residual
    # Where the kernel is exact, no slope enters.
    measured_slope = largest([regularity.metric.lipschitz(values)]) if distance else 0.0
    constants = regularity.cost_constant, regularity.kernel_constant, regularity.irregular
    found = value_slope(*constants, criterion) if distance else 0.0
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
    bounds = [formula_bound("measured", measured, terms)]
    if isinstance(found, Unavailable):
        return [*bounds, unavailable("regular", found.reason)]
    regular = 2 * horizon * (error + beta * times(slope, distance))
    # How often the learned model lets an error add up before it is forgotten.
    memory = horizon
    if beta == 1 and distance:
        terms["minorization"] = overlap = minorization(regularity.nominal)
        memory = 1 / overlap if overlap > 0 else math.inf
        terms |= {"bias_error_span": regular * memory} if overlap > 0 else {}
    if measured_slope > slope and math.isinf(memory):
        reason = "the learned bias is steeper than H, and the minorization constant is 0"
        return [*bounds, unavailable("regular", reason)]
    return [
        *bounds,
        formula_bound("regular", regular * (memory if measured_slope > slope else 1), terms),
    ]


def minorization(model: FiniteModel) -> float:
    """ε = Σ_y of the least chance of y over all pairs, rounded down."""
    rows = model.transitions[np.flatnonzero(np.isfinite(model.costs))]
    everywhere = np.flatnonzero(np.bincount(rows.indices, minlength=model.states) == rows.shape[0])
    return well_down(float(rows[:, everywhere].toarray().min(axis=0).sum()))


def _residual(model: FiniteModel, beta: float, values: Vector, certified: Mask) -> float:
    """Half the joint span of T̂v̂ − v̂ and T̂_π v̂ − v̂: their norm, at the best shift of v̂."""
    best, chosen, slack = nominal_backup(model, beta, values, certified)
    return float((chosen - values).max() - (best - values).min()) / 2 + slack


def nominal_backup(
    model: FiniteModel, beta: float, values: Vector, certified: Mask
) -> tuple[Vector, Vector, float]:
    """T̂v̂ and T̂_π v̂, and how far from the real ones they may be.

    T̂ is that of the rows rescaled to sum to 1. Rescaling a row that misses 1 by some defect moves
    its expectation by at most that defect times ‖v̂‖.
    """
    q = model.costs + beta * (model.transitions @ values).reshape(model.costs.shape)
    best, chosen = q.min(axis=1), np.where(certified, q, -np.inf).max(axis=1)
    sums = model.transitions.sum(axis=1)[np.isfinite(model.costs).ravel()]
    norm = float(np.abs(values).max())
    size = float(np.abs(best).max() + np.abs(chosen).max()) + norm
    slack = backup_error(2 * float(np.diff(model.transitions.indptr).max()), size, values)
    return best, chosen, float(slack + np.abs(sums - 1).max() * norm)


def neither(reason: str) -> list[Bound]:
    return [unavailable("measured", reason), unavailable("regular", reason)]


def formula_bound(method: Method, loss: float, terms: dict[str, float]) -> Bound:
    if not math.isfinite(loss):
        return unavailable(method, "its terms are not finite")
    shown = {name: value if math.isfinite(value) else None for name, value in terms.items()}
    return Bound(method=method, loss_bound=loss, terms=dict(shown))
