"""The Bellman operator T, and what its residual proves.

For any h let d = Th − h, and let π be greedy for h. Both the optimal cost and π's lie between
h + min d/(1−β) and h + max d/(1−β). With β = 1, both gains lie between min d and max d.

A sweep skips each pair that cannot be the best. A pair's value falls by at most
β·max(h_old − h_new) between sweeps, so its last value gives a floor under its present one.
"""

import numpy as np

from wmdp_engine.search.nominal.prefetch import prefetch
from wmdp_engine.search.nominal.rows import Rows, frozen, in_slices
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import EPSILON

_BLOCK = 256
_ROWS_AHEAD = 8


class Bellman:
    """A vector h, its greedy policy and its residual, kept in step.

    With `pinned`, h is 0 on absorbing states of cost 0 and stays so. Otherwise its constant is
    free, and is chosen to keep h small.
    """

    def __init__(
        self, rows: Rows, costs: Vector, discount: float, start: Vector | None, pinned: bool = False
    ) -> None:
        self.rows = rows
        self.states, self.actions = costs.shape
        self.costs = frozen(costs, np.float64)
        self.discount = float(discount)
        self.pinned = pinned
        self.relative = np.zeros(self.states)
        self.pairs = np.arange(self.states) * self.actions + costs.argmin(axis=1)
        self.residual = self.costs[self.pairs]
        self.low, self.high = float(self.residual.min()), float(self.residual.max())
        self.switches = self.states
        self._size = 0.0
        self._floors = self.costs.copy()
        self._drift = 0.0
        if start is not None:
            self.move_to(np.array(start, dtype=np.float64))

    @property
    def policy(self) -> Indices:
        return np.asarray(self.pairs % self.actions)

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def rounding(self) -> float:
        """A bound on the residual's error, with rows that sum to 1 only to within rounding."""
        largest = max(-self.low, self.high)
        return EPSILON * ((2 * self.rows.longest + 8) * self._size + 6 * largest)

    @property
    def radius(self) -> float:
        """The exact residual is within this of `middle`, in every state."""
        return self.span / 2 + self.rounding

    def settled(self, goal: float) -> bool:
        """Whether `radius` is within the goal, or is mostly rounding and so can fall no more."""
        return self.radius <= goal or not self.span > self.rounding / 2

    def move_to(self, relative: Vector) -> None:
        """Take `relative` over as h, and sweep."""
        before = self.rounding
        fall, self._size = _recentre(relative, self.relative, self.pinned)
        self.relative = relative
        self._drift += self.discount * fall
        self._drift -= before + self.rounding + 4 * EPSILON * abs(self._drift)
        model = *self.rows.arrays, self.costs, self.discount
        known = relative, self._floors, self._drift, self.pairs, self.residual
        lows, highs, switches = zip(
            *in_slices(_sweep, (*model, *known), self.states, self.rows.weights.size // 2),
            strict=True,
        )
        self.low, self.high, self.switches = min(lows), max(highs), sum(switches)


@compiled
def _recentre(new: Vector, old: Vector, pinned: bool) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for value in new:
        low, high = min(low, value), max(high, value)
    centre = 0.0 if pinned else (low + high) / 2
    fall = np.inf
    for state in range(new.size):
        new[state] -= centre
        fall = min(fall, new[state] - old[state])
    return fall, max(high - centre, centre - low)


@compiled
def _sweep(
    starts: Indices,
    targets: Indices,
    weights: Vector,
    costs: Vector,
    discount: float,
    h: Vector,
    floors: Vector,
    drift: float,
    pairs: Indices,
    residual: Vector,
    first: int,
    last: int,
) -> tuple[float, float, int]:
    """A block of states at a time, in passes with no branch that is hard to predict."""
    actions, one = np.uint64(costs.size // h.size), np.uint64(1)
    rivals, values = np.empty(_BLOCK * int(actions), np.int64), np.empty(_BLOCK * int(actions))
    ends, held_values = np.empty(_BLOCK, np.uint64), np.empty(_BLOCK)
    low, high, switches = np.inf, -np.inf, 0
    for top in range(first, last, _BLOCK):
        held = pairs[top : min(top + _BLOCK, last)]
        _back_up(starts, targets, weights, costs, discount, h, held, held_values)
        count, pair = np.uint64(0), np.uint64(top) * actions
        for state in range(held.size):
            best = held_values[state]
            floors[np.uint64(held[state])] = np.inf
            for _ in range(actions):
                rivals[count] = pair
                count += np.uint64(floors[pair] + drift < best)
                pair += one
            ends[state] = count
        _back_up(starts, targets, weights, costs, discount, h, rivals[:count], values)
        rival = np.uint64(0)
        for state in range(held.size):
            best, chosen = held_values[state], held[state]
            floors[np.uint64(chosen)] = best - drift
            while rival < ends[state]:
                value, other = values[rival], rivals[rival]
                floors[np.uint64(other)] = value - drift
                chosen, best = other if value < best else chosen, min(best, value)
                rival += one
            switches += chosen != held[state]
            change = best - h[np.uint64(top + state)]
            held[state], residual[np.uint64(top + state)] = chosen, change
            low, high = min(low, change), max(high, change)
    return low, high, switches


@compiled
def _back_up(
    starts: Indices,
    targets: Indices,
    weights: Vector,
    costs: Vector,
    discount: float,
    h: Vector,
    pairs: Indices,
    values: Vector,
) -> None:
    if not targets.size:
        for index, pair in enumerate(pairs):
            values[index] = costs[pair] + discount * np.dot(
                weights[starts[pair] : starts[pair + 1]], h
            )
        return
    one = np.uint64(1)
    for index in range(pairs.size):
        coming = np.uint64(pairs[np.uint64(min(index + _ROWS_AHEAD, pairs.size - 1))])
        prefetch(costs, coming)
        prefetch(weights, starts[coming])
        prefetch(weights, starts[coming + one])
        prefetch(targets, starts[coming])
        prefetch(targets, starts[coming + one])
        pair = np.uint64(pairs[index])
        entry, end, total = np.uint64(starts[pair]), np.uint64(starts[pair + one]), 0.0
        while entry < end:
            total += weights[entry] * h[targets[entry]]
            entry += one
        values[index] = costs[pair] + discount * total
