"""Tests of what a certificate assumes about its data. Each names what it found, or gives None.

Where the assumption holds, a test raises a false alarm with probability at most `level`, for any
sample size and any law, ties included.

The tests of noise are bets. Independent samples with one law in each group come in a random
order, so each has the mean of those in its group that are still to come. Betting on the
difference is fair, and multiplies the capital by 1/p with probability at most p (Markov's
inequality). Each pattern tried has its share of `level`, and only the likely ones are bet on.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector

LEVEL = 1 / 400

_LONGEST_LAG = 400
# Dependence too weak to show in this many rows changes a band's width by under 1%.
_ENOUGH_ROWS = 2**20
_STRETCH = 2**16
_PERIODS = 32
# The largest variance of one bet's gain. At 1 a bet could lose everything.
_BOLDEST = 0.6
# With fewer rows, a region's mean could lie anywhere in the outcome's range.
_FEWEST_IN_A_REGION = 16
_MOST_REGIONS = 2**17


def serial_dependence(
    samples: Vector,
    groups: Vector | None = None,
    episodes: Indices | None = None,
    level: float = LEVEL,
) -> str | None:
    """Whether a sample predicts a later one of its episode, beyond what their groups explain."""
    rows = np.arange(len(samples)) if episodes is None else np.argsort(episodes, kind="stable")
    if rows.size > _ENOUGH_ROWS:
        rows = rows[np.arange(rows.size) // _STRETCH % -(-rows.size // _ENOUGH_ROWS) == 0]
    if rows.size < 4:
        return None
    runs = np.zeros(rows.size, np.int64) if episodes is None else _numbered(episodes[rows])
    lengths = np.bincount(runs)
    lags = np.arange(1, 1 + min(_LONGEST_LAG, rows.size // 4, int(lengths.mean())))
    pairs = np.array([np.maximum(lengths - lag, 0).sum() for lag in lags])
    # Short lags are the likeliest. There are two scores, and two directions.
    hurdles = np.log(4 * lags * (1 / lags).sum() / level)
    # A gap after each episode keeps every lag within it.
    places = np.arange(rows.size) + (runs + 1) * lags.size
    length = 1 << int(places[-1]).bit_length()

    for score in _scores(samples[rows], None if groups is None else groups[rows]):
        spaced = np.zeros(length)
        spaced[places] = score.centred
        products = np.fft.irfft(np.abs(np.fft.rfft(spaced)) ** 2)[lags]
        margins = score.margins(products, pairs * score.variance, hurdles)
        likely = np.flatnonzero(margins > 0)
        # A cycle shows at each multiple of its length, and the first one names it.
        for tried in np.union1d(likely[:8], likely[margins[likely] == margins.max()]):
            stakes = np.sign(products[tried]) * spaced[places - lags[tried]]
            if score.wins(stakes, pairs[tried] * score.variance, hurdles[tried]):
                correlation = products[tried] / (pairs[tried] * score.variance)
                return (
                    f"the {score.name} of a sample depends on an earlier one at lag {lags[tried]} "
                    f"(rank correlation {np.clip(correlation, -1, 1):.2g})"
                )
    return None


def drift(samples: Vector, groups: Vector | None = None, level: float = LEVEL) -> str | None:
    """Whether one stretch of the samples differs from the rest, beyond what groups explain."""
    count = len(samples)
    if count < 4:
        return None
    edges = np.unique(np.linspace(0, count, _PERIODS + 1).astype(np.int64))
    # A stretch that runs to the end is the same contrast as the one before it.
    firsts, lasts = np.triu_indices(edges.size - 1, 1)
    sizes = edges[lasts] - edges[firsts]
    squares = sizes * (1 - sizes / count)
    # Half of the level goes to lasting changes. There are two scores, and two directions.
    hurdles = np.log(8 * np.where(firsts == 0, edges.size - 2, (firsts > 0).sum()) / level)

    for score in _scores(samples, groups):
        totals = np.append(0, np.cumsum(np.add.reduceat(score.centred, edges[:-1])))
        sums = totals[lasts] - totals[firsts]
        margins = score.margins(sums, squares, hurdles)
        best = margins.argmax()
        if margins[best] <= 0:
            continue
        first, last = edges[firsts[best]], edges[lasts[best]]
        stretch = np.zeros(count)
        stretch[first:last] = np.sign(sums[best])
        if score.wins(stretch - score.groups.mean_to_come(stretch), squares[best], hurdles[best]):
            return (
                f"the {score.name} of samples {first + 1:,} to {last:,} is "
                f"{'higher' if sums[best] > 0 else 'lower'} than that of the rest"
            )
    return None


def lipschitz_violation(
    positions: Vector,
    actions: Indices,
    outcomes: Vector,
    outcome_ranges: Vector,
    constant: float,
    repeats: Indices | None = None,
    level: float = LEVEL,
) -> str | None:
    """Whether the mean outcome differs between two regions by more than `constant` allows.

    Rows are compared only within a class of `actions`. Positions and outcomes both have the ℓ1
    metric, and each outcome lies in an interval of the given width. The means are bounded at
    every count at once, so any controller may have made the log.
    """
    if not len(positions):
        return None
    outcomes = outcomes.reshape(len(outcomes), -1)
    steepest, finding = constant, None
    for regions in _Regions.at_every_scale(positions, actions, outcomes, repeats):
        counts = regions.counts
        # Robbins's normal mixture of Hoeffding's martingales, two-sided.
        hurdle = math.log(outcomes.shape[1] / (level * regions.share))
        errors = np.sqrt((counts + 1) * (np.log1p(counts) + 2 * hurdle)) / (2 * counts)
        for first, second, distances in regions.neighbours():
            gaps = np.abs(regions.outcomes[first] - regions.outcomes[second])
            doubts = np.outer(errors[first] + errors[second], outcome_ranges)
            changes = np.maximum(gaps - doubts, 0).sum(axis=1)
            slopes = changes / distances
            if slopes.max(initial=0) > steepest:
                best = slopes.argmax()
                steepest = slopes[best]
                finding = (
                    f"under one action the mean changes by at least {changes[best]:.3g} between "
                    f"states {distances[best]:.3g} apart, which needs a constant of at least "
                    f"{steepest:.3g}, not {constant:g}"
                )
    return finding


def _numbered(labels: Vector) -> Indices:
    """Each label's place among the distinct ones."""
    least, span = labels.min(), np.ptp(labels.astype(np.float64, copy=False))
    if span <= labels.size and ((offsets := labels - least) == offsets.astype(np.int64)).all():
        offsets = offsets.astype(np.int64)
        places: Indices = (np.cumsum(np.bincount(offsets) > 0) - 1)[offsets]
        return places
    return np.unique(labels, return_inverse=True)[1]


