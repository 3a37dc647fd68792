"""The least cost until an exit, in an exact finite model with no loop that is free.

States are taken in groups, each of which has one value. A row is followed until it leaves its
group, so a rare exit from a group costs no precision. Strong components are swept one at a time,
those nearest to the exit first; where that is slow, policy iteration takes over.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from wmdp_engine.search.ending.graph import Attractor, Graph
from wmdp_engine.search.nominal.linear import SparseSolvers
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import EPSILON

# Sweeps go on while they promise to finish within so many more, as judged over each `STRIDE`.
# Fewer are worth it in a large component whose linear equations are cheap.
WORTH_SWEEPING = 600
WORTH_BESIDE_CHEAP_EQUATIONS = 48
LARGE = 2000
STRIDE = 12
# Equations are cheap if moves stay within so many groups, or if most span this share of them all.
BANDED = 64
SCATTERED = 0.1
MOST_POLICIES = 200
# A policy that drifts away from the exits can take more steps than floats can count. Beyond so
# many, policy iteration starts again from one that hurries.
LONGEST_POLICY = 1e10
MOST_IDLE_POLICIES = 8


class _Evaluated(NamedTuple):
    values: Vector
    chosen: Indices
    size: float
    """Of the values that moved; infinite if floats cannot find them."""


@dataclass(frozen=True)
class System:
    groups: Indices
    """Each state's group, or −1 for an exit, whose value is 0."""
    blocks: Indices
    """Where each strong component's groups begin."""
    first: Indices
    """Where each group's rows begin."""
    rows: Indices
    """Those of the model that can leave their group."""
    starts: Indices
    targets: Indices
    chances: Vector
    moving: Vector
    """Each row's chance of leaving its group."""
    exits: Vector
    """And then, of an exit."""
    proper: Indices
    """The model's row for each group, of a policy that surely gets to an exit."""

    @classmethod
    def of(
        cls,
        graph: Graph,
        among: Mask,
        inside: Mask,
        drawn: Attractor,
        merged: Indices | None = None,
    ) -> Self:
        """`drawn` leads the states `inside` out. Those with one label in `merged` are a group."""
        among, states = among & inside[:, None], np.flatnonzero(inside)
        strong = graph.strong(among)
        states = states[np.argsort(strong[states] * graph.states + drawn.ranks[states])]
        groups, leaders = np.full(graph.states, -1), states
        if merged is not None:
            leaders = states[np.sort(np.unique(merged[states], return_index=True)[1])]
            groups[merged[leaders]] = np.arange(leaders.size)
            groups = np.where(inside, groups[merged], -1)
            states = states[np.argsort(groups[states], kind="stable")]
        else:
            groups[states] = np.arange(states.size)
        blocks = np.flatnonzero(np.diff(strong[leaders], prepend=-1, append=-1))
        model = graph.starts, graph.targets, graph.transitions.data
        gathered = _gathered(*model, among.reshape(-1), states, groups, leaders.size)
        return cls(groups, blocks, *gathered, drawn.rows[leaders])

    @property
    def size(self) -> int:
        return self.first.size - 1

    def spread(self, values: Vector) -> Vector:
        """From groups to states."""
        return np.append(values, 0.0)[self.groups]

    def solve(
        self, costs: Vector, start: Vector, tolerance: float, share: float = 8 * EPSILON
    ) -> tuple[Vector, Indices]:
        """Values, and the row that each group takes, as a place in `rows`.

        `costs` are those of leaving the group. It aims at a residual within the tolerance, or that
        share of the values. The policy is sure to get to an exit if it did.
        """
        values, chosen = start.copy(), self.first[:-1].astype(np.int64)
        arrays = self.blocks, self.first, self.starts, self.targets, self.chances, costs
        banded, scattered = self._layout
        worth = WORTH_BESIDE_CHEAP_EQUATIONS if banded or scattered else WORTH_SWEEPING
        low, high, miss = _sweep(*arrays, values, chosen, tolerance, share, worth)
        solvers, best, idle = SparseSolvers(high - low, True, banded), (miss, values, chosen), 0.0
        plausible, hurried = LONGEST_POLICY * np.abs(costs).max(initial=0.0), False
        for _ in range(MOST_POLICIES):
            if low >= high or idle > MOST_IDLE_POLICIES:
                break
            evaluate = partial(self._evaluated, costs, values, slice(low, high), solvers)
            found = evaluate(chosen)
            if found.size > plausible and not hurried:
                hurried, found = True, min(found, evaluate(self._hastiest()), key=lambda f: f.size)
            if found.size == np.inf:
                break
            values, held, _ = found
            chosen, before = held.copy(), values.sum()
            low, high, miss = _sweep(*arrays, values, chosen, tolerance, share, 0)
            improving = (chosen != held).any() and values.sum() < before - tolerance
            idle = 0 if miss < best[0] / 2 else idle + (0.1 if improving else 1)
            best = min(best, (miss, values, chosen), key=lambda each: each[0])
        return (values, chosen) if low >= high else best[1:]

    def keeping(self, kept: Mask) -> tuple[Self, Indices]:
        """With these rows alone, and those of `proper`; and their places here."""
        kept = kept.copy()
        kept[self._proper_places] = True
        at, first = np.flatnonzero(kept), np.append(0, np.cumsum(kept))[self.first]
        moves = self._matrix[at]
        fewer = replace(
            self,
            first=first.astype(np.uint32),
            rows=self.rows[at],
            starts=moves.indptr.astype(np.uint32),
            targets=moves.indices.astype(np.uint32),
            chances=moves.data,
            moving=self.moving[at],
            exits=self.exits[at],
        )
        return fewer, at

    def ending(self, chosen: Indices) -> Indices:
        """The policy, changed in the groups from which it never gets to an exit."""
        exits = sparse.csr_array(self.exits[chosen, None])
        arrivals = sparse.hstack([self._matrix[chosen], exits], format="csr").T.tocsr()
        arrivals.resize(self.size + 1, self.size + 1)
        ends = np.zeros(self.size + 1, bool)
        ends[sparse.csgraph.breadth_first_order(arrivals, self.size, return_predecessors=False)] = (
            True
        )
        return chosen if ends.all() else np.where(ends[:-1], chosen, self._proper_places)

    def _hastiest(self) -> Indices:
        """The rows that lead furthest toward the exits, on average. Groups are in that order."""
        ahead, chosen = self._matrix @ np.arange(1.0, self.size + 1), self.first[:-1]
        groups = np.repeat(np.arange(self.size), np.diff(self.first))
        return np.lexsort((ahead, groups))[chosen]

    def _evaluated(
        self, costs: Vector, values: Vector, part: slice, solvers: SparseSolvers, chosen: Indices
    ) -> _Evaluated:
        """With these groups' values moved to the policy's own."""
        chosen, values = self.ending(chosen), values.copy()
        rows, here = chosen[part], values[part]
        moves = self._matrix[rows]
        own = moves if rows.size == self.size else moves[:, part]
        sources = np.repeat(np.arange(rows.size), np.diff(moves.indptr))
        steps = moves.data * (values[moves.indices] - here[sources])
        residual = costs[rows] + np.bincount(sources, steps, rows.size) - self.exits[rows] * here
        try:
            here += solvers.of(sparse.eye_array(rows.size, format="csr") - own)(residual)
        except RuntimeError:  # the matrix is singular in floats
            return _Evaluated(values, chosen, np.inf)
        size = float(np.abs(here).max())
        return _Evaluated(values, chosen, size if size < 1e200 else np.inf)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        parts = self.chances, self.targets.view(np.int32), self.starts.view(np.int32)
        return sparse.csr_array(parts, shape=(self.rows.size, self.size))

    @cached_property
    def _proper_places(self) -> Indices:
        return np.flatnonzero(self.rows == np.repeat(self.proper, np.diff(self.first)))

    @cached_property
    def _layout(self) -> tuple[bool, bool]:
        """Whether moves are banded, and whether they are scattered, by a sample of them."""
        entries = np.arange(0, self.targets.size, 1 + self.targets.size // 1000)
        sources = np.searchsorted(self.starts[self.first], entries, "right") - 1
        spans = np.append(np.abs(self.targets[entries] - sources), 0)
        return bool(spans.max() <= BANDED), bool(np.median(spans) > SCATTERED * self.size)


@compiled
def _gathered(
    starts: Indices,
    targets: Indices,
    chances: Vector,
    among: Mask,
    states: Indices,
    groups: Indices,
    size: int,
) -> tuple[Indices, Indices, Indices, Indices, Vector, Vector, Vector]:
    actions, most = among.size // groups.size, np.count_nonzero(among)
    first, rows = np.zeros(size + 1, np.uint32), np.empty(most, np.int64)
    own_starts, own_targets = np.zeros(most + 1, np.uint32), np.empty(targets.size, np.uint32)
    own_chances, moving, exits = np.empty(targets.size), np.empty(most), np.empty(most)
    count = end = 0
    for state in states:
        for row in range(state * actions, (state + 1) * actions):
            begin, out, away = end, 0.0, 0.0
            for entry in range(starts[row], starts[row + 1] if among[row] else starts[row]):
                group = groups[targets[entry]]
                if group < 0:
                    out += chances[entry]
                elif group != groups[state]:
                    own_targets[end], own_chances[end] = group, chances[entry]
                    away += chances[entry]
                    end += 1
            if out + away > 0:
                for entry in range(begin, end):
                    own_chances[entry] /= out + away
                rows[count], moving[count], exits[count] = row, out + away, out / (out + away)
                count += 1
                own_starts[count] = end
        first[groups[state] + 1] = count
    matrix = own_starts[: count + 1], own_targets[:end], own_chances[:end]
    return first, rows[:count], matrix[0], matrix[1], matrix[2], moving[:count], exits[:count]


@compiled
def _sweep(
    blocks: Indices,
    first: Indices,
    starts: Indices,
    targets: Indices,
    chances: Vector,
    costs: Vector,
    values: Vector,
    chosen: Indices,
    tolerance: float,
    share: float,
    worth: int,
) -> tuple[int, int, float]:
    """Gauss-Seidel. Gives the range of the groups that did not settle, and their last change."""
    low, high, miss, one = values.size, 0, 0.0, np.uint64(1)
    for block in range(blocks.size - 1):
        begin, end, sweeps, before = blocks[block], blocks[block + 1], 0, np.inf
        more = WORTH_SWEEPING if worth and end - begin < LARGE else worth
        while True:
            change = size = 0.0
            for group in range(np.uint64(begin), np.uint64(end)):
                best, pick = np.inf, np.uint64(first[group])
                for row in range(np.uint64(first[group]), np.uint64(first[group + one])):
                    total = costs[row]
                    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + one])):
                        total += chances[entry] * values[targets[entry]]
                    pick, best = np.uint64(row) if total < best else pick, min(best, total)
                change, size = max(change, abs(best - values[group])), max(size, abs(best))
                values[group], chosen[group] = best, pick
            enough, sweeps = max(tolerance, share * size), sweeps + 1
            if change <= enough or end - begin == 1:
                break
            if sweeps % STRIDE == 0:
                # At first the change only travels, and says little of how fast it will shrink.
                slow = 4 * sweeps > more and change * (change / before) ** (more / STRIDE) > enough
                if slow or sweeps > 4 * more:
                    low, high, miss = min(low, begin), end, max(miss, change)
                    break
                before = change
    return low, high, miss
