"""Samples that are only known to be at least their recorded value.

Such a sample is the interval from that value to the top of the range. The bands read its two ends,
so they hold whatever decided the censoring. The guesses here shape the nominal law alone.
"""

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.noise.draws import Draws


def guessed(variable: NoiseVariable, draws: Draws) -> Vector:
    low, high = draws.values[variable.name]
    guesses = np.array(low, dtype=float)
    for rows in draws.rows_by_class():
        if (hidden := low[rows] < high[rows]).any():
            guesses[rows[hidden]] = _beyond(guesses[rows], hidden, draws.counts[rows])
    return np.asarray(
        np.minimum(np.floor(guesses) if variable.whole else guesses, variable.span[1])
    )


def _beyond(values: Vector, hidden: Mask, counts: Indices) -> Vector:
    """Evenly spread quantiles of Kaplan and Meier's law, each given that it is at least its record.

    Past the largest record, the law goes on at the hazard that it had just before.
    """
    points, at = np.unique(values, return_inverse=True)
    seen = np.bincount(at, counts * ~hidden)
    later = np.cumsum(np.bincount(at, counts)[::-1])[::-1] - np.bincount(at, counts)
    survival = np.cumprod(1 - seen / np.maximum(seen + later, 1))
    before = np.append(1.0, survival[:-1])
    # Multiples of the golden ratio spread evenly over any run of rows.
    spread = (np.arange(1, np.count_nonzero(hidden) + 1) * (5**0.5 - 1) / 2) % 1
    wanted = before[at[hidden]] * spread
    reached = np.searchsorted(-survival, -wanted)
    inside: Vector = points[np.minimum(reached, points.size - 1)]
    if not (left := survival[-1]):
        return inside
    start = max(int(np.count_nonzero(before >= min(2 * left, 1.0))) - 1, 0)
    fall = np.log(before[start] / left)
    scale = (points[-1] - points[start]) / fall if fall > 0 else abs(points[-1]) / 2
    excess = scale * np.log(np.maximum(left / wanted, 1.0))
    return np.asarray(inside + excess)
