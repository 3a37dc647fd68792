"""Fixed points of robust Bellman operators, by policy iteration with Anderson acceleration.

Any vector gives a sound bound, so this only has to come close, and to say when it did not.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wmdp_engine.search.stalling import End, better
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.models.abstraction import Backups
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import EPSILON, Side

MAX_WORK = 6e9
# What one call and each entry of its vector cost besides its rows, in the same unit.
CALL_WORK = 3e5
ENTRY_WORK = 50
MEMORY = 8
INNER_STEPS = 60
PATIENCE = 12
# Undamped steps never settle on a periodic chain.
DAMPING = 0.7


@dataclass(frozen=True)
class Operator:
    """v ↦ for each entry the least (LOWER) or largest (UPPER) backup among its choices."""

    backups: Backups
    side: Side
    choices: Indices
    """Entries × options: a row of the backups, or −1."""
    discount: float
    shifts: bool
    """Adding a constant to v only shifts the result, so that the span of the change decides."""
    finish: Callable[[Vector], Vector] | None = None
    """What becomes of the chosen backups, such as the payoff where a run stops."""
    choosing: bool = False
    """The UPPER side takes the least backup, as the policy with the best guarantee does."""
    only: Callable[[Indices], Backups] | None = None
    """The backups of some rows alone, where it pays to copy those together."""


def choices_of(mask: Mask) -> Indices:
    rows = np.where(mask, np.arange(mask.size).reshape(mask.shape), -1)
    return rows.max(axis=1, keepdims=True) if mask.sum() == len(mask) else rows


class Iteration:
    def __init__(self, operator: Operator) -> None:
        self.operator, self.work, self.sweeps = operator, 0.0, 0
        offered = operator.choices >= 0
        self._starts = np.append(0, np.cumsum(offered.sum(axis=1)))
        self._listed = np.append(operator.choices[offered], -1)
        self._rows, self._places = _distinct(self._listed[:-1])
        self.budget = MAX_WORK
        self.least_progress = 1e-3
        """A round that takes less than this share off the change is idle."""
        self.capped = False
        """Whether the work budget ran out before the change settled."""

    def settle(
        self, start: Vector, tolerance: Callable[[Vector, Vector], float], patience: int = PATIENCE
    ) -> Vector:
        """`tolerance(v, change)` gives the size of change that is small enough."""
        v, best, best_size, idle = start, start, np.inf, 0
        bounds_gain = self.operator.shifts and self.operator.discount == 1
        tightest = resumed = None
        while True:
            image, chosen = self.image(v)
            change = image - v
            size = self._size(change)
            idle = 0 if size < best_size * (1 - self.least_progress) else idle + 1
            if size < best_size:
                best, best_size = v, size
            enough = max(tolerance(v, change), 64 * EPSILON * float(np.abs(v).max()))
            if bounds_gain:
                end = End(v, change, self.operator.side)
                tightest = better(tightest or end, end)
                resumed = end if resumed is None or end.top <= resumed.top else resumed
            done = not size > enough or idle > (1 if best_size < 30 * enough else patience)
            if done or self.work > self.budget:
                self.capped |= not done
                return tightest.v if tightest else best
            if tightest and resumed and idle % 3 == 2:
                resumed, stalled = self._swept(resumed)
                if stalled:
                    return better(tightest, resumed).v
                v = resumed.v
                continue
            share = 0.02 if self._rows.size > 1.5 * _distinct(chosen)[0].size else 0.0
            v = self._evaluate(v, change, chosen, max(enough / 2, share * size), idle)

    def image(self, v: Vector) -> tuple[Vector, Indices]:
        """One sweep, and the row that each entry chose."""
        operator, backed = self.operator, self._backed_up(v, self._rows)[self._places]
        largest = operator.side is Side.UPPER and not operator.choosing
        best, places = _picked(backed, self._starts, 1.0 if largest else -1.0)
        return self._finished(best), self._listed[places]

    def _swept(self, end: End) -> tuple[End, bool]:
        """After a round of plain sweeps, and whether its last two thirds were in vain."""
        earlier = end
        for sweep in range(1, 3 * INNER_STEPS):
            v = end.v + DAMPING * (end.change - end.change.mean())
            end = End(v, self.image(v)[0] - v, end.side)
            if self.work > self.budget:
                return end, False
            if sweep == INNER_STEPS:
                earlier = end
        return end, not end.improves_on(earlier)

    def _evaluate(
        self, v: Vector, change: Vector, chosen: Indices, enough: float, idle: int
    ) -> Vector:
        """Approach the fixed point of the chosen rows alone."""
        rows, places = _distinct(chosen)
        part = self.operator.only(rows) if self.operator.only else None
        damping = DAMPING if self.operator.discount > 0.995 else 1.0
        mixer, size, plain = _Anderson(v.size), self._size(change), 0
        # After rounds with no progress, plain steps follow the path that is sure to converge.
        for _ in range(INNER_STEPS * (1 + idle)):
            step = damping * (change - change.mean() if self.operator.shifts else change)
            mixed = mixer.mix(v, step) if plain <= 0 and idle % 3 < 2 else None
            trial = v + step if mixed is None else mixed
            trial_change = self._finished(self._backed_up(trial, rows, part)[places]) - trial
            trial_size, plain = self._size(trial_change), plain - 1
            if mixed is not None and not trial_size < size * (1.5 if idle == 0 else 1.0):
                mixer, plain = _Anderson(v.size), 3
                continue
            v, change, size = trial, trial_change, min(size, trial_size)
            if trial_size <= enough or self.work > self.budget:
                break
        return v

    def _backed_up(self, v: Vector, rows: Indices, part: Backups | None = None) -> Vector:
        backups = self.operator.backups
        self.work += rows.size * backups.row_work + ENTRY_WORK * v.size
        self.work += CALL_WORK + getattr(backups, "call_work", 0.0)
        self.sweeps += 1
        return part.q(v, self.operator.side) if part else backups.q(v, self.operator.side, rows)

    def _finished(self, image: Vector) -> Vector:
        return image if self.operator.finish is None else self.operator.finish(image)

    def _size(self, change: Vector) -> float:
        return float(np.ptp(change) if self.operator.shifts else np.abs(change).max())


@compiled
def _picked(q: Vector, starts: Indices, sign: float) -> tuple[Vector, Indices]:
    """In each run of q, the entry that is largest times the sign, and its place or else −1."""
    best, places = np.empty(starts.size - 1), np.empty(starts.size - 1, np.int64)
    for run in range(best.size):
        part = q[starts[run] : starts[run + 1]]
        most, at = -np.inf, 0
        for index in range(part.size):
            if sign * part[index] > most:
                most, at = sign * part[index], index
        best[run], places[run] = sign * most, starts[run] + at if part.size else -1
    return best, places


def _distinct(rows: Indices) -> tuple[Indices, Indices | slice]:
    """Rising, with the place of each given row among them."""
    if (rows[1:] > rows[:-1]).all():
        return rows, slice(None)
    return np.unique(rows, return_inverse=True)


class _Anderson:
    """Mixes the last few steps so that their combined residual is least."""

    def __init__(self, size: int) -> None:
        self._moves, self._turns = np.empty((MEMORY, size)), np.empty((MEMORY, size))
        self._last: tuple[Vector, Vector] | None = None
        self._count = 0

    def mix(self, v: Vector, step: Vector) -> Vector | None:
        last, self._last = self._last, (v + step, step)
        if last is None:
            return None
        slot, self._count = self._count % MEMORY, self._count + 1
        self._moves[slot], self._turns[slot] = v + step - last[0], step - last[1]
        turns = self._turns[: self._count]
        gram = turns @ turns.T
        if not np.trace(gram) > 1e-12 * (step @ step):
            return None
        gram += 1e-10 * np.diag(np.diag(gram) + 1e-6 * np.trace(gram))
        weights = np.linalg.solve(gram, turns @ step)
        return np.asarray(v + step - weights @ self._moves[: self._count])
