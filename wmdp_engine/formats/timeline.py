"""Which row follows which: in time order, within an episode, and never across a gap."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmdp_engine.formats.dates import DAY, HOUR
from wmdp_engine.trusted.arrays import Indices, Mask, Vector

# A missing row doubles a step. Jitter, daylight saving and the lengths of months do far less.
GAP = 1.5
ALIKE = 1.25
# An episode with fewer steps cannot show a pace of its own.
FEWEST_STEPS = 10
UNITS = {"year": 365.25 * DAY, "month": 30.44 * DAY, "week": 7 * DAY, "day": DAY, "hour": HOUR}
UNITS |= {"minute": 60}


@dataclass(frozen=True)
class Timeline:
    """A row with no time stands alone."""

    size: int
    episodes: Indices | None = None
    instants: Vector | None = None

    @cached_property
    def order(self) -> Indices:
        """The rows of one episode after another."""
        keys = [key for key in (self.instants, self.episodes) if key is not None]
        return (np.lexsort(keys) if keys else np.arange(self.size)).astype(np.int32)

    @cached_property
    def same_episode(self) -> Mask:
        """For each row in `order` but the last, and the one after it. So are the next three."""
        if self.episodes is None:
            return np.ones(max(self.size - 1, 0), dtype=bool)
        return np.asarray(np.diff(self.episodes[self.order]) == 0)

    @cached_property
    def steps(self) -> Vector:
        assert self.instants is not None
        return np.where(self.same_episode, np.diff(self.instants[self.order]), np.nan)

    @cached_property
    def usual(self) -> Vector:
        return usual_steps(self.steps, self.same_episode)

    @cached_property
    def linked(self) -> Mask:
        return self.same_episode if self.instants is None else self.steps <= GAP * self.usual

    @cached_property
    def position(self) -> Indices:
        """Each row's place in `order`."""
        position = np.empty_like(self.order)
        position[self.order] = np.arange(self.size)
        return position

    @cached_property
    def following(self) -> Indices:
        """Each row's next one, or -1."""
        following = np.full_like(self.order, -1)
        following[self.order[:-1][self.linked]] = self.order[1:][self.linked]
        return following

    @cached_property
    def history(self) -> Indices:
        """How many rows lead up to each one without a break."""
        places = np.arange(self.size)
        starts = np.maximum.accumulate(np.where(np.append(False, self.linked), 0, places))
        return np.asarray((places - starts)[self.position])

    def back(self, count: int) -> Indices:
        """The row that lies so far before each one, or -1."""
        return np.where(self.history >= count, self.order[np.maximum(self.position - count, 0)], -1)

    def mean_before(self, values: Vector, count: int, stride: int, nearest: int) -> Vector:
        """Of `count` rows, from `nearest` back. Running totals would let other rows round it."""
        farthest = nearest + (count - 1) * stride
        if farthest >= self.size:
            return np.full(self.size, np.nan)
        total, block, length, taken = np.zeros(self.size), values[self.order], 1, 0
        with np.errstate(all="ignore"):
            while length <= count:
                if count & length:
                    total += _delayed(block, nearest + taken * stride)
                    taken += length
                block, length = block + _delayed(block, length * stride), 2 * length
        return np.where(self.history >= farthest, total[self.position] / count, np.nan)


def usual_steps(steps: Vector, same_episode: Mask) -> Vector:
    """For each step, the commonest one of its episode."""
    usual = np.full(steps.size, overall := commonest(steps))
    episodes = np.cumsum(~same_episode)
    counts = np.bincount(episodes, steps > 0)
    alike = np.bincount(episodes, (steps > overall / ALIKE) & (steps < overall * ALIKE))
    for episode in np.flatnonzero((counts >= FEWEST_STEPS) & (2 * alike < counts)):
        own = slice(*np.searchsorted(episodes, [episode, episode + 1]))
        usual[own] = commonest(steps[own])
    return usual


def commonest(steps: Vector) -> float:
    """The middle of the largest group of nearly equal steps forward; the shortest, in a tie."""
    ranked = np.sort(steps[steps > 0])
    if not ranked.size:
        return np.inf
    ends = np.searchsorted(ranked, ranked * ALIKE, side="right")
    start = int((ends - np.arange(ranked.size)).argmax())
    return float(ranked[(start + ends[start] - 1) // 2])


def duration(step: float, dated: bool) -> str:
    if not dated:
        return f"{step:.3g}"
    unit = next((name for name, length in UNITS.items() if step >= 0.9 * length), "second")
    count = f"{step / UNITS.get(unit, 1):.{1 if unit in ('year', 'month') else 2}g}"
    return f"{float(count):g} {unit}{'s' * (count != '1')}"


def _delayed(values: Vector, count: int) -> Vector:
    count = min(count, values.size)
    return np.concatenate([np.full(count, np.nan), values[: values.size - count]])
