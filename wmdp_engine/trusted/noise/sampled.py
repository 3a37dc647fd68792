"""Sets of laws from samples of the noise.

Each set holds the true law except with the probability that it is handed. A sample is an interval
that holds the true one, so that residuals of a fitted model serve as well as exact draws.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.recipe import Recipe, Resolution
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.noise.blocks import NoiseBlock, line_block
from wmdp_engine.trusted.rounding import halfway, sum_error, up
from wmdp_engine.trusted.space.grid import Axis
from wmdp_engine.trusted.uncertainty.bands import Band, segments
from wmdp_engine.trusted.uncertainty.confidence import anytime, clopper_pearson, rank_levels
from wmdp_engine.trusted.uncertainty.intervals import Intervals


@dataclass(frozen=True)
class Draws:
    values: Mapping[str, Interval]
    counts: Indices
    classes: Indices
    class_count: int
    given: tuple[str, ...]

    def tally(self, bins: Indices, size: int, weights: Vector | float = 1.0) -> Vector:
        """Counts, as classes × bins."""
        total = np.bincount(
            self.classes * size + bins, self.counts * weights, self.class_count * size
        )
        return total.reshape(self.class_count, size)

    def middle(self, name: str) -> Vector:
        return np.add(*self.values[name], dtype=float) / 2

    def chances(self, least: Vector, most: Vector, risk: float) -> tuple[Vector, Vector]:
        """Ends for probabilities whose counts, as classes × statements, lie between these."""
        each = risk / max(2 * least.size, 1)
        if not self.given:
            n = float(self.counts.sum())
            return clopper_pearson(least, n, each)[0], clopper_pearson(most, n, each)[1]
        # How often each class occurs is random, and may depend on earlier draws.
        visits = np.bincount(self.classes, self.counts, self.class_count)[:, None]
        safe = np.maximum(visits, 1)
        return anytime(least / safe, visits, each)[0], anytime(most / safe, visits, each)[1]


def takes_few_values(variable: NoiseVariable, resolution: Resolution) -> bool:
    return bool(variable.values) or variable.count <= resolution.few_values


def fixed_bins(variable: NoiseVariable, count: int, resolution: Resolution) -> Interval:
    """Bins that depend on the declarations alone. Each owns its upper end."""
    if variable.values or variable.count <= count:
        return Interval.point(Axis.of_variable(variable).low)
    low, high = variable.span
    if math.isinf(high - low):
        tail = variable.tail
        if tail is None:
            raise ProblemError(
                f"noise '{variable.name}' needs a `min` and `max`, or a `tail`, to be put in fixed "
                "bins, as it must be with `given` or without `independent_noise`"
            )
        scale = tail.subgaussian or 2 * (tail.bound or 1) ** (1 / (tail.moment or 1))
        reach = resolution.tail_reach * scale
        low = min(-reach, high - reach) if math.isinf(low) else low
        high = max(reach, low + reach) if math.isinf(high) else high
    return bins_between(variable, variable.span, np.linspace(low, high, count + 1))


def bins_between(variable: NoiseVariable, span: tuple[float, float], cuts: Vector) -> Interval:
    """Whatever the cuts are, the bins rise and cover the span."""
    cuts = np.unique(np.floor(cuts) if variable.integer else cuts)
    cuts = cuts[(cuts + variable.integer > span[0]) & (cuts < span[1])]
    return Interval(np.append(span[0], cuts + variable.integer), np.append(cuts, span[1]))


def threshold_block(
    variable: NoiseVariable, bins: Interval, draws: Draws, risk: float, max_atoms: int
) -> NoiseBlock:
    """A band from the counts at or below each fixed threshold.

    The samples' upper ends give the least count, and their lower ends the most.
    """
    size, (low, high) = bins.hi.size, draws.values[variable.name]
    least, most = (
        draws.tally(_bin_of(variable, bins, end), size).cumsum(axis=1)[:, :-1]
        for end in (high, low)
    )
    bands = [
        Band.of_thresholds(*ends) for ends in zip(*draws.chances(least, most, risk), strict=True)
    ]
    masses, means = _nominal(variable, bins, draws)
    return line_block(variable, bins, bands, masses, means, max_atoms)


def rank_block(variable: NoiseVariable, draws: Draws, risk: float, recipe: Recipe) -> NoiseBlock:
    """A band from order statistics, which lie between those of the samples' two ends."""
    n, ranks = int(draws.counts.sum()), np.array(recipe.ranks[variable.name], dtype=np.int64)
    if not ranks.size or ranks[0] < 1 or ranks[-1] > n or (np.diff(ranks) <= 0).any():
        raise ProblemError(f"the ranks of '{variable.name}' must rise from 1 to {n}")
    lows, highs = (
        _order_statistics(end, draws.counts, ranks) for end in draws.values[variable.name]
    )
    cut = segments(1, np.zeros_like(ranks), *rank_levels(ranks, n, risk / (2 * ranks.size)))
    lefts = np.append(lows, variable.span[0])[cut.left]
    rights = np.append(highs, variable.span[1])[cut.right]
    bins = _bins_around(variable, lefts, rights, recipe.resolution.few_values)
    first, last = np.searchsorted(bins.lo, lefts), np.searchsorted(bins.hi, rights, "right") - 1
    masses, means = _nominal(variable, bins, draws)
    band = Band.merged(first, last, cut.weight)
    return line_block(variable, bins, [band], masses, means, recipe.atoms)