class _Groups:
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

    @cached_property
    def _order(self) -> Indices:
        # numpy sorts short integers in linear time.
        return np.argsort(self.labels.astype(np.min_scalar_type(self.sizes.size)), kind="stable")


class _Score:
    """A whole number for each sample, less its group's mean. A constant group gets exactly 0."""

    def __init__(self, name: str, values: Vector, groups: _Groups) -> None:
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


def _scores(samples: Vector, groups: Vector | None) -> Iterator[_Score]:
    """Ranks, then their distances from the middle: those of the two that vary within a group."""
    grouping = _Groups(np.zeros(len(samples), np.int64) if groups is None else _numbered(groups))
    places = _numbered(samples)
    ties = np.bincount(places)
    size = _Score("size", (2.0 * np.cumsum(ties) - ties)[places], grouping)
    if size.variance:
        yield size
        spread = _Score("spread", np.rint(np.abs(size.centred)), grouping)
        if spread.variance:
            yield spread


class _Regions:
    """The well visited cells of one grid, for each class of action.

    Cell widths are powers of two and edges are their multiples, so the data only choose among
    grids that were fixed beforehand. Each has a share of the level that falls with the size of
    its exponents, and the j-th cell to be visited has 1/(j(j+1)) of that.
    """

    def __init__(self, keys: Indices, sums: Vector, exponents: Indices, bits: int) -> None:
        axes = exponents.size
        self.share = float(np.prod(0.25 / (1.0 + np.abs(exponents)) ** 2))
        self.share /= keys.size * (keys.size + 1)
        visited = sums[:, 0] >= _FEWEST_IN_A_REGION
        self._keys, self._bits, self.counts = keys[visited], bits, sums[visited, 0]
        means = sums[visited, 1:] / self.counts[:, None]
        self._centres, squares, self.outcomes = np.split(means, [axes, 2 * axes], axis=1)
        self._variances = np.maximum(squares - self._centres**2, 0)

    @classmethod
    def at_every_scale(
        cls, positions: Vector, actions: Indices, outcomes: Vector, repeats: Indices | None
    ) -> Iterator["_Regions"]:
        axes = np.reshape(positions, (len(positions), -1)).T
        weights = np.ones(len(positions)) if repeats is None else repeats.astype(np.float64)
        keys = _numbered(actions)
        room = min(_MOST_REGIONS, weights.sum() / _FEWEST_IN_A_REGION) / (keys.max() + 1)
        depth = int(np.clip(math.log2(max(room, 1)) / len(axes), 2, 10))
        bits = depth + 1
        exponents = np.array([math.frexp(np.ptp(axis))[1] for axis in axes])
        shifted = [
            axis - np.ldexp(np.floor(np.ldexp(axis.min(), -exponent)), exponent)
            for axis, exponent in zip(axes, exponents, strict=True)
        ]
        for axis, exponent in zip(shifted, exponents, strict=True):
            cells = (axis * math.ldexp(1, int(depth - exponent))).astype(np.int64)
            keys = keys << bits | np.minimum(cells, 2**bits - 1)

        def columns() -> Iterator[Vector]:
            yield weights
            yield from (weights * axis for axis in shifted)
            yield from (weights * axis**2 for axis in shifted)
            yield from (weights * (outcome - outcome[0]) for outcome in outcomes.T)

        keys, sums = _merged(keys, columns())
        lowest_bits = sum(1 << bits * axis for axis in range(len(axes)))
        for halvings in range(depth):
            yield cls(keys, sums, exponents - depth + halvings, bits)
            # Each axis's field is halved, and the class above them stays.
            fields = keys & (1 << bits * len(axes)) - 1
            keys, sums = _merged(keys - fields + ((fields & ~lowest_bits) >> 1), iter(sums.T))

    def neighbours(self) -> Iterator[tuple[Indices, Indices, Vector]]:
        """Pairs of regions a few cells apart on one axis, and a bound on their mean distance."""
        keys, axes = self._keys, self._centres.shape[1]
        for axis in range(axes):
            shift = self._bits * (axes - 1 - axis)
            for cells in (1, 2, 3, 4, 6, 8):
                wanted = keys + (cells << shift)
                found = np.minimum(np.searchsorted(keys, wanted), keys.size - 1)
                on_grid = (keys >> shift) % 2**self._bits + cells < 2**self._bits
                first = np.flatnonzero(on_grid & (keys[found] == wanted))
                second = found[first]
                scatter = self._variances[first] + self._variances[second]
                # On this axis one region lies wholly before the other.
                scatter[:, axis] = 0
                squares = (self._centres[first] - self._centres[second]) ** 2 + scatter
                yield first, second, np.maximum(np.sqrt(squares).sum(axis=1), 1e-300)


def _merged(keys: Indices, columns: Iterator[Vector]) -> tuple[Indices, Vector]:
    """The distinct keys in order, and each column's sum for each."""
    places = _numbered(keys)
    distinct = np.empty(places.max() + 1, np.int64)
    distinct[places] = keys
    return distinct, np.column_stack([np.bincount(places, column) for column in columns])
