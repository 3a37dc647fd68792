"""Marks that recording leaves in data: a pile at a cap, and rows that were pasted twice.

Any law can be drawn from independently, so a pile contradicts only a shape. The test finds one with
probability at most `level` if the masses of the law's values do not rise at the last one, or are
log-concave, as those of Bernoulli, binomial and Poisson laws are; and never if no value repeats.

Whatever the law of each class, a given stretch has at most the probability that its own frequencies
assign to it. So a copy is found by chance with probability at most `level`, in closed loop too.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, xlogy

from wmdp_engine.choosing.bets import numbered
from wmdp_engine.trusted.arrays import Indices, Mask, Vector

_BLOCKS = (1, 2, 4, 16)
# A second pile only withholds a patch, so less evidence will do.
_SUSPICION = 0.02
_MOST_PEAKS = 100
_SHORTEST_COPY = 8
_CANDIDATES = 4
_MOST_WINDOWS = 2**17
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Pile:
    value: float
    count: int
    next_value: float
    next_count: int
    alone: bool
    """Whether no lower value looks like a cap too."""


@dataclass(frozen=True)
class Copy:
    source: int
    start: int
    length: int


def find_pile(values: Vector, repeats: Indices, level: float) -> Pile | None:
    """Whether the step up to the largest value is steeper than the steps below it allow."""
    if not values.size or repeats[values == values.max()].sum() < -math.log2(level):
        return None
    distinct, places = np.unique(values, return_inverse=True)
    counts = np.bincount(places, repeats)[::-1]
    if not _piled(counts, level):
        return None
    peaks = 1 + np.flatnonzero(counts[1:-1] - counts[2:] > 3 * np.sqrt(counts[1:-1] + counts[2:]))
    alone = not any(
        _piled(counts[at:], _SUSPICION)
        or (at > 1 and counts[at] > 2 * counts[[at - 1, at + 1]].max())
        for at in peaks[:_MOST_PEAKS]
    )
    return Pile(float(distinct[-1]), int(counts[0]), float(distinct[-2]), int(counts[1]), alone)


def find_copy(
    drawn: Sequence[Vector], known: Sequence[Vector], censored: Mask | None, level: float
) -> Copy | None:
    """A stretch that repeats an earlier one beyond all chance. The `known` columns make classes."""
    if (count := drawn[0].size) < 2 * _SHORTEST_COPY:
        return None
    rows, classes = _fingerprints([*known, *drawn], count), _fingerprints(known, count)
    hurdle = math.log(count**2 / (2 * level))
    for source, start in _equal_windows(rows):
        copy = _extended(rows, source, start)
        own = np.arange(copy.source, copy.source + copy.length)
        if censored is not None:
            own = own[~censored[own] & ~censored[own + start - source]]
        # Long runs of one value are persistence, and no sign of a copy.
        changing = own[rows[own] != rows[own - 1]]
        if min(_surprise(rows[at], classes[at]) for at in (own, changing)) > hurdle:
            return copy
    return None


def _piled(counts: Vector, level: float) -> bool:
    """The counts run from the largest value down."""
    if not (blocks := [size for size in _BLOCKS if 2 * size < counts.size]):
        return False
    risk = level / (2 * len(blocks))
    # Under log-concavity the last ratio is the least, so it is at most the mean of those below.
    inverse = max(
        _least_ratio(counts[1 + k : 1 + 2 * k].sum(), counts[1 : 1 + k].sum(), risk) ** (1 / k)
        for k in blocks
    )
    return bool(_least_ratio(counts[0], counts[1], level / 2) * min(inverse, 1) > 1)


def _least_ratio(first: float, second: float, risk: float) -> float:
    """Clopper and Pearson's lower bound on the ratio of two masses."""
    share = float(betaincinv(first, second + 1, risk))
    return share / max(1 - share, 1e-300)


def _stirred(hashes: Vector) -> Vector:
    return np.asarray((hashes ^ hashes >> np.uint64(32)) * _MIXER)


def _fingerprints(columns: Sequence[Vector], count: int) -> Indices:
    """Equal for equal rows. Numbering the rows would take a sort."""
    hashes: Vector = np.zeros(count, np.uint64)
    for column in columns:
        hashes = _stirred(hashes + (column + 0.0).view(np.uint64))
    return hashes.view(np.int64)


def _equal_windows(rows: Indices) -> Iterator[tuple[int, int]]:
    """For each width in turn, the starts of the most varied windows that come twice."""
    changed = np.append(True, rows[1:] != rows[:-1])
    hashes, width, changes = rows.astype(np.uint64), 1, np.cumsum(changed)
    while 4 * width <= rows.size:
        hashes = _stirred(hashes[:-width]) + hashes[width:]
        if (width := 2 * width) < _SHORTEST_COPY:
            continue
        starts = np.flatnonzero(changed[: hashes.size])
        if (thinning := starts.size // _MOST_WINDOWS) > 1:
            # Chosen by their content, so that a window and its copy are kept together.
            starts = starts[hashes[starts] * _MIXER < np.uint64(2**64 // thinning)]
        _, first, same = np.unique(hashes[starts], return_index=True, return_inverse=True)
        sources = starts[first[same]]
        if not (twice := np.flatnonzero(starts - sources >= width)).size:
            if thinning <= 1 or width > 16 * _SHORTEST_COPY:
                return
            continue  # a few short windows may all have been thinned out
        variety = changes[starts[twice] + width - 1] - changes[starts[twice]]
        for each in twice[np.argsort(-variety, kind="stable")[:_CANDIDATES]]:
            yield int(sources[each]), int(starts[each])


def _extended(rows: Indices, source: int, start: int) -> Copy:
    """As far as the two stretches agree, without overlapping."""
    offset = start - source
    breaks = np.concatenate([[-1], np.flatnonzero(rows[:-offset] != rows[offset:])])
    breaks = np.append(breaks, rows.size - offset)
    after = int(breaks.searchsorted(source))
    first = int(breaks[after - 1]) + 1
    return Copy(first, first + offset, min(int(breaks[after]) - first, offset))


def _surprise(rows: Indices, classes: Indices) -> float:
    """Minus the logarithm of the largest probability that any laws give these rows."""
    if not rows.size:
        return 0.0
    each, together = np.bincount(numbered(rows)), np.bincount(numbered(classes))
    return float(xlogy(together, together).sum() - xlogy(each, each).sum())
