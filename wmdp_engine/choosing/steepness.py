"""Testing a log against its Lipschitz constants.

Where a constant holds, the test finds something with probability at most `level`, for any sample
size and under any controller.
"""

import math
from collections.abc import Iterator

import numpy as np

from wmdp_engine.choosing.bets import LEVEL, numbered
from wmdp_engine.trusted.arrays import Indices, Vector

# With fewer rows, a region's mean could lie anywhere in the outcome's range.
_FEWEST_IN_A_REGION = 16
_MOST_REGIONS = 2**17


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
        keys = numbered(actions)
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
    places = numbered(keys)
    distinct = np.empty(places.max() + 1, np.int64)
    distinct[places] = keys
    return distinct, np.column_stack([np.bincount(places, column) for column in columns])
