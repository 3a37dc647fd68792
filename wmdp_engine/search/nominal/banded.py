"""Solve (leak·I + β(I − P))·x = b where P's entries lie near the diagonal.

Each pivot is found as the sum of what leaves its row (Grassmann, Taksar and Heyman), so the
factors involve no subtraction and stay accurate however small the leak is.
"""

import numpy as np

from wmdp_engine.search.nominal.rows import Rows
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.parallel import compiled


class Band:
    """The band of a chain: the given rows, one for each state."""

    def __init__(self, rows: Rows, pairs: Indices) -> None:
        self.rows, self.pairs = rows, pairs
        self.below, self.above = _reach(*rows.arrays, pairs)

    @property
    def work(self) -> int:
        """About how many multiplications `factor` takes."""
        return self.rows.states * (self.below + 1) * (self.above + 4)

    def factor(self, discount: float, leak: float) -> None:
        self._factors = np.zeros((self.rows.states, self.below + 1 + self.above))
        _factor(*self.rows.arrays, self.pairs, discount, leak, self.below, self._factors)

    def solve(self, right: Vector) -> Vector:
        solution = right.copy()
        _solve(self._factors, self.below, solution)
        return solution

    def solve_transposed(self, right: Vector) -> Vector:
        solution = right.copy()
        _solve_transposed(self._factors, self.below, solution)
        return solution


@compiled
def _reach(starts: Indices, targets: Indices, weights: Vector, pairs: Indices) -> tuple[int, int]:
    if not targets.size:
        return pairs.size - 1, pairs.size - 1
    below = above = 0
    for state in range(pairs.size):
        for entry in range(starts[pairs[state]], starts[pairs[state] + 1]):
            step = targets[entry] - state
            below, above = max(below, -step), max(above, step)
    return below, above


@compiled
def _factor(
    starts: Indices,
    targets: Indices,
    weights: Vector,
    pairs: Indices,
    discount: float,
    leak: float,
    below: int,
    band: Vector,
) -> None:
    """Leaves the multipliers, the pivot's inverse and the upper row, all without their signs."""
    states, above = pairs.size, band.shape[1] - below - 1
    leaks = np.empty(states)
    for state in range(states):
        row, first = band[state], starts[pairs[state]]
        for entry in range(first, starts[pairs[state] + 1]):
            target = targets[entry] if targets.size else entry - first
            row[below + target - state] += discount * weights[entry]
        lost = leak
        for earlier in range(max(0, state - below), state):
            place = below + earlier - state
            if row[place] != 0:
                share = row[place] = row[place] * band[earlier, below]
                lost += share * leaks[earlier]
                for step in range(1, min(above, states - 1 - earlier) + 1):
                    row[np.uint64(place + step)] += share * band[earlier, np.uint64(below + step)]
        leaks[state] = lost
        for step in range(1, above + 1):
            lost += row[below + step]
        row[below] = 1 / lost


@compiled
def _solve(band: Vector, below: int, x: Vector) -> None:
    states, above = x.size, band.shape[1] - below - 1
    for state in range(states):
        total = x[state]
        for step in range(min(below, state), 0, -1):
            total += band[state, below - step] * x[state - step]
        x[state] = total
    for state in range(states - 1, -1, -1):
        total = x[state]
        for step in range(min(above, states - 1 - state), 0, -1):
            total += band[state, below + step] * x[state + step]
        x[state] = total * band[state, below]


@compiled
def _solve_transposed(band: Vector, below: int, x: Vector) -> None:
    states, above = x.size, band.shape[1] - below - 1
    for state in range(states):
        x[state] *= band[state, below]
        for step in range(1, min(above, states - 1 - state) + 1):
            x[state + step] += band[state, below + step] * x[state]
    for state in range(states - 1, -1, -1):
        for step in range(1, min(below, state) + 1):
            x[state - step] += band[state, below - step] * x[state]
