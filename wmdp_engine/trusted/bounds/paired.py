"""The `paired` bound: π against its best rival under the same noise.

Run π from x and the rival from y. The difference of their costs is itself the value of a process
on couples (x, y), whose operator is at most the T of `race`. So, as in the bracket, for any R with
d = max(T R − R) over the kept couples, J^π(x) − J^rival(x) ≤ R(x, x) + d/(1−β), and the gains
differ by at most d.

Where values rank states, a couple that is not kept, or has a stopped member, takes the bracket's
upper(x) − lower(y). Costs stop adding up there, so d then counts as at least 0.
"""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.bracket import backed_up, require_vector
from wmdp_engine.trusted.bounds.race import CoupleGraph, Kept, Race
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed, Stops
from wmdp_engine.trusted.rounding import Side

TOO_MANY_COUPLES = "the pairs of states that can be reached exceed the work budget"


class PairedWitness(NamedTuple):
    couples: Indices
    """Those that are kept, rising, as x · cells + y."""
    values: Vector


def plausible_actions(model: Abstraction, lower: Vector, upper: Vector) -> Mask:
    """Those that can be optimal: an optimal action has Qlo(lower) ≤ Q* = J* ≤ upper."""
    if not (isinstance(model.criterion, Endless) and model.criterion.ranks_states):
        return model.allowed_somewhere
    return not_ruled_out(
        model, backed_up(model.backups, lower, Side.LOWER, model.allowed_somewhere), upper
    )


def not_ruled_out(model: Bracketed, least_q: Vector, upper: Vector) -> Mask:
    """Where a run may stop, `upper` need not bound what going on costs, so none is."""
    ceiling = np.where(model.stops.possibly, np.inf, upper) if model.stops else upper
    return np.asarray(model.allowed_somewhere & ~(least_q > ceiling[:, None]))


def paired_bound(
    model: Abstraction,
    witness: PairedWitness | None,
    policy: Indices,
    rival: Mask | None,
    upper: Vector,
    lower: Vector,
) -> Vector | Unavailable:
    """For each state, how much more the policy can cost than its rival, by default the best.

    `upper` and `lower` are checked bounds on the two's costs.
    """
    coupling, criterion = model.coupling(), model.criterion
    if isinstance(coupling, Unavailable):
        return coupling
    if not isinstance(criterion, Endless):
        return Unavailable("it is for discounted and average cost")
    if witness is None:
        return Unavailable(TOO_MANY_COUPLES)
    race = Race(
        coupling, policy, plausible_actions(model, lower, upper) if rival is None else rival
    )
    couples, values = witness
    require_vector(values, couples.size)
    listed = couples.dtype == np.int64 and couples.ndim == 1 and couples.size
    if (
        not listed
        or couples.min() < 0
        or couples.max() >= race.cells**2
        or (np.diff(couples) <= 0).any()
    ):
        raise WitnessError("the kept couples must be whole numbers that rise")
    fallback = (upper, lower) if criterion.ranks_states else None
    ahead = Kept(race, couples, model.stops.possibly) if model.stops else None
    graph = CoupleGraph(race, couples, fallback, ahead)
    at = np.minimum(np.searchsorted(couples, race.diagonal), couples.size - 1)
    if (couples[at] != race.diagonal).any() or not (graph.closed or criterion.ranks_states):
        raise WitnessError("a couple of states that can be reached is missing from the witness")
    backed = np.append(graph.q(values, Side.UPPER), -np.inf)[graph.choices].max(axis=1)
    require_vector(backed, couples.size)
    excess = backed - values
    if model.stops or not graph.closed:
        excess = np.maximum(excess, 0.0)
    return unless_stopped(criterion.bound(values[at], excess, Side.UPPER), model.stops)


def unless_stopped(gaps: Vector, stops: Stops | None) -> Vector:
    """A state at which the run stops is worth the same under every policy."""
    return np.where(stops.possibly, np.maximum(gaps, 0.0), gaps) if stops else gaps
