"""What a search hands on."""

from typing import NamedTuple

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.witness import Arrays

CUT_SHORT = (
    "the search reached its work budget; the bounds hold, but may be looser than they could be"
)


class Proposal(NamedTuple):
    witness: Arrays
    estimate: Vector
    """The certified policy's cost in the learned model."""
    learned_estimate: Vector
    """The same for the learned policy."""
    warnings: list[str]
