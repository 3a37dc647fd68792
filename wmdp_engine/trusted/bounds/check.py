"""The check: every number of a certificate, from an abstraction and a witness, in a few sweeps."""

from dataclasses import dataclass, replace

import numpy as np

from wmdp_engine.trusted.arrays import EPSILON, Indices, Mask, Vector
from wmdp_engine.trusted.bounds.bracket import WitnessError, require_steps, value_bound
from wmdp_engine.trusted.bounds.formulas import formula_bounds, trivial_bound, unavailable
from wmdp_engine.trusted.bounds.paired import paired_bound, plausible_actions
from wmdp_engine.trusted.bounds.race import Race
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.documents.certificate import Bound, Method
from wmdp_engine.trusted.models.abstraction import Abstraction, Side, Unavailable

_UP = 1 + 4 * EPSILON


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
    _require_well_formed(model, witness)
    certified = model.chosen(witness.policy) if model.supplied is None else model.supplied
    table = witness.policy if model.supplied_table is None else model.supplied_table
    size = model.grid.size
    lower, upper = np.full(size, -np.inf), np.full(size, np.inf)
    least_loss, learned = np.zeros(size), None
    by_state: dict[Method, Vector | Unavailable] = {}
    if model.reference is not None:
        if witness.exact is None:
            raise WitnessError("the witness lacks the vectors of the reference model")
        exact = check(with_policy(model, certified, table), witness.exact)
        lower, upper, least_loss = exact.lower, exact.upper, exact.least_loss
        by_state["exact"] = exact.loss
    if model.criterion.type == "total" and witness.steps is None:
        by_state["bracket"] = Unavailable("some model within the radius can loop for ever")
    else:
        low = value_bound(model, witness.lower, Side.LOWER, model.allowed_somewhere, witness.steps)
        high = value_bound(model, witness.upper, Side.UPPER, certified, witness.steps)
        by_state["paired"] = _paired(model, witness, table, low, high)
        by_state["bracket"] = (high - low) * _UP
        lower, upper = np.maximum(lower, low), np.minimum(upper, high)
        if model.supplied is not None:
            learned_upper, at_least = _supplied_loss(model, witness, model.supplied)
            least_loss, learned = np.maximum(least_loss, at_least), (lower, learned_upper)
    others = [*formula_bounds(model, witness.values, certified), trivial_bound(model)]
    loss = np.full(
        size, min((b.loss_bound for b in others if b.loss_bound is not None), default=np.inf)
    )
    bounds = []
    for method, found in by_state.items():
        if isinstance(found, Unavailable):
            bounds.append(unavailable(method, found.reason))
            continue
        loss = np.minimum(loss, np.maximum(found, 0.0))
        bounds.append(
            Bound(method=method, loss_bound=max(float(found[model.start_cells].max()), 0))
        )
    if model.criterion.type != "total":
        least, most = (end * model.criterion.horizon for end in model.cost_range)
        lower = np.maximum(lower, least - 8 * EPSILON * abs(least))
        upper = np.minimum(upper, most + 8 * EPSILON * abs(most))
    if not np.isfinite([lower, upper, loss, least_loss]).all():
        raise WitnessError("the witness gives no finite bound")
    return Findings(table, lower, upper, loss, least_loss, bounds + others, learned)


def with_policy(model: Abstraction, certified: Mask, table: Indices) -> Abstraction:
    """The reference model, with the certified policy as a supplied one."""
    assert model.reference is not None
    return replace(model.reference, supplied=certified, supplied_table=table, start=model.start)


def _paired(
    model: Abstraction, witness: Witness, table: Indices, lower: Vector, upper: Vector
) -> Vector | Unavailable:
    coupling = model.coupling()
    if isinstance(coupling, Unavailable):
        return coupling
    if witness.pairs is None or witness.pair_values is None:
        return Unavailable("the pairs of states that can be reached exceed the work budget")
    race = Race(coupling, table, plausible_actions(model, lower, upper))
    return paired_bound(model, race, witness.pairs, witness.pair_values, upper, lower)


def _supplied_loss(model: Abstraction, witness: Witness, supplied: Mask) -> tuple[Vector, Vector]:
    """The learned policy's upper cost, and how much more the supplied one costs at least."""
    if witness.learned_upper is None or witness.supplied_lower is None:
        raise WitnessError("the witness lacks the vectors of the supplied policy")
    learned = model.chosen(witness.policy)
    upper = value_bound(model, witness.learned_upper, Side.UPPER, learned, witness.steps)
    lower = value_bound(model, witness.supplied_lower, Side.LOWER, supplied, witness.steps)
    least, coupling = (lower - upper) / _UP, model.coupling()
    pairs, values = witness.rival_pairs, witness.rival_values
    if pairs is not None and values is not None and not isinstance(coupling, Unavailable):
        race = Race(coupling, witness.policy, supplied)
        least = np.maximum(least, -paired_bound(model, race, pairs, values, upper, lower))
    return upper, least


def _require_well_formed(model: Abstraction, witness: Witness) -> None:
    cells, actions = model.allowed_everywhere.shape
    for name, array in replace(witness, exact=None).arrays().items():
        whole = name == "policy" or name.endswith("pairs")
        if array.dtype != (np.int64 if whole else np.float64):
            raise WitnessError(f"`{name}` has the wrong type of number")
        if array.shape != (cells,) and not name.startswith(("pair", "rival")):
            raise WitnessError(f"`{name}` does not have one entry for each cell")
        if not (np.abs(array) < 1e250).all():
            raise WitnessError(f"`{name}` is not finite")
    policy = witness.policy
    if policy.min() < 0 or policy.max() >= actions:
        raise WitnessError("the policy chooses an action that is not listed")
    if not model.allowed_everywhere[np.arange(cells), policy].all():
        raise WitnessError("the policy chooses an action that is not allowed")
    if witness.steps is not None:
        if model.criterion.type != "total":
            raise WitnessError("τ belongs to the total criterion alone")
        require_steps(model, witness.steps)
