"""The `paired` bound with no limit on steps.

D(x, y) = J^π(x) − J*(y) is bounded where the bracket is, and D ≤ T D for the T of `race`. Suppose
that T R < R on every kept couple, and that the largest D − R there were m > 0. A couple that is not
kept, or has a stopped member, takes the bracket's upper(x) − lower(y), which D does not exceed. So
D − R ≤ m + (T R − R) < m on all of them, which is absurd. Hence D ≤ R, whether or not runs end.
"""

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.bracket import backed_up, require_vector
from wmdp_engine.trusted.bounds.paired import PairedWitness, not_ruled_out
from wmdp_engine.trusted.bounds.race import CoupleGraph, Kept, Race
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.models.abstraction import Bracketed
from wmdp_engine.trusted.rounding import Side


def race_of(model: Bracketed, policy: Indices, lower: Vector, upper: Vector) -> Race | Unavailable:
    """The policy against each action that the checked bracket leaves plausible."""
    coupling = model.coupling()
    if isinstance(coupling, Unavailable):
        return coupling
    if not (np.isfinite(lower).all() and np.isfinite(upper).all()):
        return Unavailable("it needs a finite bracket at every state")
    least = backed_up(model.backups, lower, Side.LOWER, model.allowed_somewhere)
    return Race(coupling, policy, not_ruled_out(model, least, upper))


def graph_of(
    model: Bracketed, race: Race, couples: Indices, lower: Vector, upper: Vector
) -> CoupleGraph:
    stopped = model.stops.possibly if model.stops else None
    return CoupleGraph(race, couples, (upper, lower), Kept(race, couples, stopped))


def paired_loss(
    model: Bracketed, witness: PairedWitness | None, policy: Indices, lower: Vector, upper: Vector
) -> Vector | Unavailable:
    race = race_of(model, policy, lower, upper)
    if isinstance(race, Unavailable):
        return race
    if witness is None:
        return Unavailable("the bracket is narrow enough, or the pairs of states exceed the budget")
    # No loss is negative, so this also holds for a state at which the run stops.
    return np.asarray(np.maximum(gaps_to_the_end(model, witness, race, lower, upper), 0.0))


def gaps_to_the_end(
    model: Bracketed, witness: PairedWitness, race: Race, lower: Vector, upper: Vector
) -> Vector:
    """How much more the policy can cost than its rival, from each state at which runs go on."""
    couples, values = witness
    require_vector(values, couples.size)
    if couples.dtype != np.int64 or not np.array_equal(
        couples, np.union1d(np.clip(couples, 0, race.cells**2 - 1), race.diagonal)
    ):
        raise WitnessError("the kept couples must rise, and hold each state beside itself")
    graph = graph_of(model, race, couples, lower, upper)
    backed = np.append(graph.q(values, Side.UPPER), -np.inf)[graph.choices].max(axis=1)
    if not (backed < values).all():
        raise WitnessError("a backup of the couples exceeds the witness's bound")
    return np.asarray(values[np.searchsorted(couples, race.diagonal)])