def joint_block(
    variables: Sequence[NoiseVariable], bins: Sequence[Interval], draws: Draws, risk: float
) -> NoiseBlock:
    """Intervals on a grid of bins, for named noise or for variables that may be dependent.

    W is at most a bin's width, plus the whole extent for the mass that the intervals let move.
    """
    shape = tuple(each.hi.size for each in bins)
    size, axes = math.prod(shape), list(zip(variables, bins, strict=True))
    firsts, lasts = (
        [_bin_of(v, each, draws.values[v.name][end]) for v, each in axes] for end in (0, 1)
    )
    first, last = np.ravel_multi_index(firsts, shape), np.ravel_multi_index(lasts, shape)
    least = draws.tally(first, size, (first == last).astype(float))
    most = least if (first == last).all() else _touching(draws, firsts, lasts, shape)
    low, high = draws.chances(least, most, risk)
    middle = [_bin_of(v, each, draws.middle(v.name)) for v, each in axes]
    masses = _normalised(draws.tally(np.ravel_multi_index(middle, shape), size))
    variation = min(1.0, float(np.maximum(masses - low, 0).sum(axis=1).max()) + sum_error(size))
    used, places = masses.any(axis=0), np.unravel_index(np.arange(size), shape)
    boxes, points, distances = {}, {}, {}
    for (variable, each), at in zip(axes, places, strict=True):
        name, extent = variable.name, 1.0 if variable.names else float(each.hi[-1] - each.lo[0])
        boxes[name] = Interval(each.lo[at], each.hi[at])
        points[name] = _nominal(variable, each, draws)[1][at]
        distances[name] = up(float((each.hi - each.lo).max()) + extent * variation)
    sets = [Intervals(*ends) for ends in zip(low, high, strict=True)]
    atoms = {name: each[used] for name, each in points.items()}
    return NoiseBlock(boxes, draws.given, sets, masses, points, atoms, masses[:, used], distances)


def _touching(
    draws: Draws, firsts: list[Indices], lasts: list[Indices], shape: tuple[int, ...]
) -> Vector:
    """How many samples may lie in each bin: signed corners of their boxes, summed up."""
    padded = tuple(size + 1 for size in shape)
    corners = np.zeros((draws.class_count, math.prod(padded)))
    for beyond in itertools.product((False, True), repeat=len(shape)):
        places = [b + 1 if past else a for a, b, past in zip(firsts, lasts, beyond, strict=True)]
        at = np.ravel_multi_index(places, padded)
        corners += draws.tally(at, corners.shape[1], (-1.0) ** sum(beyond))
    total = corners.reshape(-1, *padded)
    for axis, size in enumerate(shape, 1):
        total = total.cumsum(axis).take(range(size), axis)
    return total.reshape(draws.class_count, -1)


def _order_statistics(values: Vector, counts: Indices, ranks: Indices) -> Vector:
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(counts[order]), ranks)]]


def _bins_around(variable: NoiseVariable, lefts: Vector, rights: Vector, few: int) -> Interval:
    """Bins such that each window is a run of them."""
    ends = np.unique(np.concatenate([lefts, rights]))
    finite = ends[np.isfinite(ends)]
    if variable.integer:
        inner = finite[(finite > variable.span[0]) & (finite < variable.span[1])]
        if inner.size and inner[-1] - inner[0] < few:
            finite = np.append(finite, np.arange(inner[0], inner[-1]))
        return bins_between(variable, variable.span, np.concatenate([finite - 1, finite]))
    # Tied samples pin a stretch of quantiles to one point, which gets a bin of its own.
    ends = np.sort(np.concatenate([ends, np.unique(lefts[lefts == rights])]))
    return Interval(ends[:-1], ends[1:])


def _bin_of(variable: NoiseVariable, bins: Interval, values: Vector) -> Indices:
    """A bin owns its upper end. A value between two discrete bins goes to the nearer."""
    cuts = bins.hi[:-1] if variable.continuous else -halfway(-bins.lo[1:], -bins.hi[:-1])
    return np.searchsorted(cuts, values)


def _nominal(variable: NoiseVariable, bins: Interval, draws: Draws) -> tuple[Vector, Vector]:
    """Each class's share of the samples in each bin, and a typical point of the bin."""
    middle = draws.middle(variable.name)
    at, size = _bin_of(variable, bins, middle), bins.hi.size
    counts = draws.tally(at, size)
    means = draws.tally(at, size, middle).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    return _normalised(counts), np.clip(np.round(means) if variable.integer else means, *bins)


def _normalised(counts: Vector) -> Vector:
    """A class that was never seen borrows the law of all the others."""
    counts = np.where(counts.any(axis=1, keepdims=True), counts, counts.sum(axis=0))
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))
