"""What the graph of an exact finite model decides, whatever its probabilities."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.parallel import compiled


class Attractor(NamedTuple):
    ranks: Indices
    """0 in the goal, rising in the order in which states were drawn in, and −1 for the rest."""
    rows: Indices
    """For each state that was drawn in, a row that can lead to a lower rank."""

    @property
    def states(self) -> Mask:
        return np.asarray(self.ranks >= 0)


class Graph:
    """Row `state · actions + action` leads to its `targets`. Masks of rows are states × actions."""

    def __init__(self, transitions: sparse.csr_array) -> None:
        self.transitions, self.states = transitions, transitions.shape[1]
        self.actions = transitions.shape[0] // self.states
        self.starts = transitions.indptr.astype(np.uint32)
        self.targets = transitions.indices.astype(np.uint32)

    @cached_property
    def _arrivals(self) -> tuple[Indices, Indices, Indices]:
        return _reversed(self.starts, self.targets, self.states)

    def attractor(self, among: Mask, goal: Mask, every: bool = False) -> Attractor:
        """The states from which some policy, or else `every` one, may get to the goal."""
        needed = among.sum(axis=1) if every else np.ones(self.states, np.int64)
        return Attractor(*_attracted(*self._arrivals, among.flatten(), goal.copy(), needed))

    def surely(self, among: Mask, goal: Mask) -> tuple[Attractor, Mask, Vector]:
        """Where some policy is sure to get to the goal, and the rows that keep it so.

        The other states get the positive ranks that prove them hopeless.
        """
        safe, fallen = among & ~goal[:, None], np.zeros(self.states, np.int64)
        moving = np.bincount(self._arrivals[1], minlength=among.size).reshape(among.shape) > 0
        ways = (safe & moving).sum(axis=1)
        while True:
            drawn = self.attractor(safe, goal)
            lost = np.flatnonzero(~drawn.states & (fallen == 0))
            if not lost.size:
                return drawn, safe, np.where(fallen > 0, fallen.max() + 1.0 - fallen, 0.0)
            _fall(*self._arrivals, safe.reshape(-1), ways, fallen, lost)
            safe[fallen > 0] = False

    def strong(self, among: Mask, levels: Vector | None = None, within: float = 0.0) -> Indices:
        """Strong components, numbered so that rows lead to no higher one.

        With `levels`, only the moves between states that differ by at most `within` count.
        """
        levels = np.zeros(self.states) if levels is None else levels
        return _strong(*_moves(self.starts, self.targets, among.reshape(-1), levels, within))

    def end_components(self, among: Mask) -> tuple[Indices, Mask]:
        """A label that each maximal end component shares, and the rows that stay in theirs."""
        staying = among.copy()
        moving = np.bincount(self._arrivals[1], minlength=among.size).reshape(among.shape) > 0
        ways, fallen = (staying & moving).sum(axis=1), np.zeros(self.states, np.int64)
        while True:
            stuck = np.flatnonzero((ways == 0) & (fallen == 0))
            _fall(*self._arrivals, staying.reshape(-1), ways, fallen, stuck)
            labels = self.strong(staying)
            if not _drop_leaving(self.starts, self.targets, labels, staying.reshape(-1), ways):
                return labels, staying


@compiled
def _reversed(starts: Indices, targets: Indices, states: int) -> tuple[Indices, Indices, Indices]:
    """For each state, the rows of other states that lead to it, and those states."""
    actions, edges = (starts.size - 1) // states, np.zeros(states + 2, np.uint32)
    for state in range(states):
        for entry in range(starts[state * actions], starts[(state + 1) * actions]):
            edges[targets[entry] + 2] += targets[entry] != state
    for state in range(states):
        edges[state + 2] += edges[state + 1]
    rows, sources = np.empty(edges[-1], np.uint32), np.empty(edges[-1], np.uint32)
    for state in range(states):
        for row in range(state * actions, (state + 1) * actions):
            for entry in range(starts[row], starts[row + 1]):
                if targets[entry] != state:
                    place = edges[targets[entry] + 1]
                    rows[place], sources[place], edges[targets[entry] + 1] = row, state, place + 1
    return edges[:-1], rows, sources


@compiled
def _attracted(
    edges: Indices, rows: Indices, sources: Indices, open_: Mask, inside: Mask, needed: Indices
) -> tuple[Indices, Indices]:
    ranks, chosen = np.where(inside, 0, -1), np.full(inside.size, -1)
    queue, count = np.empty(inside.size, np.uint32), np.count_nonzero(inside)
    queue[:count] = np.flatnonzero(inside)
    for turn in range(inside.size):
        if turn == count:
            break
        for edge in range(edges[queue[turn]], edges[queue[turn] + 1]):
            state, row = sources[edge], rows[edge]
            if not inside[state] and open_[row]:
                open_[row] = False
                needed[state] -= 1
                if not needed[state]:
                    inside[state], ranks[state], chosen[state] = True, count, row
                    queue[count] = state
                    count += 1
    return ranks, chosen


@compiled
def _fall(
    edges: Indices,
    rows: Indices,
    sources: Indices,
    kept: Mask,
    ways: Indices,
    fallen: Indices,
    lost: Indices,
) -> None:
    """Drop the rows that lead to the lost states, then those that are left with no way on."""
    queue, count, turn = np.empty(fallen.size, np.int64), lost.size, 0
    queue[:count], clock = lost, fallen.max() + 1
    fallen[lost] = clock
    while turn < count:
        for edge in range(edges[queue[turn]], edges[queue[turn] + 1]):
            state, row = sources[edge], rows[edge]
            if kept[row]:
                kept[row] = False
                ways[state] -= 1
                if not ways[state] and not fallen[state]:
                    clock += 1
                    fallen[state], queue[count] = clock, state
                    count += 1
        turn += 1


@compiled
def _drop_leaving(
    starts: Indices, targets: Indices, labels: Indices, kept: Mask, ways: Indices
) -> bool:
    actions, dropped = kept.size // labels.size, False
    for state in range(labels.size):
        for row in range(state * actions, (state + 1) * actions):
            for entry in range(starts[row], starts[row + 1] if kept[row] else starts[row]):
                if labels[targets[entry]] != labels[state]:
                    kept[row], dropped = False, True
                    ways[state] -= 1
                    break
    return dropped


@compiled
def _moves(
    starts: Indices, targets: Indices, among: Mask, levels: Vector, within: float
) -> tuple[Indices, Indices]:
    """Each state's successors, over its rows in the mask."""
    actions, edges = among.size // levels.size, np.zeros(levels.size + 1, np.uint32)
    successors, count = np.empty(targets.size + 1, np.uint32), 0
    for state in range(levels.size):
        for row in range(state * actions, (state + 1) * actions):
            for entry in range(starts[row], starts[row + 1] if among[row] else starts[row]):
                successors[count] = targets[entry]
                count += within == 0 or abs(levels[targets[entry]] - levels[state]) <= within
        edges[state + 1] = count
    return edges, successors


@compiled
def _strong(edges: Indices, successors: Indices) -> Indices:
    """Tarjan's algorithm, without recursion. A finished state's `low` is beyond every index."""
    states = edges.size - 1
    labels, low, following = np.empty(states, np.int64), np.zeros(states, np.uint32), edges.copy()
    path, indices = np.empty(states, np.uint32), np.empty(states, np.uint32)
    stack, height, clock, found = np.empty(states, np.uint32), 0, 0, 0
    for root in range(states):
        depth, path[0] = (-1 if low[root] else 0), root
        while depth >= 0:
            state = path[depth]
            if not low[state]:
                clock += 1
                low[state], indices[depth], stack[height] = clock, clock, state
                height += 1
            edge, least = following[state], low[state]
            while edge < edges[state + 1] and low[successors[edge]]:
                least = min(least, low[successors[edge]])
                edge += np.uint32(1)
            following[state], low[state] = edge, least
            if edge < edges[state + 1]:
                depth += 1
                path[depth] = successors[edge]
                continue
            if least == indices[depth]:
                while low[state] <= states:
                    height -= 1
                    labels[stack[height]], low[stack[height]] = found, states + 1
                found += 1
            depth -= 1
    return labels
