"""Total cost until a terminal state, in a model where every policy gets to one.

Suppose T v ≤ v + b away from the terminal states, with b ≥ 0 and v = 0 on them. Summing along a
run, the cost is at most v + b·(the expected number of steps), and τ bounds that number.
"""

from dataclasses import dataclass

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.criteria.base import Ending, Stationary, worst
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.rounding import Side, shifted


@dataclass(frozen=True)
class Total(Stationary):
    unit = "total"
    beta = 1.0

    def bound(self, v: Vector, excess: Vector, side: Side, ending: Ending | None) -> Vector:
        if ending is None:
            raise WitnessError("a witness of total cost needs τ")
        if v[ending.terminal].any():
            raise WitnessError("a witness of total cost must be 0 on terminal states")
        # τ bounds the steps from above only, so a negative excess earns nothing.
        most = max(worst(np.where(ending.terminal, 0.0, excess)), 0.0)
        return shifted(v, most * ending.steps, side)
