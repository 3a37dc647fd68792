"""One side's bound for a model whose laws are uncertain, by iterating its backups.

The check wants an inequality, which a fixed point meets only in the limit. So each step is charged
a little `slack`, and a vector within half of that of its image meets it with room to spare. The
charge also makes waiting dearer than getting on, so the policy is prompt.
"""

import numpy as np
from scipy import sparse

from wmdp_engine.search.fixed_point import CALL_WORK, MAX_WORK, Iteration, Operator, choices_of
from wmdp_engine.search.nominal.linear import SparseSolvers
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.criteria import Total
from wmdp_engine.trusted.models.abstraction import Abstraction, Backups, Bracketed
from wmdp_engine.trusted.rounding import Side, sum_down

# Plain sweeps before acceleration is tried, and its rounds without progress before it is dropped.
PLAIN_SWEEPS = 3
PATIENCE = 1
# Drift is measured over this many sweeps, a multiple of the periods of short cycles.
LAP = 12
# Beyond this multiple of the slack, rounding hides it.
DIVERGED = 1e12
MOST_REPAIRS = 300
# Newton's method ends after so many steps without progress. Each costs this much for each entry.
IDLE_NEWTON_STEPS = 4
SOLVE_WORK = 500
# Whatever they cost, a bound gets this many sweeps over all rows.
FEWEST_SWEEPS = 60


