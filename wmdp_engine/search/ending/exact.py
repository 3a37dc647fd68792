"""Both bounds, and a prompt optimal policy, for a finite model whose laws are exact.

The graph settles what it can. The rest is solved in floats, which leaves a residual in each row.
A second solution, with those residuals and a little slack as its costs, is the `fine` part that
makes each inequality hold.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmdp_engine.search.ending.bracket import Bracket, proof_of
from wmdp_engine.search.ending.graph import Graph
from wmdp_engine.search.ending.outline import Outline, outline_of
from wmdp_engine.search.ending.system import System
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.ending import Proof, excess, proved
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.models.finite.build import FiniteAbstraction
from wmdp_engine.trusted.rounding import EPSILON, Side, sum_error

# Shares of the values' size: the first solution's residual, and a correction that is small enough.
RESIDUAL = 64 * EPSILON
TIGHT = 4e-10
# Corrections are taken to stay within the slack of so many steps. The check has the last word.
LONGEST_RUN = 1e9
# Where runs are long, the slack is this share of the residual, after so many refinements.
FINE_SLACK = 1e-6
REFINEMENTS = 6
# Where they are too long for floats, states whose values are this near count as one, or the
# policy is charged this much for each step.
COARSE = (1e-11, 1e-9, 1e-7, 1e-5)


def exact_bracket(model: FiniteAbstraction, among: Mask) -> Bracket:
    """Both bounds are for the best policy within the mask."""
    graph = Graph(model.nominal.transitions)
    outline = outline_of(model, graph, among)
    return _Solver(model, graph, among, outline).bracket()


@dataclass
class _Solver:
    model: FiniteAbstraction
    graph: Graph
    among: Mask
    outline: Outline

    def bracket(self) -> Bracket:
        (lower, _), (upper, policy) = (self._tightest(side) for side in Side)
        estimate = np.where(upper.standing < 0, np.inf, self._values[Side.UPPER])
        return Bracket(lower, upper, policy, estimate, self.outline.gaining, lower.standing > 0)

    def _tightest(self, side: Side) -> tuple[Proof, Indices]:
        """The first attempt that is tight, or else the best that the check accepts."""
        inside, policy = self.outline.inside, self._settled_policy
        fallback = self.outline.fallbacks[side]
        best, least = None, np.inf
        attempts = self._lower_attempts() if side is Side.LOWER else self._upper_attempts()
        for proof, own in attempts if inside.any() else ():
            among = self.among if side is Side.LOWER else self.model.chosen(own)
            try:
                bound = proved(self.model, proof, side, among)
            except WitnessError:
                continue
            if (total := side * bound[inside].sum()) < least:
                best, policy, least = proof, own, total
            if np.abs(bound - self._values[side])[inside].max() <= TIGHT * self._size:
                break
        if best is None and side is Side.UPPER:
            best = fallback._replace(steps=self._ranks(policy))
        return best or fallback, policy

    def _lower_attempts(self) -> Iterator[tuple[Proof, Indices]]:
        """The usual one; then for a policy that can linger almost for ever, and for rare exits."""
        yield self._lower(self._merged, self._values[Side.LOWER], 1.0)
        yield self._levelled(COARSE[0])
        yield self._lower(self._merged, self._refine(Side.LOWER), FINE_SLACK)
        yield from map(self._levelled, COARSE[1:])

    def _upper_attempts(self) -> Iterator[tuple[Proof, Indices]]:
        yield self._upper(self._values[Side.UPPER], 8.0)
        yield self._upper(self._refine(Side.UPPER), FINE_SLACK)
        for share in COARSE:
            yield self._upper(self._values[Side.UPPER], 8.0, share * self._size)

    def _levelled(self, share: float) -> tuple[Proof, Indices]:
        """Let a rival move freely among states that are this near in value, which only helps it."""
        outline, values, within = self.outline, self._values[Side.LOWER], share * self._size
        rows = np.flatnonzero(outline.among & outline.inside[:, None])
        near = np.zeros(self.among.shape, bool)
        near.flat[rows] = excess(self.model, values, Side.LOWER, rows) >= -within
        merged = self.graph.strong(near, values, within)
        system = System.of(self.graph, outline.among, outline.inside, outline.drawn, merged)
        level = np.full(system.size + 1, np.inf)
        np.minimum.at(level, system.groups, values)
        values = np.where(outline.inside, level[system.groups], values)
        return self._lower(system, self._refined(system, values, Side.LOWER), FINE_SLACK)

    def _lower(self, system: System, values: Vector, share: float) -> tuple[Proof, Indices]:
        """Around a loop whose costs cancel, only their own partial sums differ exactly."""
        outline, start = self.outline, np.zeros(system.size + 1)
        costs = self._costs(system, values, Side.LOWER)
        slack = share * self._residual(system, costs)
        if outline.potential is not None:
            cancelling = ~np.isnan(outline.potential)
            start[system.groups[cancelling]] = (values - outline.potential)[cancelling]
            values = np.where(cancelling, outline.potential, values)
            costs = self._costs(system, values, Side.LOWER)
        fine = self._with_slack(system, costs, start[:-1], -slack)[0]
        proof = outline.fallbacks[Side.LOWER]._replace(values=values, fine=system.spread(fine))
        return proof._replace(standing=outline.standings[Side.LOWER]), self._settled_policy

    def _upper(self, values: Vector, share: float, least: float = 0.0) -> tuple[Proof, Indices]:
        """The slack is a charge for each step, so of the optimal policies it takes a prompt one."""
        system, policy = self._unmerged, self._settled_policy.copy()
        costs = self._costs(system, values, Side.UPPER)
        slack = max(share * self._residual(system, costs), least)
        # From below, the values in a free loop would rise by no more than the slack in a sweep.
        above = 0.0 if self.outline.merged is None else slack * system.size
        fine, rows = self._with_slack(system, costs, np.full(system.size, above), slack, True)
        states, actions = np.divmod(rows, self.graph.actions)
        policy[states], standing = actions, self.outline.standings[Side.UPPER]
        return proof_of(values, system.spread(fine), self._ranks(policy), standing), policy

    def _with_slack(
        self, system: System, costs: Vector, start: Vector, slack: float, timed: bool = False
    ) -> tuple[Vector, Indices]:
        """With each group's row. The slack must also cover the rounding of the solution itself."""
        if self.outline.potential is None:
            # A row that is dearer by far than the whole correction plays no part in it.
            system, kept = system.keeping(
                costs <= LONGEST_RUN * max(abs(slack), EPSILON * self._size)
            )
            costs = costs[kept]
        lost = 8 * sum_error(float(self.model.backups.longest.max()))
        steps = _steps_in(system) if timed else 1.0
        for _ in range(3):
            start, chosen = system.solve(costs + slack * steps, start, abs(slack) / 2)
            needed = lost * float(np.abs(start).max())
            if abs(slack) >= needed or needed > 4 * lost * self._size:
                break
            slack = np.copysign(2 * needed, slack)
        return start, system.rows[chosen]

    def _costs(self, system: System, values: Vector, side: Side) -> Vector:
        """Q(v) − v until each row leaves its group, rounded to that side."""
        # In the model's own order, the rows are read four times as fast.
        listed, over = np.zeros(self.among.size, bool), np.empty(self.among.size)
        listed[system.rows] = True
        over[listed] = excess(self.model, values, side, np.flatnonzero(listed))
        with np.errstate(over="ignore"):
            costs = side * over[system.rows] / system.moving
        return np.asarray(np.clip(costs, -1e200, 1e200))

    def _residual(self, system: System, costs: Vector) -> float:
        least = np.minimum.reduceat(costs, system.first[:-1].astype(np.int64))
        return max(float(np.abs(least).max()), EPSILON * self._size / 8)

    @cached_property
    def _values(self) -> dict[Side, Vector]:
        """The best solution so far. The sides differ only if the costs are uncertain."""
        system, outline = self._merged, self.outline
        found = dict.fromkeys(Side, outline.values)
        for side in Side if system.size else ():
            if side is Side.UPPER and self.model.certain:
                found[side] = found[Side.LOWER]
                continue
            costs = self._costs(system, outline.values, side)
            # From above, values spread back from the exits in a few sweeps.
            above = outline.dear * max(float(np.median(costs)), 0.0) * system.size
            solution = system.solve(costs, np.full(system.size, above), 0.0, RESIDUAL)[0]
            found[side] = outline.values + system.spread(solution)
        return found

    def _refine(self, side: Side) -> Vector:
        values = self._refined(self._merged, self._values[side], side)
        self._values.update(dict.fromkeys(Side if self.model.certain else [side], values))
        return values

    def _refined(self, system: System, values: Vector, side: Side) -> Vector:
        """A small residual can add up over a long run, so solve again for what it leaves."""
        for _ in range(REFINEMENTS):
            costs = self._costs(system, values, side)
            tolerance = FINE_SLACK * self._residual(system, costs)
            step = system.solve(costs, np.zeros(system.size), tolerance)[0]
            values = values + system.spread(step)
            if np.abs(step).max() <= TIGHT * self._size:
                break
        return values

    @cached_property
    def _size(self) -> float:
        sizes = (float(np.abs(values).max()) for values in self._values.values())
        return max(sizes) or float(np.abs(self.model.cost_range).max()) or 1.0

    @cached_property
    def _merged(self) -> System:
        outline = self.outline
        return System.of(self.graph, outline.among, outline.inside, outline.drawn, outline.merged)

    @cached_property
    def _unmerged(self) -> System:
        outline = self.outline
        if outline.merged is None:
            return self._merged
        return System.of(self.graph, outline.among, outline.inside, outline.drawn)

    @cached_property
    def _settled_policy(self) -> Indices:
        """Where every policy that ends is as good as another, one that ends soon."""
        outline, actions = self.outline, self.graph.actions
        policy = outline.policy.copy()
        if outline.hurry is not None:
            among, drawn = outline.hurry
            if (among.sum(axis=1) > 1).any():
                system = System.of(self.graph, among, drawn.ranks > 0, drawn)
                above = np.full(system.size, float(system.size))
                chosen = system.solve(_steps_in(system), above, 0.1)[1]
                states, chosen = np.divmod(system.rows[system.ending(chosen)], actions)
                policy[states] = chosen
        return policy

    def _ranks(self, policy: Indices) -> Vector:
        drawn = self.graph.attractor(self.model.chosen(policy), self.outline.ends)
        return drawn.ranks.astype(float)


def _steps_in(system: System) -> Vector:
    """How long each row stays in its group, up to where charging for that would cost precision."""
    return np.asarray(1 / np.maximum(system.moving, 1e-3))
