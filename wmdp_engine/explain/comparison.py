"""A finite model against its `reference`.

If a closed loop contracts the Wasserstein distance by κ < 1, its invariant law is within
D/(1 − κ) of that of any chain whose rows are within D of its own.
"""

import numpy as np
from scipy import sparse

from wmdp_engine.choosing.resolution import RESOLUTION
from wmdp_engine.search.nominal import invariant_law
from wmdp_engine.trusted.bounds.claims import Claims
from wmdp_engine.trusted.documents.certificate import Comparison, Pair
from wmdp_engine.trusted.models.finite.build import FiniteAbstraction
from wmdp_engine.trusted.models.finite.metric import kernel_constant
from wmdp_engine.trusted.space.metric import StateMetric
from wmdp_engine.trusted.uncertainty.transport import row_distances

MOST_STATES = {True: 200_000, False: 2000}


def comparison_of(claims: Claims) -> Comparison | None:
    model, table = claims.model.one_step, claims.found.policy.table
    if not isinstance(model, FiniteAbstraction) or (reference := model.truth) is None:
        return None
    assert model.backups.errors is not None
    errors, rows = model.backups.errors, np.flatnonzero(model.chosen(table[: model.grid.size]))
    chains = [each.nominal.transitions[rows] for each in (model, reference)]
    distance, bound, reason = (
        _invariants(chains, float(errors.radius[rows].max()), model.backups.metric)
        if model is claims.model
        else (None, None, "over a horizon there is no invariant law")
    )
    cell, action = divmod(int(errors.radius.argmax()), model.actions.size)
    return Comparison(
        kernel_distance=float(errors.radius.max()),
        cost_error=float(errors.cost.max()),
        worst_pair=Pair(state=model.grid.labels(cell), action=model.actions.labels(action)),
        exact_loss=next(b.loss_bound or 0.0 for b in claims.found.bounds if b.method == "exact"),
        invariant_distance=distance,
        invariant_distance_bound=bound,
        reason=reason,
    )


def _invariants(
    chains: list[sparse.csr_array], radius: float, metric: StateMetric
) -> tuple[float | None, float | None, str | None]:
    if metric.states > MOST_STATES[metric.uniform or metric.line is not None]:
        return None, None, "there are too many states to compare the invariant laws"
    laws = [law for chain in chains if (law := invariant_law(chain)) is not None]
    if len(laws) < 2:
        return None, None, "under the policy, one of the models has several invariant laws"
    first, second = (sparse.csr_array(law[None]) for law in laws)
    distance = float(row_distances(first, second, metric)[0])
    contraction = min(
        kernel_constant(chain, np.zeros(1, int), metric, RESOLUTION) for chain in chains
    )
    if contraction >= 1:
        return distance, None, "the closed loop could not be shown to contract in this metric"
    return distance, radius / (1 - contraction) * (1 + 1e-9), None
