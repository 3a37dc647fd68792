"""Wasserstein-1 distances between the matching rows of two kernels.

Each figure is an upper bound, rounding included, on the distance between the two rows once each
is rescaled to sum to 1. It exceeds that distance by about 10⁻¹³ of the metric's diameter. Equal
rows, empty ones too, are exactly 0 apart; a row is infinitely far from an empty one.

Mass that both rows share stays where it is. For the rest no solver is trusted: the bound is the
cost of the plan that it proposes, plus the diameter for all the mass which that plan misplaces.
"""

from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.conventions import MOST_ROUTES_IN_A_ROW
from wmdp_engine.trusted.errors import TooLargeError
from wmdp_engine.trusted.parallel import compiled, in_threads
from wmdp_engine.trusted.rounding import EPSILON, sum_error
from wmdp_engine.trusted.uncertainty.transport_plans import Shipments, cheapest_plans

_ROUTES_AT_A_TIME = 2**15


class Geometry(Protocol):
    """A metric on the states."""

    @property
    def line(self) -> Vector | None:
        """Each state's coordinate, if the states lie on a line."""

    @property
    def uniform(self) -> bool:
        """Whether all distinct states are 1 apart."""

    def between(self, first: Indices, second: Indices, /) -> Vector:
        """The distances between states, for index arrays that broadcast."""


def row_distances(first: sparse.csr_array, second: sparse.csr_array, geometry: Geometry) -> Vector:
    """An upper bound on the distance between each row of `first` and that row of `second`."""
    first, second = _canonical(first), _canonical(second)
    difference = first - second
    if geometry.uniform:
        diameter, moved = 1.0, abs(difference).sum(axis=1) / 2
    elif (line := geometry.line) is not None:
        diameter, moved = float(np.ptp(line)), _along_line(difference, line)
    else:
        states = np.arange(first.shape[1])
        diameter = 2 * float(geometry.between(np.zeros_like(states), states).max())
        moved = _by_plans(difference, geometry, diameter)

    masses = first.sum(axis=1), second.sum(axis=1)
    entries = np.diff(first.indptr).astype(np.int64) + np.diff(second.indptr)
    # Rescaling a row, and rounding its differences, each move this little mass at most.
    misplaced = np.abs(masses[0] - 1) + np.abs(masses[1] - 1) + sum_error(entries - 2)
    # The last factor covers `Geometry.between`, with hundreds of coordinates.
    bounds: Vector = (moved + misplaced * diameter) * (1 + sum_error(124))
    bounds[np.diff(difference.indptr) == 0] = 0.0
    bounds[np.isnan(bounds) | ((masses[0] == 0) != (masses[1] == 0))] = np.inf
    return bounds


def _canonical(kernel: sparse.csr_array) -> sparse.csr_array:
    kernel = kernel.astype(np.float64, copy=False)
    if not kernel.has_canonical_format:
        kernel = kernel.copy()
        kernel.sum_duplicates()
    return kernel


def _along_line(difference: sparse.csr_array, line: Vector) -> Vector:
    line = np.array(line, np.float64)
    if (line[1:] < line[:-1]).any():
        order = np.argsort(line)
        difference, line = difference[:, order].sorted_indices(), line[order]
    return _areas(difference.indptr.astype(np.int64), line[difference.indices], difference.data)


@compiled
def _areas(starts: Indices, places: Vector, masses: Vector) -> Vector:
    """The area between each pair of distribution functions."""
    areas = np.zeros(starts.size - 1)
    for row in range(areas.size):
        gap = area = 0.0
        for entry in range(starts[row], starts[row + 1] - 1):
            gap += masses[entry]
            area += abs(gap) * (places[entry + 1] - places[entry])
        areas[row] = area
    return areas


def _by_plans(difference: sparse.csr_array, geometry: Geometry, diameter: float) -> Vector:
    surplus, shortage = difference.maximum(0), (-difference).maximum(0)
    routes = np.diff(surplus.indptr).astype(np.int64) * np.diff(shortage.indptr)
    if routes.max(initial=0) > MOST_ROUTES_IN_A_ROW:
        raise TooLargeError(
            f"comparing row {routes.argmax()} of the two models takes {routes.max():,} distances "
            f"and the limit is {MOST_ROUTES_IN_A_ROW:,}; list fewer successors for it"
        )
    batches = np.cumsum(routes) // _ROUTES_AT_A_TIME
    edges = [0, *(np.flatnonzero(np.diff(batches)) + 1), routes.size]

    def price(rows: tuple[int, int]) -> Vector:
        supply, demand = _rows_of(surplus, *rows), _rows_of(shortage, *rows)
        origins, destinations = _routes(supply[0], supply[1], demand[0], demand[1])
        lengths = np.array(geometry.between(origins, destinations), np.float64)
        shipments = Shipments(supply[0], supply[2], demand[0], demand[2], lengths)
        return _prices(*shipments, cheapest_plans(shipments), diameter)

    return np.concatenate(in_threads(price, list(pairwise(edges))))


def _rows_of(matrix: sparse.csr_array, first: int, last: int) -> tuple[Indices, Indices, Vector]:
    starts = matrix.indptr[first : last + 1].astype(np.int64)
    entries = slice(starts[0], starts[-1])
    return starts - starts[0], matrix.indices[entries].astype(np.int64), matrix.data[entries]


@compiled
def _routes(
    source_starts: Indices, sources: Indices, sink_starts: Indices, sinks: Indices
) -> Indices:
    """The two ends of every route, in the order of `Shipments.lengths`."""
    ends = np.empty((2, (np.diff(source_starts) * np.diff(sink_starts)).sum()), np.int64)
    route = 0
    for row in range(source_starts.size - 1):
        for source in range(source_starts[row], source_starts[row + 1]):
            for sink in range(sink_starts[row], sink_starts[row + 1]):
                ends[0, route], ends[1, route] = sources[source], sinks[sink]
                route += 1
    return ends


@compiled
def _prices(
    source_starts: Indices,
    supply: Vector,
    sink_starts: Indices,
    demand: Vector,
    lengths: Vector,
    plans: Vector,
    diameter: float,
) -> Vector:
    """What each row's plan costs once it is mended to be feasible, whatever the plan is."""
    prices, unmet, route = np.empty(source_starts.size - 1), demand.copy(), 0
    for row in range(prices.size):
        cost, misplaced, terms = 0.0, 0.0, 0
        for source in range(source_starts[row], source_starts[row + 1]):
            unsent = supply[source]
            for sink in range(sink_starts[row], sink_starts[row + 1]):
                if plans[route] > 0:
                    cost += plans[route] * lengths[route]
                    unsent -= plans[route]
                    unmet[sink] -= plans[route]
                    terms += 1
                route += 1
            misplaced += abs(unsent)
        for sink in range(sink_starts[row], sink_starts[row + 1]):
            misplaced += abs(unmet[sink])
        prices[row] = (cost + misplaced * diameter) * (1 + 2 * (terms + 2) * EPSILON)
    return prices
