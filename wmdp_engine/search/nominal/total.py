"""Total cost, in a model where every policy ends in a terminal state.

Let τ bound the expected number of steps under every policy. If h is 0 on terminal states, both
the optimal cost and the greedy policy's are within τ·max |Th − h| of h.
"""

import math

import numpy as np

from wmdp_engine.search.nominal.bellman import Bellman
from wmdp_engine.search.nominal.iteration import settle
from wmdp_engine.search.nominal.rows import Rows
from wmdp_engine.search.nominal.solution import Solution
from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.rounding import EPSILON


def solve_total(
    rows: Rows, costs: Vector, terminal: Mask, tolerance: float, start: Vector | None
) -> Solution:
    steps = longest_run(rows, costs, terminal)
    start = None if start is None else np.where(terminal, 0.0, start)
    bellman = Bellman(rows, costs, 1.0, start, pinned=True)
    settle(bellman, tolerance / steps / 2.001)
    largest = max(-bellman.low, bellman.high) + bellman.rounding
    error = largest * steps * (1 + 4 * EPSILON) if largest else 0.0
    return Solution(bellman.relative, bellman.relative, bellman.policy, error, error <= tolerance)


def longest_run(rows: Rows, costs: Vector, terminal: Mask) -> float:
    """An upper bound τ on the expected number of steps; infinite if floats cannot show one."""
    step_costs = np.where(np.isfinite(costs), np.where(terminal, 0.0, -1.0)[:, None], np.inf)
    bellman = Bellman(rows, step_costs, 1.0, None, pinned=True)
    settle(bellman, 0.1)
    # Under every action −h falls by at least this much a step, in expectation.
    progress = 1 + bellman.low - bellman.rounding - 2 * EPSILON
    if not progress > 0:
        return math.inf
    return max(1.0, float(np.ptp(bellman.relative)) / progress * (1 + 4 * EPSILON))
