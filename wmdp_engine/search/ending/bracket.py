"""What either search finds."""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.ending import Proof


class Bracket(NamedTuple):
    lower: Proof
    upper: Proof
    policy: Indices
    estimate: Vector
    """Of the cost that `upper` bounds."""
    gaining: Mask
    """The cells from which a loop that gains may be reached."""
    unending: Mask
    """Those from which the policy could not be shown to end."""
    cut_short: bool = False


def proof_of(
    values: Vector,
    fine: Vector | None = None,
    steps: Vector | None = None,
    standing: Vector | None = None,
) -> Proof:
    parts = values, fine, steps, standing
    return Proof(*(np.zeros(values.size) + (0.0 if part is None else part) for part in parts))
