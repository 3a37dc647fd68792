"""The periods, and the rows that fall in each."""

from dataclasses import replace

import numpy as np

from wmdp_engine.formats import dates
from wmdp_engine.formats.dates import DAY, HOUR, Times
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.errors import TooLargeError

MOST_PERIODS = 2_000_000


class Calendar:
    """Every period from each episode's first row to its last, one episode after another."""

    def __init__(self, per: str, times: Times, episodes: Indices, place: str) -> None:
        self.per, timed = per, ~np.isnan(times.instant)
        self.rows = np.flatnonzero(timed)
        local, episodes = times.local[timed], episodes[timed]
        offsets = np.round(local - times.instant[timed])
        # When the clocks change an hour repeats or is skipped, so hours are counted in one zone.
        zone = offsets[0] if per == "hour" else 0
        numbers = self.number(times.instant[timed] + zone if per == "hour" else local)
        labels, episodes = np.unique(episodes, return_inverse=True)
        first, last = np.full(labels.size, numbers.max()), np.full(labels.size, numbers.min())
        np.minimum.at(first, episodes, numbers)
        np.maximum.at(last, episodes, numbers)
        sizes = last - first + 1
        if sizes.sum() > MOST_PERIODS:
            raise TooLargeError(
                f"{place}: from {dates.iso(local.min())} to {dates.iso(local.max())} there are "
                f"over {MOST_PERIODS:,} {per}s; correct any stray date, or choose a longer `per`"
            )
        self.size, self.ends = int(sizes.sum()), np.cumsum(sizes)
        self.starts = self.ends - sizes
        self.episodes = np.repeat(np.arange(labels.size), sizes)
        self.numbers = np.arange(self.size) + (first - self.starts)[self.episodes]
        self.of_row = np.full(timed.size, -1)
        self.of_row[timed] = numbers + (self.starts - first)[episodes]
        some_row = np.full(self.size, -1)
        some_row[self.of_row[self.rows]] = self.rows
        # A row of each period, or of the last one before it that has any.
        self.latest = some_row[np.maximum.accumulate((some_row >= 0) * np.arange(self.size))]
        start = self.start(self.numbers)
        self.times = Times(start, start, day_first=times.day_first)
        if per == "hour":
            offset = np.round(times.local - times.instant)[self.latest]
            self.times = replace(self.times, instant=start - zone, local=start - zone + offset)

    def number(self, local: Vector) -> Indices:
        if self.per == "month":
            return dates.months(local)
        # Weeks start on Monday, and 1 January 1970 was a Thursday.
        shifted = local + 3 * DAY * (self.per == "week")
        return np.asarray(shifted // self._length, np.int64)

    def start(self, numbers: Indices) -> Vector:
        if self.per == "month":
            return dates.month_starts(numbers)
        return numbers * float(self._length) - 3 * DAY * (self.per == "week")

    def count(self, rows: Indices, weights: Vector | Mask | None = None) -> Vector:
        return np.bincount(self.of_row[rows], weights, self.size).astype(float)

    def shared(self, values: Vector, rows: Indices) -> tuple[Vector, Mask]:
        """The value that each period's rows have in common, if any, and where they differ."""
        low, high = self.extremes(values, rows)
        return np.where(low == high, low, np.nan), low < high

    def extremes(self, values: Vector, rows: Indices) -> tuple[Vector, Vector]:
        low, high = np.full(self.size, np.nan), np.full(self.size, np.nan)
        np.fmin.at(low, self.of_row[rows], values[rows])
        np.fmax.at(high, self.of_row[rows], values[rows])
        return low, high

    def moments(self, periods: Indices, step: int) -> tuple[Indices, Times]:
        """Moments a step apart throughout the periods, and the index of each one's period."""
        numbers = self.numbers[periods]
        counts = np.maximum((self.start(numbers + 1) - self.start(numbers)) // step, 1).astype(int)
        own = np.repeat(np.arange(periods.size), counts)
        later = step * (np.arange(own.size) - (np.cumsum(counts) - counts)[own])
        start = self.times.at(periods[own])
        return own, replace(start, instant=start.instant + later, local=start.local + later)

    @property
    def _length(self) -> int:
        return {"hour": HOUR, "day": DAY, "week": 7 * DAY}[self.per]
