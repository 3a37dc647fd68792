"""Samples of the noise, and the bins in which they are counted.

A sample is an interval that holds the true one, so that the residual of a fitted model, or a day
that sold out, serves as well as an exact draw.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.rounding import halfway
from wmdp_engine.trusted.space.grid import Axis
from wmdp_engine.trusted.uncertainty.confidence import anytime, clopper_pearson


@dataclass(frozen=True)
class Draws:
    values: Mapping[str, Interval]
    counts: Indices
    classes: Indices
    class_count: int
    given: tuple[str, ...]
    any_time: bool
    """Whether a class's number of samples may depend on earlier draws."""
    guesses: Mapping[str, Vector] = field(default_factory=dict)
    """For the nominal law alone: a likelier point of each sample than its middle."""

    def tally(self, bins: Indices, size: int, weights: Vector | float = 1.0) -> Vector:
        """Counts, as classes × bins."""
        total = np.bincount(
            self.classes * size + bins, self.counts * weights, self.class_count * size
        )
        return total.reshape(self.class_count, size)

    def middle(self, name: str) -> Vector:
        if name in self.guesses:
            return self.guesses[name]
        return np.add(*self.values[name], dtype=float) / 2

    def rows_by_class(self) -> Iterator[Indices]:
        sizes = np.bincount(self.classes, minlength=self.class_count)
        return iter(np.split(np.argsort(self.classes, kind="stable"), np.cumsum(sizes)[:-1]))

    def at_most(self, variable: NoiseVariable, bins: Interval) -> tuple[Vector, Vector]:
        """The least and the most samples in bins 0…j, as classes × every bin j but the last."""
        least, most = (
            self.tally(bin_of(variable, bins, end), bins.hi.size).cumsum(axis=1)[:, :-1]
            for end in reversed(self.values[variable.name])
        )
        return least, most

    def chances(self, least: Vector, most: Vector, risk: float) -> tuple[Vector, Vector]:
        """Ends for probabilities whose counts, as classes × statements, lie between these."""
        each = risk / max(2 * least.size, 1)
        visits = np.bincount(self.classes, self.counts, self.class_count)[:, None]
        safe = np.maximum(visits, 1)
        if self.any_time:
            return anytime(least / safe, visits, each)[0], anytime(most / safe, visits, each)[1]
        high = clopper_pearson(most, safe, each)[1]
        return clopper_pearson(least, safe, each)[0], np.where(visits > 0, high, 1.0)

    def nominal(self, variable: NoiseVariable, bins: Interval) -> tuple[Vector, Vector]:
        """Each class's share of the samples in each bin, and a typical point of the bin."""
        middle = self.middle(variable.name)
        at, size = bin_of(variable, bins, middle), bins.hi.size
        counts = self.tally(at, size)
        means = self.tally(at, size, middle).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        return normalised(counts), np.clip(np.round(means) if variable.integer else means, *bins)


def own_bins(variable: NoiseVariable) -> Interval:
    """One for each value."""
    return Interval.point(Axis.of_variable(variable).low)


def bins_between(variable: NoiseVariable, span: tuple[float, float], cuts: Vector) -> Interval:
    """Whatever the cuts are, the bins rise and cover the span."""
    cuts = np.unique(np.floor(cuts) if variable.integer else cuts)
    cuts = cuts[(cuts + variable.integer > span[0]) & (cuts < span[1])]
    return Interval(np.append(span[0], cuts + variable.integer), np.append(cuts, span[1]))


def bin_of(variable: NoiseVariable, bins: Interval, values: Vector) -> Indices:
    """A bin owns its upper end. A value between two discrete bins goes to the nearer."""
    cuts = bins.hi[:-1] if variable.continuous else -halfway(-bins.lo[1:], -bins.hi[:-1])
    return np.searchsorted(cuts, values)


def order_statistics(values: Vector, counts: Indices, ranks: Indices) -> Vector:
    """Ranks are counted from 1."""
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(counts[order]), ranks)]]


def ranks_at(levels: Vector, n: int) -> Indices:
    return np.unique(1 + np.round(levels * (n - 1))).astype(np.int64)


def normalised(counts: Vector) -> Vector:
    """A class that was never seen borrows the law of all the others."""
    counts = np.where(counts.any(axis=1, keepdims=True), counts, counts.sum(axis=0))
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))
