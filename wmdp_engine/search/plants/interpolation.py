"""Multilinear interpolation, with no regard for rounding."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from wmdp_engine.choosing.simulation import landed
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.plants.reach import Points, Reach
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.space.grid import Axis


def interpolated(axes: Sequence[Axis], nodes: Vector, points: Sequence[Vector]) -> Vector:
    """The points' arrays broadcast. A value that is undefined gives NaN."""
    shape = np.broadcast_shapes(*(np.shape(each) for each in points))
    places = np.empty((len(axes), *shape))
    for index, (axis, values) in enumerate(zip(axes, points, strict=True)):
        values = values if axis.continuous and not axis.wraps else landed(axis, values)
        places[index] = np.interp(values, axis.nodes, np.arange(axis.nodes.size, dtype=float))
    sizes = np.array(nodes.shape, np.int64)
    return _blend(
        np.ascontiguousarray(nodes).ravel(), sizes, places.reshape(len(axes), -1)
    ).reshape(shape)


def as_matrix(
    points: Points, weights: Vector, rows: Indices, shape: tuple[int, int]
) -> sparse.csr_array:
    """Row i interpolates at its points, and adds those values up with these weights."""
    entries = np.concatenate([weights * share for _, share in points.corners])
    columns = np.concatenate([node for node, _ in points.corners])
    return sparse.csr_array((entries, (np.tile(rows, len(points.corners)), columns)), shape=shape)


def reader(axes: Sequence[Axis], points: Sequence[Vector], count: int) -> sparse.csr_array:
    images = [
        Interval.point(landed(axis, values)) for axis, values in zip(axes, points, strict=True)
    ]
    found = Points.of(Reach.of(axes, images, (count,)), images, (count,))
    nodes = int(np.prod([axis.nodes.size for axis in axes]))
    return as_matrix(found, np.ones(count), np.arange(count), (count, nodes))


@compiled
def _blend(nodes: Vector, sizes: Indices, places: Vector) -> Vector:
    """A place is a node's number on its axis, plus the share of the way to the next."""
    axes, result = sizes.size, np.zeros(places.shape[1])
    shares, strides = np.empty(axes), np.empty(axes, np.int64)
    for point in range(result.size):
        base, stride, moving, total = 0, 1, 0, 0.0
        for axis in range(axes - 1, -1, -1):
            place = places[axis, point]
            if np.isnan(place):
                total, place = np.nan, 0.0
            base += int(place) * stride
            if place > int(place):
                shares[moving], strides[moving] = place - int(place), stride
                moving += 1
            stride *= sizes[axis]
        for corner in range(1 << moving):
            node, weight = base, 1.0
            for axis in range(moving):
                if corner >> axis & 1:
                    node, weight = node + strides[axis], weight * shares[axis]
                else:
                    weight *= 1 - shares[axis]
            total += weight * nodes[node]
        result[point] = total
    return result
