"""Sweeps under one policy, which carry a change in the values through its chain.

They only propose the next h, and each run shrinks the change by far less than a float32 can
resolve. So the chain is copied in single precision, which keeps more of it in the cache.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from wmdp_engine.search.nominal.prefetch import prefetch
from wmdp_engine.search.nominal.rows import Result, Rows, in_slices
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.parallel import compiled

# A chain that shrinks a change by less than this in a sweep is better served by a linear solve.
_SLOW_RATE = 0.96
_MOST_SWEEPS = 30
_STATES_AHEAD = 8


class Chain:
    """β times the rows that a policy chooses."""

    def __init__(self, rows: Rows, discount: float) -> None:
        self._rows, self._discount = rows, discount
        self._pairs = np.full(rows.states, -1)
        self._starts = _slots(rows.starts, rows.states)
        self._ends = np.empty(rows.states, np.uint32)
        self._weights = np.empty(self._starts[-1], np.float32)
        self._targets = np.empty(0 if rows.dense else self._starts[-1], np.uint32)

    def follow(self, pairs: Indices) -> None:
        self._run(_copy, *self._rows.arrays, self._discount, pairs, self._pairs)

    def accumulate(self, change: Vector, shrink: float, patient: bool) -> tuple[Vector, bool]:
        """The sum of (βP)ᵏ·change until a term's span has shrunk so, and whether that was slow."""
        scale = max(change.max(), -change.min())
        term = (change / scale).astype(np.float32)
        following, total = np.empty_like(term), np.zeros(term.size)
        spans, slow = [float(np.ptp(term))], False
        while len(spans) <= _MOST_SWEEPS and (patient or not slow):
            lows, highs = zip(*self._run(_step, term, following, total), strict=True)
            spans.append(max(highs) - min(lows))
            if spans[-1] <= max(shrink * spans[0], 1e-6):
                break
            slow = len(spans) > 8 and spans[-1] > _SLOW_RATE**8 * spans[-9]
            term, following = following, term
        return change + scale * total, slow

    def _run(self, loop: Callable[..., Result], *arguments: Any) -> list[Result]:
        own = self._starts, self._ends, self._targets, self._weights
        return in_slices(loop, (*own, *arguments), self._rows.states, self._weights.size)


@compiled
def _slots(starts: Indices, states: int) -> Indices:
    """Each state has room for its longest row, so that a switch moves no other."""
    actions, slots = (starts.size - 1) // states, np.zeros(states + 1, np.uint32)
    for state in range(states):
        longest = np.uint32(0)
        for pair in range(state * actions, (state + 1) * actions):
            longest = max(longest, starts[pair + 1] - starts[pair])
        slots[state + 1] = slots[state] + longest
    return slots


@compiled
def _copy(
    own_starts: Indices,
    own_ends: Indices,
    own_targets: Indices,
    own_weights: Vector,
    starts: Indices,
    targets: Indices,
    weights: Vector,
    discount: float,
    pairs: Indices,
    held: Indices,
    first: int,
    last: int,
) -> None:
    for state in range(first, last):
        coming = min(state + _STATES_AHEAD, last - 1)
        if held[coming] != pairs[coming]:
            for edge in (starts[pairs[coming]], starts[pairs[coming] + 1]):
                prefetch(weights, edge)
                prefetch(targets, edge)
        if held[state] != pairs[state]:
            source, place = np.uint64(starts[pairs[state]]), np.uint64(own_starts[state])
            length = np.uint64(starts[pairs[state] + 1]) - source
            held[state], own_ends[state] = pairs[state], place + length
            for entry in range(length):
                # Subnormal numbers are slow, and so small a weight changes nothing here.
                weight = discount * weights[source + entry]
                own_weights[place + entry] = weight if weight > 1e-15 else 0.0
                if targets.size:
                    own_targets[place + entry] = targets[source + entry]


@compiled
def _step(
    starts: Indices,
    ends: Indices,
    targets: Indices,
    weights: Vector,
    term: Vector,
    following: Vector,
    total: Vector,
    first: int,
    last: int,
) -> tuple[float, float]:
    low, high, one = np.inf, -np.inf, np.uint64(1)
    if targets.size:
        for state in range(np.uint64(first), np.uint64(last)):
            entry, end, value = np.uint64(starts[state]), np.uint64(ends[state]), np.float32(0)
            while entry < end:
                value += weights[entry] * term[targets[entry]]
                entry += one
            following[state] = value
    else:
        for row in range(first, last):
            following[row] = np.dot(weights[starts[row] : ends[row]], term)
    for state in range(np.uint64(first), np.uint64(last)):
        total[state] += following[state]
        low, high = min(low, following[state]), max(high, following[state])
    return low, high
