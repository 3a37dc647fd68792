"""`paired` with one given policy as the only rival, so that no action is ruled out.

The arguments of `bounds.paired`, `bounds.horizon.paired` and `bounds.ending_paired` ask nothing
of the rival but that it keeps to its mask and costs at least `lower`.
"""

from collections.abc import Mapping

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.ending_paired import gaps_to_the_end
from wmdp_engine.trusted.bounds.horizon.backward import joined
from wmdp_engine.trusted.bounds.horizon.paired import CouplesWitness, Racing
from wmdp_engine.trusted.bounds.improvement.runs import Run
from wmdp_engine.trusted.bounds.paired import PairedWitness, paired_bound, unless_stopped
from wmdp_engine.trusted.bounds.race import Race
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.staged import Staged


def race_at(step: int, first: Run, rival: Run) -> Race | Unavailable:
    """There is a coupling on discrete states alone, where a policy has one action in a cell."""
    built = first.at(step)
    if not isinstance(built, Abstraction):
        return Unavailable("it needs discrete states and listed actions")
    if isinstance(coupling := built.coupling(), Unavailable):
        return coupling
    return Race(coupling, first.listed(step).table, rival.listed(step).mask)


def most_behind(first: Run, rival: Run, arrays: Mapping[str, Vector], name: str) -> Vector:
    """For each cell, how much more the first policy can cost than its rival."""
    model, couples = first.model, arrays[f"{name}_pairs"]

    def race(step: int) -> Race:
        if isinstance(found := race_at(step, first, rival), Unavailable):
            raise WitnessError(f"the policies cannot be paired: {found.reason}")
        return found

    if isinstance(model, Staged):
        racing, gaps = Racing(CouplesWitness(couples), model.first.grid.size), []
        for step in reversed(first.steps):
            later = first.later(step).hi, rival.later(step).lo
            gaps.append(racing.back_up(step, race(step), later, first.at(step).stops))
        return joined(gaps)
    witness, both = PairedWitness(couples, arrays[f"{name}_values"]), race(0)
    upper, lower = first.cost.hi, rival.cost.lo
    assert isinstance(model, Abstraction)
    if isinstance(model.criterion, Endless):
        found = paired_bound(model, witness, both.policy, both.rival, upper, lower)
        assert not isinstance(found, Unavailable)
        return found
    if not np.isfinite([*first.cost, *rival.cost]).all():
        raise WitnessError("pairing needs a finite bracket at every state")
    return unless_stopped(gaps_to_the_end(model, witness, both, lower, upper), model.stops)
