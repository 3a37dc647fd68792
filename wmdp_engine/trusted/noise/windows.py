"""From windows on a law's quantiles to a band on bins.

The windows carry all that is statistical. They are rounded outward onto the bins, so the bins may
be chosen from the data in any way.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.noise.blocks import NoiseBlock, line_block
from wmdp_engine.trusted.noise.draws import Draws, bins_between, own_bins
from wmdp_engine.trusted.uncertainty.bands import Band, segments


class Windows(NamedTuple):
    """The quantiles of each stretch of levels lie from its left to its right end. Both rise."""

    lefts: Vector
    rights: Vector
    weights: Vector

    @classmethod
    def of(cls, variable: NoiseVariable, values: Interval, below: Vector, above: Vector) -> Self:
        """From Q(t) ≤ values.hi[i] for t ≤ below[i], and Q(t) ≥ values.lo[i] for t > above[i]."""
        cut = segments(1, np.zeros(below.size, np.int64), below, above)
        lefts = np.append(values.lo, variable.span[0])[cut.left]
        return cls(lefts, np.append(values.hi, variable.span[1])[cut.right], cut.weight)


def windowed_block(
    variable: NoiseVariable,
    by_class: Sequence[Windows],
    draws: Draws,
    recipe: Recipe,
    most_ends: int | None = None,
) -> NoiseBlock:
    """Past `most_ends` distinct ends, the windows share some of them."""
    if most_ends is not None:
        by_class = _sharing_ends(by_class, most_ends)
    lefts, rights, _ = (np.concatenate(each) for each in zip(*by_class, strict=True))
    few = most_ends or recipe.resolution.few_values
    bins = own_bins(variable) if variable.values else _around(variable, lefts, rights, few)
    if pieces := recipe.top_bins.get(variable.name):
        bins = _with_top_cut(variable, bins, pieces)
    bands = [
        Band.merged(
            np.searchsorted(bins.lo, each.lefts),
            np.searchsorted(bins.hi, each.rights, "right") - 1,
            each.weights,
        )
        for each in by_class
    ]
    return line_block(variable, bins, bands, *draws.nominal(variable, bins), recipe.atoms)


def _sharing_ends(by_class: Sequence[Windows], most: int) -> Sequence[Windows]:
    """The ends that are kept lie evenly among all, so one that many windows share stays."""
    ends = np.sort(np.concatenate([end for each in by_class for end in each[:2]]))
    distinct = np.unique(ends)
    if distinct.size <= most + 2:
        return by_class
    inner = ends[(ends > ends[0]) & (ends < ends[-1])]
    kept = np.union1d(inner[np.arange(most) * (inner.size - 1) // max(most - 1, 1)], ends[[0, -1]])
    return [
        Windows(
            kept[np.searchsorted(kept, lefts, "right") - 1],
            kept[np.searchsorted(kept, rights)],
            weights,
        )
        for lefts, rights, weights in by_class
    ]


def _around(variable: NoiseVariable, lefts: Vector, rights: Vector, few: int) -> Interval:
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


def _with_top_cut(variable: NoiseVariable, bins: Interval, pieces: int) -> Interval:
    """Censoring leaves much mass in the last bin, and an enclosure over all its width is loose."""
    low, high = bins.lo[-1], bins.hi[-1]
    if not (np.isfinite(high - low) and low < high):
        return bins
    top = bins_between(
        variable, (low, high), low + (high - low) * np.linspace(0, 1, pieces + 1) ** 2
    )
    return Interval(np.append(bins.lo[:-1], top.lo), np.append(bins.hi[:-1], top.hi))
