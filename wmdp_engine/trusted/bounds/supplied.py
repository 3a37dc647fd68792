"""A lower bound on what a supplied policy loses: the optimum costs no more than the learned one."""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.bracket import value_bound
from wmdp_engine.trusted.bounds.paired import PairedWitness, paired_bound
from wmdp_engine.trusted.criteria import Ending
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.rounding import Side, down


class SuppliedWitness(NamedTuple):
    lower: Vector
    """For the supplied policy."""
    learned_upper: Vector


def least_loss(
    model: Abstraction,
    learned: Indices,
    witness: SuppliedWitness | None,
    rival: PairedWitness | None,
    ending: Ending | None,
) -> tuple[Vector, Vector]:
    """How much more the supplied policy costs at least, and the learned one's upper cost."""
    if witness is None or model.supplied is None:
        raise WitnessError("the witness lacks the vectors of the supplied policy")
    supplied = model.supplied.mask
    upper = value_bound(model, witness.learned_upper, Side.UPPER, model.chosen(learned), ending)
    lower = value_bound(model, witness.lower, Side.LOWER, supplied, ending)
    least = down(np.maximum(lower - upper, 0.0))
    behind = paired_bound(model, rival, learned, supplied, upper, lower)
    return least if isinstance(behind, Unavailable) else np.maximum(least, -behind), upper
