"""Tests of independent samples with one law: against earlier samples, time, and a state.

Each gives what it found, or None. They are the bets of `bets.py`, so where the assumption holds a
test finds something with probability at most `level`. Each pattern tried has its share of `level`,
and only the likely ones are bet on.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wmdp_engine.choosing.bets import LEVEL, Aspect, Score, Series, numbered
from wmdp_engine.choosing.steepness import lipschitz_violation
from wmdp_engine.choosing.subsets import LONGEST_LAG, State, Subset, period_of, subsets_at
from wmdp_engine.trusted.arrays import Indices, Vector

__all__ = ["drift", "lipschitz_violation", "serial_dependence"]

# Dependence too weak to show in this many rows changes a band's width by under 1%.
_ENOUGH_ROWS = 2**20
_STRETCH = 2**16
_PERIODS = 32
_MOST_STAKES = 2**24
_ENOUGH_TO_RANK_AMONG = 2**10


@dataclass(frozen=True)
class Echo:
    aspect: Aspect
    lag: int
    correlation: float


@dataclass(frozen=True)
class Contrast:
    """Some rows differ from the rest."""

    aspect: Aspect
    subset: Subset
    higher: bool


def find_echo(series: Series, level: float) -> Echo | None:
    """Whether a sample predicts a later one of its episode, beyond what their classes explain."""
    episodes = series.episodes
    rows = np.arange(series.size) if episodes is None else np.argsort(episodes, kind="stable")
    if (rows := _enough(rows)).size < 4:
        return None
    runs = np.zeros(rows.size, np.int64) if episodes is None else numbered(episodes[rows])
    lengths = np.bincount(runs)
    lags = np.arange(1, 1 + min(LONGEST_LAG, rows.size // 4, int(lengths.mean())))
    pairs = np.array([np.maximum(lengths - lag, 0).sum() for lag in lags])
    # Short lags are the likeliest. There are two scores, and two directions.
    hurdles = np.log(4 * lags * (1 / lags).sum() / level)
    # A gap after each episode keeps every lag within it.
    places = np.arange(rows.size) + (runs + 1) * lags.size
    length = 1 << int(places[-1]).bit_length()

    for score in series.at(rows).scores():
        spaced = np.zeros(length)
        spaced[places] = score.centred
        products = np.fft.irfft(np.abs(np.fft.rfft(spaced)) ** 2)[lags]
        margins = score.margins(products, pairs * score.variance, hurdles)
        likely = np.flatnonzero(margins > 0)
        # A cycle shows at each multiple of its length, and the first one names it.
        for tried in np.union1d(likely[:8], likely[margins[likely] == margins.max()]):
            stakes = np.sign(products[tried]) * spaced[places - lags[tried]]
            if score.wins(stakes, pairs[tried] * score.variance, hurdles[tried]):
                correlation = np.clip(products[tried] / (pairs[tried] * score.variance), -1, 1)
                return Echo(score.name, int(lags[tried]), float(correlation))
    return None


def find_period(series: Series, level: float) -> Contrast | None:
    """Whether one stretch of the samples differs from the rest, beyond what classes explain."""
    if (count := series.size) < 4:
        return None
    edges = np.unique(np.linspace(0, count, _PERIODS + 1).astype(np.int64))
    # A stretch that runs to the end is the same contrast as the one before it.
    firsts, lasts = np.triu_indices(edges.size - 1, 1)
    sizes = edges[lasts] - edges[firsts]
    squares = sizes * (1 - sizes / count)
    # Half of the level goes to lasting changes. There are two scores, and two directions.
    hurdles = np.log(8 * np.where(firsts == 0, edges.size - 2, (firsts > 0).sum()) / level)

    for score in series.scores():
        totals = np.append(0, np.cumsum(np.add.reduceat(score.centred, edges[:-1])))
        sums = totals[lasts] - totals[firsts]
        margins = score.margins(sums, squares, hurdles)
        best = margins.argmax()
        if margins[best] <= 0:
            continue
        first, last = int(edges[firsts[best]]), int(edges[lasts[best]])
        stretch = np.zeros(count)
        stretch[first:last] = np.sign(sums[best])
        if score.wins(stretch - score.groups.mean_to_come(stretch), squares[best], hurdles[best]):
            return Contrast(score.name, period_of(first, last), bool(sums[best] > 0))
    return None


def sharpened(series: Series, found: Contrast) -> Contrast:
    """The period's ends, each moved to the row that sets it apart best."""
    centred, count = _score(series, found.aspect).centred, series.size
    if found.aspect == "size":
        # Ranks close the gap between two levels, so values place the step better.
        values = series.values.clip(*np.quantile(series.values, [0.01, 0.99]))
        values = values - series.groups.mean(values)
        if values[found.subset.rows].sum() * centred[found.subset.rows].sum() > 0:
            centred = values
    totals = np.append(0, np.cumsum(centred)) * (1 if found.higher else -1)
    first, last = found.subset.ends

    def apart(firsts: Indices | int, lasts: Indices | int) -> int:
        sizes = np.asarray(lasts - firsts)
        return int(((totals[lasts] - totals[firsts]) / np.sqrt(sizes * (count - sizes))).argmax())

    last = first + 1 + apart(first, np.arange(first + 1, count))
    first = first and apart(np.arange(last), last)
    return Contrast(found.aspect, period_of(first, last), found.higher)


