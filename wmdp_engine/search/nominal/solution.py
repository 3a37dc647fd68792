"""What the solvers return."""

from dataclasses import dataclass

from wmdp_engine.trusted.arrays import Indices, Vector


@dataclass(frozen=True)
class Solution:
    """`values` is within `error_bound` of both the optimal cost and the cost of `policy`.

    That holds in every state, rounding included, with each row of the model rescaled to sum
    to 1. For the average criterion `values` holds each state's gain and `relative` a bias.
    Otherwise `relative` is `values` up to a constant, found without subtracting large numbers.
    `converged` says whether `error_bound` met the tolerance.
    """

    values: Vector
    relative: Vector
    policy: Indices
    error_bound: float
    converged: bool
