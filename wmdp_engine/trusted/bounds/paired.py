"""The `paired` bound: π against its best rival under the same noise.

For any R let d = max(T R − R) over the kept pairs. Then J^π(x) − J^rival(x) ≤ R(x, x) + d/(1−β),
and the gains differ by at most d. For discounted cost alone, a pair that is not kept takes the
bracket's upper(x) − lower(y), which makes d count as at least 0, and the rival drops the actions
that the bracket shows are not optimal.
"""

import numpy as np

from wmdp_engine.trusted.arrays import EPSILON, Indices, Mask, Vector
from wmdp_engine.trusted.bounds.bracket import WitnessError, backed_up
from wmdp_engine.trusted.bounds.race import PairGraph, Race
from wmdp_engine.trusted.models.abstraction import Abstraction, Side


def plausible_actions(model: Abstraction, lower: Vector, upper: Vector) -> Mask:
    """Those that can be optimal, given checked bounds on the optimum."""
    if model.criterion.type != "discounted":
        return model.allowed_somewhere
    q = backed_up(model.backups, lower, Side.LOWER, model.allowed_somewhere)
    return np.asarray(q <= upper[:, None])


def paired_bound(
    model: Abstraction, race: Race, pairs: Indices, values: Vector, upper: Vector, lower: Vector
) -> Vector:
    """For each state, how much more π can cost than its rival."""
    discounted = model.criterion.type == "discounted"
    valid = (
        pairs.dtype.kind == "i" and pairs.ndim == 1 and pairs.size and values.shape == pairs.shape
    )
    if not valid or pairs[0] < 0 or pairs[-1] >= race.cells**2 or (np.diff(pairs) <= 0).any():
        raise WitnessError("the kept pairs must rise, and have one value each")
    graph = PairGraph(race, pairs.astype(np.int64), (upper, lower) if discounted else None)
    at = np.minimum(np.searchsorted(pairs, race.diagonal), pairs.size - 1)
    if (pairs[at] != race.diagonal).any() or not (graph.closed or discounted):
        raise WitnessError("a pair of states that can be reached is missing from the witness")
    backed = np.append(graph.q(values, Side.UPPER), -np.inf)[graph.choices].max(axis=1)
    excess = float((backed - values).max())
    if not np.isfinite(backed).all() or not np.isfinite(excess):
        raise WitnessError("the witness overflows")
    shift = (excess if graph.closed else max(excess, 0.0)) * model.criterion.horizon
    base = values[at] if discounted else np.zeros(race.cells)
    return np.asarray(base + shift + 8 * EPSILON * (np.abs(base) + abs(shift)))
