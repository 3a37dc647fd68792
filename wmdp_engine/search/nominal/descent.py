"""Gauss–Seidel sweeps for models that head for absorbing states, such as the goals of a maze.

With the states in order of their distance from those goals, one sweep carries values all the way
out, and each further one makes up for one more step in the wrong direction.
"""

import math

import numpy as np

from wmdp_engine.search.nominal.bellman import Bellman
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import EPSILON

_POLICY_SWEEPS = 6
_MOST_ROUNDS = 400
_PATIENCE = 10


def descend(bellman: Bellman, goal: float) -> None:
    """Move h towards the solution, for as long as these sweeps do so quickly."""
    rows, discount = bellman.rows.compressed(), bellman.discount
    resting = _resting_costs(*rows.arrays, bellman.costs, bellman.states)
    gain = 0.0 if bellman.pinned else float(resting.min())
    if math.isinf(gain):
        return
    order, reached = _outward(*rows.arrays, bellman.costs, resting == gain)
    if 2 * reached < bellman.states:
        return
    model = _reordered(*rows.arrays, bellman.costs, discount, gain, order)
    h, pairs = np.zeros(bellman.states), np.empty(bellman.states, np.uint32)
    _first_guess(*model, h)
    totals: list[float] = []
    while len(totals) < _MOST_ROUNDS:
        enough = max(goal, 4 * EPSILON * float(np.abs(h).max()))
        unsettled, total = _improve(*model, h, pairs, enough)
        totals.append(total)
        if unsettled == h.size or not math.isfinite(total):
            break
        if len(totals) > _PATIENCE and total > 0.8 * totals[-1 - _PATIENCE]:
            break
        _evaluate(*model, h, pairs, unsettled)
    if np.isfinite(h).all():
        relative = np.empty_like(h)
        relative[order] = h
        bellman.move_to(relative)


@compiled
def _resting_costs(
    starts: Indices, targets: Indices, weights: Vector, costs: Vector, states: int
) -> Vector:
    """Each state's least cost of staying where it is for certain."""
    resting, actions = np.full(states, np.inf), costs.size // states
    for state in range(states):
        for pair in range(state * actions, (state + 1) * actions):
            entry = np.int64(starts[pair])
            while entry < starts[pair + 1] and (targets[entry] == state or weights[entry] == 0):
                entry += 1
            if entry == starts[pair + 1]:
                resting[state] = min(resting[state], costs[pair])
    return resting


@compiled
def _outward(
    starts: Indices, targets: Indices, weights: Vector, costs: Vector, goals: Mask
) -> tuple[Indices, int]:
    """The states by their fewest steps to a goal, and how many of them can reach one."""
    states, actions = goals.size, costs.size // goals.size
    ends = np.zeros(states + 2, np.uint32)
    for entry in range(starts[-1]):
        ends[targets[entry] + 2] += 1
    for state in range(states):
        ends[state + 2] += ends[state + 1]
    sources = np.empty(starts[-1], np.uint32)
    for state in range(states):
        for pair in range(state * actions, (state + 1) * actions):
            for entry in range(starts[pair], starts[pair + 1]):
                target = targets[entry]
                possible = costs[pair] < np.inf and weights[entry] > 0
                sources[ends[target + 1]] = state if possible else target
                ends[target + 1] += 1
    order, seen, count = np.empty(states, np.uint32), goals.copy(), 0
    for state in range(states):
        if goals[state]:
            order[count] = state
            count += 1
    reached = 0
    while reached < count:
        for entry in range(ends[order[reached]], ends[order[reached] + 1]):
            if not seen[sources[entry]]:
                seen[sources[entry]], order[count] = True, sources[entry]
                count += 1
        reached += 1
    for state in range(states):
        if not seen[state]:
            order[count] = state
            count += 1
    return order, reached


@compiled
def _reordered(
    starts: Indices,
    targets: Indices,
    weights: Vector,
    costs: Vector,
    discount: float,
    gain: float,
    order: Indices,
) -> tuple[Indices, Indices, Vector, Vector]:
    """The model in that order, less the gain, with each pair repeated until it leaves its state."""
    actions, places = costs.size // order.size, np.empty_like(order)
    for place in range(order.size):
        places[order[place]] = place
    new_starts, new_targets = np.zeros(starts.size, np.uint32), np.empty(starts[-1], np.uint32)
    new_weights, new_costs = np.empty(starts[-1]), np.empty(costs.size)
    end, row = np.uint64(0), 0
    for state in order:
        for pair in range(state * actions, (state + 1) * actions):
            first, leaving = end, 1 - discount
            if costs[pair] < np.inf:
                for entry in range(starts[pair], starts[pair + 1]):
                    if targets[entry] != state and weights[entry] > 0:
                        new_targets[end], new_weights[end] = places[targets[entry]], weights[entry]
                        leaving += discount * weights[entry]
                        end += np.uint64(1)
            if leaving > 0:
                repeats = 1 / leaving
                new_costs[row] = (costs[pair] - gain) * repeats
                for entry in range(first, end):
                    new_weights[entry] *= discount * repeats
            else:
                new_costs[row] = 0.0 if costs[pair] == gain else np.inf
            row += 1
            new_starts[row] = end
    return new_starts, new_targets, new_weights, new_costs


@compiled
def _first_guess(
    starts: Indices, targets: Indices, weights: Vector, costs: Vector, h: Vector
) -> None:
    """One sweep in which a step to a later state counts as staying put."""
    actions = costs.size // h.size
    for state in range(h.size):
        best = np.inf
        for pair in range(state * actions, (state + 1) * actions):
            value, leaving = costs[pair], 1.0
            for entry in range(starts[pair], starts[pair + 1]):
                if targets[entry] < state:
                    value += weights[entry] * h[targets[entry]]
                else:
                    leaving -= weights[entry]
            if leaving > 1e-9:
                best = min(best, value / leaving)
        h[state] = best if best < np.inf else 0.0


@compiled
def _improve(
    starts: Indices,
    targets: Indices,
    weights: Vector,
    costs: Vector,
    h: Vector,
    pairs: Indices,
    enough: float,
) -> tuple[int, float]:
    """One sweep over every action: the first state to move more than `enough`, and the total."""
    actions, unsettled, total, one = np.uint64(costs.size // h.size), h.size, 0.0, np.uint64(1)
    for state in range(np.uint64(h.size)):
        best, chosen = np.inf, state * actions
        for pair in range(state * actions, (state + one) * actions):
            value, entry, end = costs[pair], np.uint64(starts[pair]), np.uint64(starts[pair + one])
            while entry < end:
                value += weights[entry] * h[targets[entry]]
                entry += one
            chosen = np.uint64(pair) if value < best else chosen
            best = min(best, value)
        change = abs(best - h[state])
        total += change
        if change > enough:
            unsettled = min(unsettled, int(np.int64(state)))
        h[state], pairs[state] = best, chosen
    return unsettled, total


@compiled
def _evaluate(
    starts: Indices,
    targets: Indices,
    weights: Vector,
    costs: Vector,
    h: Vector,
    pairs: Indices,
    first: int,
) -> None:
    one = np.uint64(1)
    for _ in range(_POLICY_SWEEPS):
        for state in range(np.uint64(first), np.uint64(h.size)):
            pair = np.uint64(pairs[state])
            value, entry, end = costs[pair], np.uint64(starts[pair]), np.uint64(starts[pair + one])
            while entry < end:
                value += weights[entry] * h[targets[entry]]
                entry += one
            h[state] = value
