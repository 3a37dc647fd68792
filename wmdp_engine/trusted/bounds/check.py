"""The check: every number of a certificate, from an abstraction and a witness, in a few sweeps.

All bounds hold on the abstraction's one event, so taking the best of them costs no confidence.
"""

from dataclasses import dataclass, replace

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.bracket import checked_ending, value_bound
from wmdp_engine.trusted.bounds.formulas import formula_bounds, trivial_bound, unavailable
from wmdp_engine.trusted.bounds.paired import paired_bound
from wmdp_engine.trusted.bounds.supplied import least_loss
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.criteria import Endless, Total
from wmdp_engine.trusted.documents.certificate import Bound, Method
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.rounding import Side, shifted, up


@dataclass(frozen=True)
class Findings:
    """In the sign of costs. The vectors have an entry for each cell."""

    table: Indices
    """The certified policy."""
    lower: Vector
    """At most the optimum."""
    upper: Vector
    """At least the certified policy's cost."""
    loss: Vector
    least_loss: Vector
    bounds: list[Bound]
    """Over the start states."""
    learned: tuple[Vector, Vector] | None = None
    """Beside a supplied policy, the same two ends for the learned one."""


def check(model: Abstraction, witness: Witness) -> Findings:
    """Raises a WitnessError if the witness proves nothing."""
    _require_allowed(model, witness.policy)
    (certified, table), size = model.certified(witness.policy), model.grid.size
    ending = witness.steps and checked_ending(model, witness.steps)
    lower, upper, least, learned = (
        np.full(size, -np.inf),
        np.full(size, np.inf),
        np.zeros(size),
        None,
    )
    by_state: dict[Method, Vector | Unavailable] = {}
    if truth := in_reference(model, witness.policy):
        if witness.exact is None:
            raise WitnessError("the witness lacks the vectors of the reference model")
        exact = check(truth, witness.exact)
        lower, upper, least = exact.lower, exact.upper, exact.least_loss
        by_state["exact"] = exact.loss
    if isinstance(model.criterion, Total) and ending is None:
        by_state["bracket"] = Unavailable("some model within the radius can loop for ever")
    else:
        low = value_bound(model, witness.bracket.lower, Side.LOWER, model.allowed_somewhere, ending)
        high = value_bound(model, witness.bracket.upper, Side.UPPER, certified, ending)
        by_state["paired"] = paired_bound(model, witness.paired, table, None, high, low)
        by_state["bracket"] = up(high - low)
        lower, upper = np.maximum(lower, low), np.minimum(upper, high)
        if model.supplied:
            more, learned_upper = least_loss(
                model, witness.policy, witness.supplied, witness.rival, ending
            )
            least, learned = np.maximum(least, more), (lower, learned_upper)
    uniform = [*formula_bounds(model, witness.formulas, certified), trivial_bound(model)]
    loss, bounds = _best(model, by_state, uniform)
    if isinstance(model.criterion, Endless):
        cheapest, dearest = (end * model.criterion.horizon for end in model.cost_range)
        lower = np.maximum(lower, shifted(cheapest, 0.0, Side.LOWER))
        upper = np.minimum(upper, shifted(dearest, 0.0, Side.UPPER))
    # numpy's `maximum` and `minimum` keep a NaN, so any that arose ends up here.
    if not np.isfinite([lower, upper, loss, least]).all():
        raise WitnessError("the witness gives no finite bound")
    return Findings(table, lower, upper, loss, least, bounds, learned)


def in_reference(model: Abstraction, learned: Indices) -> Abstraction | None:
    """The true model, with the certified policy as a supplied one."""
    truth = model.reference()
    return truth and replace(truth, supplied=model.certified(learned), start=model.start)


def _best(
    model: Abstraction, by_state: dict[Method, Vector | Unavailable], uniform: list[Bound]
) -> tuple[Vector, list[Bound]]:
    """Each cell's least bound, and each method's largest over the start cells."""
    offered = [bound.loss_bound for bound in uniform if bound.loss_bound is not None]
    loss, bounds = np.full(model.grid.size, np.min(offered, initial=np.inf)), []
    for method, found in by_state.items():
        if isinstance(found, Unavailable):
            bounds.append(unavailable(method, found.reason))
            continue
        found = np.maximum(found, 0.0)
        loss = np.minimum(loss, found)
        bounds.append(Bound(method=method, loss_bound=float(found[model.start_cells].max())))
    return loss, bounds + uniform


def _require_allowed(model: Abstraction, policy: Indices) -> None:
    cells, actions = model.allowed_everywhere.shape
    if policy.dtype != np.int64 or policy.shape != (cells,):
        raise WitnessError("the policy needs a whole number for each cell")
    if policy.min() < 0 or policy.max() >= actions:
        raise WitnessError("the policy chooses an action that is not listed")
    if not model.allowed_everywhere[np.arange(cells), policy].all():
        raise WitnessError("the policy chooses an action that is not allowed")
