"""The band of a noise that drifts: it holds every future step's law, whatever has happened.

The intervals for any stopping time bound the average of the samples' conditional laws, at each
threshold that was fixed beforehand. A drift r says that each future quantile is within r of that
average law's, so every window widens by r.

The thresholds are lattices of 2^d points on the range, for each d of a fixed ladder. α is shared
over all their points, so the data may pick those to be read. Nothing here depends on r but the
widening, so the bands of all drifts hold on one event.
"""

import math

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.conventions import LATTICE_DEPTHS
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.noise.blocks import NoiseBlock
from wmdp_engine.trusted.noise.draws import Draws, order_statistics, own_bins, ranks_at
from wmdp_engine.trusted.noise.sampled import takes_few_values
from wmdp_engine.trusted.noise.windows import Windows, windowed_block
from wmdp_engine.trusted.rounding import chance_down, sum_down, sum_error, sum_up
from wmdp_engine.trusted.uncertainty.confidence import anytime


def drifting_block(
    variable: NoiseVariable, draws: Draws, risk: float, recipe: Recipe
) -> NoiseBlock:
    assert variable.drift is not None and draws.any_time
    levels = recipe.levels.get(variable.name, [])
    if variable.values or (not levels and takes_few_values(variable, recipe.resolution)):
        bins = own_bins(variable)
        cuts = Interval(bins.lo[1:], bins.hi[:-1])
        chances = draws.chances(*draws.at_most(variable, bins), risk)
    else:
        cuts, chances = _on_lattices(variable, draws, np.array(recipe.levels[variable.name]), risk)
    # F rises, so a bound at one cut also serves those on one side of it.
    floors = np.maximum.accumulate(chances[0], axis=1)
    ceilings = np.minimum.accumulate(chances[1][:, ::-1], axis=1)[:, ::-1]
    shift = _shifted_whole if variable.whole else _shifted
    by_class = [
        shift(variable, cuts, *ends, variable.drift) for ends in zip(floors, ceilings, strict=True)
    ]
    return windowed_block(variable, by_class, draws, recipe, len(levels) or None)


def _on_lattices(
    variable: NoiseVariable, draws: Draws, levels: Vector, risk: float
) -> tuple[Interval, tuple[Vector, Vector]]:
    """Cuts, and bounds on the probability below each. No value lies between its `hi` and `lo`."""
    ranks = ranks_at(levels, int(draws.counts.sum()))
    ends = draws.values[variable.name]
    near = np.concatenate([order_statistics(end, draws.counts, ranks) for end in ends])
    near = near[np.isfinite(near)]
    (low, high), share = _finite_range(variable, near)
    visits = np.bincount(draws.classes, draws.counts, draws.class_count)[:, None]
    found = []
    for depth in LATTICE_DEPTHS:
        width = (high - low) / 2**depth
        above = np.ceil((near - low) / width) if width > 0 else np.zeros(1)
        cuts = low + width * np.clip(np.append(above - 1, above), 0, 2**depth - 1)
        cuts = np.unique(np.floor(cuts) if variable.integer else cuts)
        cuts = cuts[(cuts >= variable.span[0]) & (cuts < variable.span[1])]
        each = risk * share / (len(LATTICE_DEPTHS) * 2**depth * 2 * draws.class_count)
        most, least = (
            draws.tally(np.searchsorted(cuts, end), cuts.size + 1).cumsum(axis=1)[:, :-1]
            / np.maximum(visits, 1)
            for end in ends
        )
        found.append((cuts, anytime(least, visits, each)[0], anytime(most, visits, each)[1]))
    cuts, least, most = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
    order = np.argsort(cuts, kind="stable")
    beyond = sum_down(cuts[order], np.array(float(variable.integer)))
    return Interval(beyond, cuts[order]), (least[:, order], most[:, order])


def _finite_range(variable: NoiseVariable, near: Vector) -> tuple[tuple[float, float], float]:
    """An open end is cut at ±2^s. The shares of α sum to less than 1 over every whole s."""
    low, high = variable.span
    if math.isfinite(high - low):
        return (low, high), 1.0
    power = math.frexp(float(np.abs(near).max()))[1]
    reach = math.ldexp(1.0, power)
    return (max(low, -reach), min(high, reach)), 1 / (2 * (abs(power) + 1) * (abs(power) + 2))


def _shifted(
    variable: NoiseVariable, cuts: Interval, least: Vector, most: Vector, drift: float
) -> Windows:
    lefts, rights, weights = Windows.of(variable, cuts, least, most)
    if variable.values:
        # As floats, 0.4 − 0.3 is above 0.1, yet a drift of 0.3 is meant to reach from 0.4 to 0.1.
        drift += sum_error() * (drift + max(map(abs, variable.span)))
    with np.errstate(invalid="ignore"):  # an infinite end stays as it is
        lefts, rights = sum_down(lefts, np.array(-drift)), sum_up(rights, np.array(drift))
    return Windows(lefts.clip(*variable.span), rights.clip(*variable.span), weights)


def _shifted_whole(
    variable: NoiseVariable, cuts: Interval, least: Vector, most: Vector, drift: float
) -> Windows:
    """The distribution function of w + U(0, 1) is linear between whole numbers.

    So with r = m + f, a future F(k) is at least (1 − f)·F̄(k − m) + f·F̄(k − m − 1), and at most
    the same with k + m and k + m + 1. That is read at each cut, and at each that r moves one to.
    """
    whole, one = np.floor(np.array(drift)), np.ones(())
    part, floor, ceiling = drift - whole, np.append(0.0, least), np.append(most, 1.0)
    moved = cuts
    if not variable.values:
        at = np.unique(np.add.outer(cuts.hi, [-whole - 1, -whole, whole, whole + 1]))
        at = at[(at >= variable.span[0]) & (at < variable.span[1])]
        moved = Interval(sum_down(at, one), at)
    # No value lies inside a cut, so F is the same all along it, and each side reads its best end.
    back, ahead = sum_down(sum_down(moved.lo, -one), -whole), sum_up(moved.hi, whole)
    low = [floor[np.searchsorted(cuts.hi, k, "right")] for k in (back, sum_down(back, -one))]
    high = [ceiling[np.searchsorted(cuts.lo, k, "right")] for k in (ahead, sum_up(ahead, one))]
    return Windows.of(
        variable,
        moved,
        chance_down((1 - part) * low[0] + part * low[1]),
        1 - chance_down((1 - part) * (1 - high[0]) + part * (1 - high[1])),
    )
