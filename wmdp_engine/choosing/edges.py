"""Cell edges that are fine where a closed loop goes.

An error of δ² that is weighted by a density p is least, for a given number of cells, with δ in
proportion to p^(−1/3). Away from the loop, cells grow only in step with the distance: the lower
bound may steer anywhere, and must not find a cell whose error outweighs the cost of going there.
"""

import numpy as np
import scipy

from wmdp_engine.choosing.simulation import RUNS
from wmdp_engine.trusted.arrays import Vector

MESH = 4096
# Of n cells, none is wider than WIDEST/n of the range, or than another by GRADING/n of their gap.
GRADING, WIDEST = 7.0, 8.0
# A bound may move a cell's width in each step for nothing, and that must not outrun the loop.
PULL_SHARE, LEAST_GRADING = 0.25, 0.004


def graded_edges(span: tuple[float, float], points: Vector, weights: Vector, count: int) -> Vector:
    """`points` are those of `simulation.Runs`."""
    low, high = span
    places, mesh = ((points - low) / (high - low)).clip(0, 1), (np.arange(MESH) + 0.5) / MESH
    mass = np.bincount(np.minimum(places * MESH, MESH - 1).astype(int), weights, MESH)
    quartiles = np.interp([0.25, 0.75], mass.cumsum() / mass.sum(), mesh)
    blur = max(np.ptp(quartiles) / 4, 0.25 / count) * MESH
    relative = (scipy.ndimage.gaussian_filter1d(mass, blur, mode="reflect") + 1e-30) ** (-1 / 3)
    relative = relative / relative.min()
    slope = min(GRADING / count, max(PULL_SHARE * _pull(places), LEAST_GRADING)) * mesh

    def widths(finest: float) -> Vector:
        wanted = np.minimum(finest * relative, WIDEST / count)
        from_left = np.minimum.accumulate(wanted - slope) + slope
        return np.asarray(
            np.minimum(from_left, np.minimum.accumulate((wanted + slope)[::-1])[::-1] - slope)
        )

    finest = 1 / count
    for _ in range(30):
        finest = min(finest * float(np.mean(1 / widths(finest))) / count, 1.0)
    return edges_by_density(span, 1 / widths(finest), count)


def edges_by_density(span: tuple[float, float], density: Vector, count: int) -> Vector:
    """With as many cells in each step of the mesh as its share of `density`."""
    (low, high), passed = span, np.append(0.0, np.cumsum(density))
    edges = low + (high - low) * np.interp(
        np.linspace(0, passed[-1], count + 1), passed, np.linspace(0, 1, MESH + 1)
    )
    return np.unique(np.concatenate([[low], _rounded(edges).clip(low, high), [high]]))


def _pull(points: Vector) -> float:
    """What share of a distance the loop makes up in one step: 1 less its autocorrelation."""
    steps = points.reshape(-1, RUNS)
    if len(steps) < 2 or not (spread := float(steps.var())):
        return 1.0
    return float(np.median(np.mean(np.diff(steps, axis=0) ** 2, axis=1))) / (2 * spread)


def _rounded(edges: Vector) -> Vector:
    """The inner edges, in few digits, and on the round numbers at which costs and rules change."""
    inner, middles = edges[1:-1], (edges[:-1] + edges[1:]) / 2
    width = np.maximum(np.diff(middles), 1e-14 * np.abs(inner) + 1e-150)
    decade = np.floor(np.log10(width))
    result = _multiples(inner, 1, decade - 2)
    # Halves of a power of ten that are over eight cells apart, and with them all rounder ones.
    exponent = decade + np.where(width / 10**decade < 6, 1, 2)
    nearest = _multiples(inner, 5, exponent)
    return np.where((middles[:-1] <= nearest) & (nearest < middles[1:]), nearest, result)


def _multiples(values: Vector, digit: int, exponent: Vector) -> Vector:
    """The floats that a user gets by typing the nearest multiples of digit × 10^exponent."""
    up, down = 10.0 ** np.maximum(exponent, 0), 10.0 ** np.maximum(-exponent, 0)
    return np.asarray(np.round(values * down / up / digit) * digit * up / down + 0.0)


def among(wanted: list[float], edges: list[float]) -> bool:
    """Whether each is one of the edges, but for a thousandth of a cell."""
    cuts = np.unique(edges)
    places = np.interp(wanted, cuts, np.arange(cuts.size))
    return bool((np.abs(places - np.round(places)) < 1e-3).all())
