"""Bets against the independence of samples.

Independent samples with one law in each group come in a random order, so each has the mean of
those in its group that are still to come. Betting on the difference is fair, and multiplies the
capital by 1/p with probability at most p (Markov's inequality), for any sample size and any law,
ties included. A stake may read anything that was known before its sample was drawn.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector

LEVEL = 1 / 400

# The largest variance of one bet's gain. At 1 a bet could lose everything.
_BOLDEST = 0.6

Aspect = Literal["size", "spread"]


@dataclass(frozen=True)
class Series:
    """One variable's samples, in the order in which they were drawn."""

    values: Vector
    classes: Vector | None = None
    """Each class has a law of its own."""
    episodes: Indices | None = None
    censored: Mask | None = None
    """Where the true value may be higher."""
    whole: bool = False
    estimated: bool = False
    """Whether they are residuals, which the error of a fit blurs."""

    @property
    def size(self) -> int:
        return len(self.values)

    @cached_property
    def groups(self) -> "Groups":
        classes = self.classes
        return Groups(np.zeros(self.size, np.int64) if classes is None else numbered(classes))

    def at(self, rows: Indices) -> Self:
        classes, episodes, censored = (
            None if each is None else each[rows]
            for each in (self.classes, self.episodes, self.censored)
        )
        return replace(
            self, values=self.values[rows], classes=classes, episodes=episodes, censored=censored
        )

    def split_by(self, labels: Vector) -> Self:
        return replace(self, classes=classes_of([self.groups.labels, labels]))

    def scores(self) -> Iterator["Score"]:
        """Ranks, then their distances from the middle: those of the two that vary within a group.

        A fit's error would decide the ranks of tied residuals, so these are scored by their values.
        """
        if self.estimated:
            values = np.rint(1e4 * self.values / (self.values.std() or 1))
        else:
            ties = np.bincount(places := numbered(self.values))
            values = (2.0 * np.cumsum(ties) - ties)[places]
        size = Score("size", values, self.groups)
        if size.variance:
            yield size
            distances = size.centred**2 / 1e5 if self.estimated else np.abs(size.centred)
            spread = Score("spread", np.rint(distances), self.groups)
            if spread.variance:
                yield spread


def classes_of(columns: Sequence[Vector]) -> Indices:
    """A number for each distinct row of some columns."""
    classes = numbered(columns[0])
    for column in columns[1:]:
        own = numbered(column)
        classes = numbered(classes * (own.max() + 1) + own)
    return classes


def numbered(labels: Vector) -> Indices:
    """Each label's place among the distinct ones."""
    least, span = labels.min(), np.ptp(labels.astype(np.float64, copy=False))
    if span <= labels.size and ((offsets := labels - least) == offsets.astype(np.int64)).all():
        offsets = offsets.astype(np.int64)
        places: Indices = (np.cumsum(np.bincount(offsets) > 0) - 1)[offsets]
        return places
    return np.unique(labels, return_inverse=True)[1]


class Groups:
    def __init__(self, labels: Indices) -> None:
        self.labels, self.sizes = labels, np.bincount(labels)

    def mean(self, values: Vector) -> Vector:
        """For each row, the mean of its group."""
        return np.asarray(np.bincount(self.labels, values) / self.sizes)[self.labels]

    def mean_to_come(self, values: Vector) -> Vector:
        """For each row, the mean of it and the later rows of its group."""
        ends = np.cumsum(self.sizes)
        ordered = values[self._order]
        through = np.cumsum(ordered)
        rest = np.repeat(through[ends - 1], self.sizes) - through + ordered
        means = np.empty(values.size)
        means[self._order] = rest / (np.repeat(ends, self.sizes) - np.arange(values.size))
        return means

    def mean_so_far(self, values: Vector) -> Vector:
        """For each row, the mean of it and the earlier rows of its group."""
        starts = np.repeat(np.cumsum(self.sizes) - self.sizes, self.sizes)
        through = np.append(0, np.cumsum(values[self._order]))
        means = np.empty(values.size)
        means[self._order] = (through[1:] - through[starts]) / (np.arange(values.size) - starts + 1)
        return means

    def members(self) -> list[Indices]:
        return np.split(self._order, np.cumsum(self.sizes)[:-1])

    @cached_property
    def _order(self) -> Indices:
        # numpy sorts short integers in linear time.
        return np.argsort(self.labels.astype(np.min_scalar_type(self.sizes.size)), kind="stable")


class Score:
    """A whole number for each sample, less its group's mean. A constant group gets exactly 0."""

    def __init__(self, name: Aspect, values: Vector, groups: Groups) -> None:
        self.name, self.groups = name, groups
        self.centred = values - groups.mean(values)
        self.variance = float(np.square(self.centred).mean())

    def margins(self, sums: Vector, squares: Vector, hurdles: Vector) -> Vector:
        """By how much each pattern would clear its hurdle, by the normal approximation."""
        margins: Vector = sums**2 / (2 * self.variance * np.where(squares > 0, squares, np.inf))
        return margins - hurdles

    def wins(self, stakes: Vector, squares: float, hurdle: float) -> bool:
        """Whether bets in proportion to `stakes` multiply the capital by exp(`hurdle`).

        A stake may depend on earlier samples, and `squares`, the planned sum of their squares,
        on no sample's place in the order.
        """
        expected = self.groups.mean_to_come(self.centred)
        variances = np.maximum(self.groups.mean_to_come(self.centred**2) - expected**2, 1e-9)
        limits = np.sqrt(_BOLDEST / variances)
        stakes = np.clip(
            stakes * math.sqrt(2 * hurdle / (squares * self.variance)), -limits, limits
        )
        gains = stakes * (self.centred - expected)
        # This is exp(gain) to second order, less what makes its mean 1. It stays positive.
        return bool(np.log1p(gains + (gains**2 - stakes**2 * variances) / 2).sum() >= hurdle)