def outlasts_echoes(series: Series, found: Contrast, level: float) -> bool:
    """Whether a period differs by more than the persistence on either side of its ends explains."""
    inside = np.zeros(series.size)
    inside[found.subset.rows] = 1
    split, centred = series.split_by(inside), _score(series, found.aspect).centred
    left, reach = centred - split.groups.mean(centred), math.isqrt(series.size)
    # The variance of long sums, from that of the sums of a few neighbours.
    totals = np.append(0, np.cumsum(left))
    variance = 2 * np.square(totals[reach:] - totals[:-reach]).mean() / reach
    hurdle = math.log(_PERIODS**2 / level)
    return bool((centred @ inside) ** 2 > 2 * hurdle * variance * series.size * inside.var())


def find_link(series: Series, state: State, level: float) -> Contrast | None:
    """Whether a state predicts the sample of its own row, beyond what the classes explain.

    The state may follow earlier samples, as a forecast does. Its later values then betray the
    present sample, so each stake reads the state's history only up to its own row.
    """
    rows = _enough(np.flatnonzero(np.isfinite(state.values)))
    rows = rows[: _MOST_STAKES // (2 + len(state.levels))]
    if rows.size < 4:
        return None
    held = series.at(rows)
    scores, shares = list(held.scores()), 4 * state.ordered + 2 * bool(state.levels)
    for share, pattern in _patterns(state, state.values[rows]):
        stakes = pattern - held.groups.mean_so_far(pattern)
        stakes /= np.sqrt(np.cumsum(stakes**2) / np.arange(1, rows.size + 1)) + 1e-6
        # There are two scores, and two directions.
        hurdle = math.log(4 * shares / (share * level))
        for score in scores:
            total = float(stakes @ score.centred)
            likely = total**2 > rows.size * score.variance * hurdle
            if likely and score.wins(np.sign(total) * stakes, rows.size, hurdle):
                centred = np.zeros(series.size)
                centred[rows] = score.centred
                if subsets := list(subsets_at(state)):
                    most = max(subsets, key=lambda s: centred[s.rows].sum() ** 2 / s.rows.size)
                    return Contrast(score.name, most, bool(centred[most.rows].sum() > 0))
    return None


def serial_dependence(
    samples: Vector,
    groups: Vector | None = None,
    episodes: Indices | None = None,
    level: float = LEVEL,
) -> str | None:
    """`find_echo` on bare arrays."""
    if (echo := find_echo(Series(samples, groups, episodes), level)) is None:
        return None
    return (
        f"the {echo.aspect} of a sample depends on an earlier one at lag {echo.lag} "
        f"(rank correlation {echo.correlation:.2g})"
    )


def drift(samples: Vector, groups: Vector | None = None, level: float = LEVEL) -> str | None:
    """`find_period` on bare arrays."""
    if (found := find_period(Series(samples, groups), level)) is None:
        return None
    first, last = found.subset.ends
    return (
        f"the {found.aspect} of samples {first + 1:,} to {last:,} is "
        f"{'higher' if found.higher else 'lower'} than that of the rest"
    )


def _score(series: Series, aspect: Aspect) -> Score:
    return next(score for score in series.scores() if score.name == aspect)


def _enough(rows: Indices) -> Indices:
    if rows.size <= _ENOUGH_ROWS:
        return rows
    return np.asarray(rows[np.arange(rows.size) // _STRETCH % -(-rows.size // _ENOUGH_ROWS) == 0])


def _patterns(state: State, values: Vector) -> Iterator[tuple[float, Vector]]:
    """Ways in which a law may follow a state, each with its weight."""
    if state.ordered:
        ranks = _ranks_so_far(values)
        yield 3, ranks
        yield 1, np.abs(ranks - 0.5)
    for value in state.levels:
        yield 2 / len(state.levels), (values == value) * 1.0


def _ranks_so_far(values: Vector) -> Vector:
    """Each value's place among earlier ones, from 0 to 1."""
    ranks, start = np.full(values.size, 0.5), 2
    while start < values.size:
        end, step = start + 1 + start // 8, 1 + start // _ENOUGH_TO_RANK_AMONG
        earlier, own = np.sort(values[:start:step]), values[start:end]
        places = earlier.searchsorted(own, "left") + earlier.searchsorted(own, "right")
        ranks[start:end], start = places / (2 * earlier.size), end
    return ranks
