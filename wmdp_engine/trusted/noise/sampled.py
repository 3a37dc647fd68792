"""Bands for one ordered variable whose draws have one law in each class.

Each holds the true law except with the probability that it is handed.
"""

import math

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.recipe import Recipe, Resolution
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.noise.blocks import NoiseBlock, line_block
from wmdp_engine.trusted.noise.draws import (
    Draws,
    bins_between,
    order_statistics,
    own_bins,
    ranks_at,
)
from wmdp_engine.trusted.noise.windows import Windows, windowed_block
from wmdp_engine.trusted.rounding import QUANTUM
from wmdp_engine.trusted.uncertainty.bands import Band
from wmdp_engine.trusted.uncertainty.confidence import most_hits, rank_levels


def takes_few_values(variable: NoiseVariable, resolution: Resolution) -> bool:
    return bool(variable.values) or variable.count <= resolution.few_values


def fixed_bins(variable: NoiseVariable, count: int, resolution: Resolution) -> Interval:
    """Bins that depend on the declarations alone. Each owns its upper end."""
    if variable.values or variable.count <= count:
        return own_bins(variable)
    low, high = variable.span
    if math.isinf(high - low):
        tail = variable.tail
        if tail is None:
            raise ProblemError(
                f"noise '{variable.name}' needs a `min` and `max`, or a `tail`, to be put in fixed "
                "bins, as it must be without `independent_noise`"
            )
        scale = tail.subgaussian or 2 * (tail.bound or 1) ** (1 / (tail.moment or 1))
        reach = resolution.tail_reach * scale
        low = min(-reach, high - reach) if math.isinf(low) else low
        high = max(reach, low + reach) if math.isinf(high) else high
    return bins_between(variable, variable.span, np.linspace(low, high, count + 1))


def threshold_block(
    variable: NoiseVariable, bins: Interval, draws: Draws, risk: float, max_atoms: int
) -> NoiseBlock:
    """A band from the counts at or below each fixed threshold."""
    chances = draws.chances(*draws.at_most(variable, bins), risk)
    bands = [Band.of_thresholds(*ends) for ends in zip(*chances, strict=True)]
    return line_block(variable, bins, bands, *draws.nominal(variable, bins), max_atoms)


def rank_block(variable: NoiseVariable, draws: Draws, risk: float, recipe: Recipe) -> NoiseBlock:
    """A band from the recipe's order statistics, for one class of a fixed size."""
    n, ranks = int(draws.counts.sum()), np.array(recipe.ranks[variable.name], dtype=np.int64)
    if draws.given or draws.any_time:
        raise ProblemError(f"'{variable.name}' has no one number of samples to take ranks of")
    if not ranks.size or ranks[0] < 1 or ranks[-1] > n or (np.diff(ranks) <= 0).any():
        raise ProblemError(f"the ranks of '{variable.name}' must rise from 1 to {n}")
    windows = _at_ranks(variable, draws.values[variable.name], draws.counts, ranks, risk)
    return windowed_block(variable, [windows], draws, recipe)


def quantile_block(
    variable: NoiseVariable, draws: Draws, risk: float, recipe: Recipe
) -> NoiseBlock:
    """A band for each class from its order statistics, so that no threshold is wasted."""
    levels, each = np.unique(recipe.levels[variable.name]), risk / draws.class_count
    low, high = draws.values[variable.name]

    def windows(rows: Indices) -> Windows:
        own, counts = Interval(low[rows], high[rows]), draws.counts[rows]
        if not counts.any():
            return Windows(*np.array([*variable.span, 1.0])[:, None])
        if draws.any_time:
            return _at_levels(variable, own, counts, levels, each)
        return _at_ranks(variable, own, counts, ranks_at(levels, int(counts.sum())), each)

    by_class = [windows(rows) for rows in draws.rows_by_class()]
    return windowed_block(variable, by_class, draws, recipe, levels.size)


def _at_ranks(
    variable: NoiseVariable, values: Interval, counts: Indices, ranks: Indices, risk: float
) -> Windows:
    """The true order statistics lie between those of the samples' two ends."""
    ends = Interval(*(order_statistics(end, counts, ranks) for end in values))
    return Windows.of(
        variable, ends, *rank_levels(ranks, int(counts.sum()), risk / (2 * ranks.size))
    )


def _at_levels(
    variable: NoiseVariable, values: Interval, counts: Indices, levels: Vector, risk: float
) -> Windows:
    """For any stopping time. The true quantile Q(p) is a fixed threshold, if an unknown one.

    A draw is below it with probability at most p. So at most k = most_hits(p) draws ever are, and
    Q(p) is at most the (k + 1)-th smallest. Likewise from above.
    """
    n, levels = int(counts.sum()), np.floor(levels / QUANTUM) * QUANTUM
    levels = levels[(levels > 0) & (levels < 1)]
    below, above = (most_hits(p, n, risk / max(2 * levels.size, 1)) for p in (levels, 1 - levels))
    lefts = order_statistics(values.lo, counts, np.maximum(n - above, 1))
    rights = order_statistics(values.hi, counts, np.minimum(below + 1, n))
    low, high = variable.span
    ends = Interval(np.where(above < n, lefts, low), np.where(below < n, rights, high))
    return Windows.of(variable, ends, levels, levels)