class Recursion:
    """v ↦ its backup plus side·slack, within `limits`, and at `held` unless that is NaN."""

    def __init__(
        self,
        model: Bracketed,
        side: Side,
        among: Mask,
        choosing: bool = False,
        limits: tuple[float, float] = (-np.inf, np.inf),
        held: Vector | None = None,
        backups: Backups | None = None,
    ) -> None:
        self.model, self.side, self.limits = model, side, limits
        self._held = np.full(len(among), np.nan) if held is None else held
        self._backups, self._slack = backups or model.backups, 0.0
        self._closed: Mask | None = None
        self._idle = ~np.isnan(self._held) | (model.stops.surely if model.stops else False)
        first = model.chosen(model.allowed_everywhere.argmax(axis=1))
        self._among = np.where(self._idle[:, None], first, among)
        operator = Operator(self, side, choices_of(self._among), 0.0, False, self.finish, choosing)
        self._iteration = Iteration(operator)
        self.call_work = getattr(self._backups, "call_work", 0.0)
        sweep = self._among.sum() * self.row_work + self.call_work
        self._budget = max(MAX_WORK, FEWEST_SWEEPS * sweep)
        self.cut_short = False
        self.policy = self._among.argmax(axis=1)
        """What the last sweep chose."""

    @property
    def row_work(self) -> float:
        return self._backups.row_work

    @property
    def spent(self) -> bool:
        return self._iteration.work > self._budget

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        assert rows is not None
        backed = self._backups.q(v, side, rows)
        backed += side * self._slack
        if self._closed is not None and (at := np.flatnonzero(self._closed[rows])).size:
            backed[at] = side * np.minimum(side * backed[at], side * self._furthest(v, rows[at]))
        return backed

    def finish(self, image: Vector) -> Vector:
        image = self.model.stopped(np.clip(image, *self.limits), self.side)
        return np.where(np.isnan(self._held), image, self._held)

    def sweep(self, v: Vector, slack: float) -> Vector:
        self._slack = slack
        image, rows = self._iteration.image(v)
        self.policy = rows % self._among.shape[1]
        return image

    def approach(self, v: Vector, slack: float) -> tuple[Vector, bool]:
        """The fixed point, to within half the slack, and whether it came that near."""
        iteration, share = self._iteration, self._budget / 4
        iteration.budget = iteration.work + share
        v, near = self._plainly(self.finish(v), slack, PLAIN_SWEEPS)
        if not near and isinstance(self.model, Abstraction):
            v, near = self._by_newton(v, slack, self.model.nominal.transitions)
            iteration.budget = iteration.work + share
        if not near:
            v = iteration.settle(v, lambda *_: abs(slack) / 4, PATIENCE)
            iteration.budget = iteration.work + share
            v, near = self._leaping(self.finish(v), slack)
        return v, near

    def descend(self, v: Vector, slack: float) -> Vector:
        """Plain sweeps keep a vector that meets the inequality so, however few they are."""
        self._iteration.budget = self._iteration.work + self._budget / 4
        v, near = self._plainly(v, slack, np.inf)
        self.cut_short |= not near
        return v

    def secured(self, v: Vector, slack: float) -> Vector | None:
        """v, loosened until it meets the inequality with a quarter of the slack; or None."""
        side, budget = self.side, self._iteration.work + self._budget / 6
        for _ in range(MOST_REPAIRS):
            if (side * (self.sweep(v, slack / 4) - v) <= 0).all():
                return v
            if self._iteration.work > budget:
                break
            v = side * np.maximum(side * v, side * self.sweep(v, slack))
        return None

    def forbid_loops(self) -> None:
        self._closed = None

    def allow_loops(self, near: Vector, within: float) -> bool:
        """Let a row go without slack if all that it may lead to is no worse than its own cell.

        Only the rows that come `within` so much of that at the vector `near` are tried, unless the
        limit does as much for them. Says whether there are any.
        """
        rows, limit = np.flatnonzero(self._among), self.limits[self.side is Side.UPPER]
        furthest = self._furthest(near, rows)
        useful = np.flatnonzero(self.side * furthest < self.side * limit)
        rows, here = rows[useful], near[rows[useful] // self._among.shape[1]]
        rows = rows[np.abs(furthest[useful] - here) <= within]
        rows = rows[~self._idle[rows // self._among.shape[1]]]
        self._closed = np.bincount(rows, minlength=self._among.size) > 0 if rows.size else None
        return bool(rows.size)

    def _furthest(self, v: Vector, rows: Indices) -> Vector:
        motion = self.model.motion()
        furthest = motion.extreme(v, self.side, rows)
        if isinstance(self.model.criterion, Total):
            return sum_down(furthest, motion.least_costs[rows])
        return furthest

    def _plainly(
        self, v: Vector, slack: float, sweeps: float, spreading: bool = True
    ) -> tuple[Vector, bool]:
        """While values are `spreading` to new cells, a sweep does not count."""
        moved = np.full(v.size, not spreading)
        while sweeps > 0 and self._iteration.work <= self._iteration.budget:
            image = self.sweep(v, slack)
            change = np.abs(image - v)
            if change.max() <= abs(slack) / 2:
                return v, True
            fresh = (change > 2 * abs(slack)) & ~moved
            v, moved, sweeps = image, moved | fresh, sweeps - (not fresh.any())
        return v, False

    def _leaping(self, v: Vector, slack: float) -> tuple[Vector, bool]:
        """In a loop values drift at a steady pace, which no mixing of steps sees the end of."""
        last, leap = np.zeros(v.size), 1.0
        while self._iteration.work <= self._iteration.budget:
            start, (v, near) = v, self._plainly(v, slack, LAP, spreading=False)
            moved = v - start
            if near or np.abs(v).max() > DIVERGED * abs(slack):
                return v, near
            steady = np.abs(moved - last).max() <= 0.1 * np.abs(moved).max()
            last, leap = moved, leap * 4 if steady else max(leap / 2, 1.0)
            v = self.finish(v + steady * leap * moved)
        return v, False

    def _by_newton(
        self, start: Vector, slack: float, laws: sparse.csr_array
    ) -> tuple[Vector, bool]:
        """With the learned laws as the derivative, long runs take no longer than short ones.

        That fails where the true laws may be far from them, and it then gives the start back.
        """
        v, iteration, solvers = start, self._iteration, SparseSolvers(start.size, True)
        least, most_free, idle = np.inf, 0, 0
        while idle < IDLE_NEWTON_STEPS and iteration.work <= iteration.budget:
            image = self.sweep(v, slack)
            if (size := np.abs(image - v).max()) <= abs(slack) / 2:
                return v, True
            free = ~self._idle & (image > self.limits[0]) & (image < self.limits[1])
            idle = 0 if size < least / 2 or free.sum() > most_free else idle + 1
            least, most_free = min(least, size), max(most_free, int(free.sum()))
            chosen = laws[np.arange(v.size) * self._among.shape[1] + self.policy]
            moves = sparse.diags_array(free * (1 - 1 / DIVERGED)) @ chosen
            iteration.work += SOLVE_WORK * moves.nnz + 4 * CALL_WORK
            step = solvers.of(sparse.eye_array(v.size, format="csr") - moves)(image - v)
            # Such a step comes of a policy that never ends.
            stuck = ~(np.abs(step) < abs(slack) * DIVERGED / 10)
            v = self.finish(np.where(stuck, image, v + step))
        return start, False
