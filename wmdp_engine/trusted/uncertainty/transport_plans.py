"""Cheapest transport plans. These are only proposals: `transport` prices whatever comes back."""

from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.parallel import compiled

# POT's network simplex wins on larger rows. On small ones its cost for each call dominates.
_MOST_ROUTES_BY_PATHS = 4096
_PIVOTS_FOR_EACH_ROUTE = 100


class Shipments(NamedTuple):
    """Transport problems, one for each row, with their sources and sinks as compressed rows."""

    source_starts: Indices
    supply: Vector
    sink_starts: Indices
    demand: Vector
    lengths: Vector
    """Each row's sources × sinks matrix, flattened, one after another."""


def cheapest_plans(shipments: Shipments) -> Vector:
    """The mass sent along each route, laid out as `lengths` is."""
    source_starts, supply, sink_starts, demand, lengths = shipments
    route_starts = np.append(0, np.cumsum(np.diff(source_starts) * np.diff(sink_starts)))
    plans = np.zeros(lengths.size)
    for row in np.flatnonzero(~_small_plans(*shipments, route_starts, plans)):
        routes = slice(*route_starts[row : row + 2])
        plans[routes] = _network_simplex(
            supply[slice(*source_starts[row : row + 2])],
            demand[slice(*sink_starts[row : row + 2])],
            lengths[routes],
        )
    return plans


def _network_simplex(supply: Vector, demand: Vector, lengths: Vector) -> Vector:
    import ot

    # POT's tolerances are absolute, so it is given masses and lengths of size 1.
    plan, log = ot.emd(
        supply / supply.sum(),
        demand / demand.sum(),
        lengths.reshape(supply.size, demand.size) / (lengths.max() or 1.0),
        numItermax=max(1, int(_PIVOTS_FOR_EACH_ROUTE * lengths.size)),
        log=True,
    )
    if log["warning"]:
        raise ArithmeticError(f"optimal transport did not finish: {log['warning']}")
    return np.ravel(plan * supply.sum())


@compiled
def _small_plans(
    source_starts: Indices,
    supply: Vector,
    sink_starts: Indices,
    demand: Vector,
    lengths: Vector,
    route_starts: Indices,
    plans: Vector,
) -> Mask:
    """Fill in the plans of the small rows, and say which rows are done."""
    done, unmet = np.zeros(source_starts.size - 1, np.bool_), demand.copy()
    for row in range(done.size):
        first, last = route_starts[row], route_starts[row + 1]
        shape = source_starts[row + 1] - source_starts[row], sink_starts[row + 1] - sink_starts[row]
        if last - first <= _MOST_ROUTES_BY_PATHS:
            done[row] = _shortest_paths(
                supply[source_starts[row] : source_starts[row + 1]],
                unmet[sink_starts[row] : sink_starts[row + 1]],
                lengths[first:last].reshape(shape),
                plans[first:last].reshape(shape),
            )
    return done


@compiled
def _shortest_paths(supply: Vector, unmet: Vector, lengths: Vector, plan: Vector) -> bool:
    """Send each source's mass along shortest paths, which may undo earlier shipments.

    A toll at each sink keeps every step of a path from being negative, as Dijkstra's method
    needs: a source only ever ships to the sinks that are cheapest for it, tolls included.
    """
    sources, sinks = lengths.shape
    tolls, open_distance, distance = np.zeros(sinks), np.empty(sinks), np.empty(sinks)
    reached_from, undoing = np.empty(sinks, np.int64), np.empty(sources, np.int64)
    paths_left = 20 * (sources + sinks)
    for root in range(sources):
        unsent = supply[root]
        while unsent > 0:
            if not paths_left:
                return False
            paths_left -= 1
            for sink in range(sinks):
                distance[sink] = open_distance[sink] = lengths[root, sink] + tolls[sink]
                reached_from[sink] = root
            undoing[:] = -1
            undoing[root] = sinks
            while True:
                end, least = -1, np.inf
                for sink in range(sinks):
                    if open_distance[sink] < least:
                        end, least = sink, open_distance[sink]
                if end < 0:
                    return True  # Every sink is full: what is left is rounding.
                if unmet[end] > 0:
                    break
                open_distance[end] = np.nan  # Closed, for no comparison holds.
                for source in range(sources):
                    if plan[source, end] > 0 and undoing[source] < 0:
                        undoing[source] = end
                        base = least - lengths[source, end] - tolls[end]
                        for sink in range(sinks):
                            through = base + lengths[source, sink] + tolls[sink]
                            if through < open_distance[sink]:
                                distance[sink] = open_distance[sink] = through
                                reached_from[sink] = source
            for sink in range(sinks):
                tolls[sink] += max(least - distance[sink], 0.0)

            mass, source = min(unsent, unmet[end]), reached_from[end]
            while source != root:
                mass = min(mass, plan[source, undoing[source]])
                source = reached_from[undoing[source]]
            unsent -= mass
            unmet[end] -= mass
            while reached_from[end] != root:
                source = reached_from[end]
                plan[source, end] += mass
                end = undoing[source]
                plan[source, end] -= mass
            plan[root, end] += mass
    return True
