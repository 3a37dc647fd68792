"""Sets of laws for named noise, and for variables that may be dependent.

Each holds the true law except with the probability that it is handed.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.noise.blocks import NoiseBlock
from wmdp_engine.trusted.noise.draws import Draws, bin_of, bins_between, normalised
from wmdp_engine.trusted.noise.sampled import fixed_bins
from wmdp_engine.trusted.rounding import sum_error, up
from wmdp_engine.trusted.uncertainty.intervals import Intervals
from wmdp_engine.trusted.uncertainty.margins import Margin, WithMargins


def joint_block(
    variables: Sequence[NoiseVariable], bins: Sequence[Interval], draws: Draws, risk: float
) -> NoiseBlock:
    """Intervals on a grid of bins.

    W is at most a bin's width, plus the whole extent for the mass that the intervals let move.
    """
    shape = tuple(each.hi.size for each in bins)
    size, axes = math.prod(shape), list(zip(variables, bins, strict=True))
    firsts, lasts = (
        [bin_of(v, each, draws.values[v.name][end]) for v, each in axes] for end in (0, 1)
    )
    first, last = np.ravel_multi_index(firsts, shape), np.ravel_multi_index(lasts, shape)
    least = draws.tally(first, size, (first == last).astype(float))
    most = least if (first == last).all() else _touching(draws, firsts, lasts, shape)
    low, high = draws.chances(least, most, risk)
    masses = _masses(variables, bins, draws)
    variation = min(1.0, float(np.maximum(masses - low, 0).sum(axis=1).max()) + sum_error(size))
    used, places = masses.any(axis=0), np.unravel_index(np.arange(size), shape)
    boxes, points, distances = {}, {}, {}
    for (variable, each), at in zip(axes, places, strict=True):
        name, extent = variable.name, 1.0 if variable.names else float(each.hi[-1] - each.lo[0])
        boxes[name] = Interval(each.lo[at], each.hi[at])
        points[name] = draws.nominal(variable, each)[1][at]
        distances[name] = up(float((each.hi - each.lo)[at[used]].max()) + extent * variation)
    sets = [Intervals(*ends) for ends in zip(low, high, strict=True)]
    atoms = {name: each[used] for name, each in points.items()}
    return NoiseBlock(boxes, draws.given, sets, masses, points, atoms, masses[:, used], distances)


def margined_block(
    variables: Sequence[NoiseVariable],
    margins: Sequence[NoiseBlock],
    cells: Sequence[Interval],
    draws: Draws,
    risk: float,
) -> NoiseBlock:
    """On the product of the variables' own bins: their own sets, and intervals on coarser cells."""
    coarse = joint_block(variables, cells, draws, risk)
    bins = [margin.bins[each.name] for each, margin in zip(variables, margins, strict=True)]
    shape = tuple(each.hi.size for each in bins)
    places, boxes, points = np.unravel_index(np.arange(math.prod(shape)), shape), {}, {}
    for variable, margin, own, at in zip(variables, margins, bins, places, strict=True):
        boxes[variable.name] = Interval(own.lo[at], own.hi[at])
        points[variable.name] = margin.points[variable.name][at]
    touched = [_touched(own, cell) for own, cell in zip(bins, cells, strict=True)]
    sets = [
        WithMargins(
            inner,
            [Margin(m.sets[c], m.masses[c], *run) for m, run in zip(margins, touched, strict=True)],
        )
        for c, inner in enumerate(coarse.sets)
    ]
    masses = _masses(variables, bins, draws)
    return replace(coarse, bins=boxes, sets=sets, masses=masses, points=points)


def _touched(own: Interval, cells: Interval) -> tuple[Indices, Indices]:
    """A band that was counted on the cells themselves gives a shared end to the same one."""
    if own is cells:
        return np.arange(own.hi.size), np.arange(own.hi.size) + 1
    return np.searchsorted(own.hi, cells.lo), np.searchsorted(own.lo, cells.hi, "right")


def zoomed(variable: NoiseVariable, draws: Draws, recipe: Recipe) -> tuple[Interval, float]:
    """Equal cells on the narrowest stretch that holds the samples, and that stretch's share of α.

    The stretches are fixed beforehand: 2^−k of the range long, and starting at a multiple of a
    quarter of that. There are 4·2^k − 3 for each k, and they share 1/((k + 1)(k + 2)).
    """
    count, (low, high) = recipe.bins[variable.name], variable.span
    if variable.values or variable.count <= count or math.isinf(high - low):
        return fixed_bins(variable, count, recipe.resolution), 1.0
    middle, start, width, zoom = draws.middle(variable.name), low, high - low, 0
    least, most = middle.min(), middle.max()
    for deeper in range(1, 40):
        step = (high - low) / 2 ** (deeper + 2)
        first = low + step * min(max(math.ceil((least - low) / step) - 1, 0), 4 * 2**deeper - 4)
        if not least < most <= first + 4 * step or (variable.integer and 8 * step < count):
            break
        start, width, zoom = first, 4 * step, deeper
    # With no levels the cells are the bins, so the two beyond the stretch must fit in the count.
    inner = count if variable.name in recipe.levels else count - 2
    if inner * 2**zoom <= count:
        start, width, zoom, inner = low, high - low, 0, count
    cells = bins_between(variable, variable.span, np.linspace(start, start + width, inner + 1))
    return cells, 1 / ((zoom + 1) * (zoom + 2) * (4 * 2**zoom - 3))


def _masses(variables: Sequence[NoiseVariable], bins: Sequence[Interval], draws: Draws) -> Vector:
    shape = tuple(each.hi.size for each in bins)
    at = [bin_of(v, each, draws.middle(v.name)) for v, each in zip(variables, bins, strict=True)]
    return normalised(draws.tally(np.ravel_multi_index(at, shape), math.prod(shape)))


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
