"""What is known of the noise: independent blocks of variables, each with a set of laws on bins."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import erfc

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.documents.parts import NoiseVariable, Tail
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.rounding import largest, sum_error
from wmdp_engine.trusted.space.grid import Grid
from wmdp_engine.trusted.uncertainty.balls import LawSet
from wmdp_engine.trusted.uncertainty.bands import Band

TailArea = Callable[[float, float, int], float]
"""(t, limit, sign) → the integral from t on of min(limit, P(sign·w > t))."""


@dataclass(frozen=True)
class NoiseBlock:
    """A class is one value of the state variables that the block is `given`."""

    bins: dict[str, Interval]
    given: tuple[str, ...]
    sets: Sequence[LawSet]
    masses: Vector
    """The nominal law, as classes × bins."""
    points: dict[str, Vector]
    """A finite, typical point of each bin."""
    atoms: dict[str, Vector]
    weights: Vector
    """The nominal law again, as classes × atoms."""
    distances: dict[str, float]
    """W_n of each variable: how far the true law may be from the atoms."""

    @property
    def size(self) -> int:
        return int(self.masses.shape[1])


def given_grid(grid: Grid, given: Sequence[str]) -> Grid:
    return Grid(tuple(axis for axis in grid.axes if axis.name in given))


def line_block(
    variable: NoiseVariable,
    bins: Interval,
    bands: Sequence[Band],
    masses: Vector,
    means: Vector,
    max_atoms: int,
    tail_area: TailArea | None = None,
) -> NoiseBlock:
    """One ordered variable. `means` has a point of each bin, and `bands` a band for each class."""
    used = np.flatnonzero(masses.any(axis=0))
    atoms, weights = means[used], masses[:, used]
    if variable.continuous and used.size > max_atoms:
        pooled = weights.sum(axis=0)
        shares = (np.cumsum(pooled) - pooled / 2) / pooled.sum()
        starts = np.unique((shares * max_atoms).astype(int), return_index=True)[1]
        atoms = np.add.reduceat(atoms * pooled, starts) / np.add.reduceat(pooled, starts)
        atoms = np.sort(np.clip(atoms, *variable.span))
        weights = np.add.reduceat(weights, starts, axis=1)
    area = tail_area or declared_tail(variable.tail)
    distance = largest(
        _band_distance(band, bins, atoms, law, area)
        for band, law in zip(bands, weights, strict=True)
    )
    name = variable.name
    return NoiseBlock(
        {name: bins},
        variable.givens,
        bands,
        masses,
        {name: _inside(bins, means, masses)},
        {name: atoms},
        weights,
        {name: distance},
    )


def _inside(bins: Interval, means: Vector, masses: Vector) -> Vector:
    """A bin with no mass has no mean, and takes its middle or, failing that, its finite end."""
    low, high = (
        np.where(np.isinf(bins.lo), bins.hi, bins.lo),
        np.where(np.isinf(bins.hi), bins.lo, bins.hi),
    )
    low, high = (np.nan_to_num(end, posinf=0, neginf=0) for end in (low, high))
    return np.where(masses.any(axis=0), means, low / 2 + high / 2)


def _band_distance(
    band: Band, bins: Interval, atoms: Vector, weights: Vector, tail_area: TailArea
) -> float:
    """W ≤ ∫ max(hi − F̂, F̂ − lo), between any law of the band and the atoms."""
    lefts, rights = bins.lo[band.first], bins.hi[band.last]
    knots = np.unique(np.concatenate([lefts, rights, atoms]))
    knots = knots[np.isfinite(knots)]

    def below(points: Vector, masses: Vector) -> Vector:
        passed = np.searchsorted(points, knots[:-1], "right")
        return np.asarray(np.append(0.0, np.cumsum(masses))[passed])

    nominal = below(atoms, weights)
    gaps = np.maximum(below(lefts, band.weights) - nominal, nominal - below(rights, band.weights))
    distance = float((gaps + sum_error(knots.size)) @ np.diff(knots))
    for sign, ends, knot in ((1, rights, knots[-1]), (-1, lefts, knots[0])):
        if limit := float(band.weights[np.isinf(ends)].sum()):
            distance += tail_area(sign * float(knot), limit, sign)
    return distance * (1 + float(sum_error(knots.size)))


def declared_tail(tail: Tail | None) -> TailArea:
    """P(w > t) ≤ exp(−t²/2s²) by Chernoff's bound, or M/t^q by Markov's; `bend` meets `limit`."""

    def area(start: float, limit: float, _: int) -> float:
        if tail and (scale := tail.subgaussian):
            bend = max(start, scale * math.sqrt(-2 * math.log(min(limit, 1.0))))
            rest = scale * math.sqrt(math.pi / 2) * float(erfc(bend / (scale * math.sqrt(2))))
        elif tail and tail.moment and tail.bound:
            bend = max(start, (tail.bound / limit) ** (1 / tail.moment))
            log_rest = math.log(tail.bound) + (1 - tail.moment) * math.log(bend)
            rest = math.exp(log_rest) / (tail.moment - 1)
        else:
            return math.inf
        return limit * (bend - start) + rest

    return area
