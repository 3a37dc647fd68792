"""The largest Wasserstein distance between the rows of two kernels."""

from functools import partial
from itertools import repeat

import numpy as np
import ot
from scipy import sparse
from scipy.spatial.distance import cdist

from benchmarks.peers.models import kernel
from benchmarks.peers.race import Contender, Contest
from wmdp_engine.distances import largest_distance
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.space.metric import StateMetric


def contest(side: int, axes: int, window: int) -> Contest:
    """Each row is a random law on the window of grid points around its state."""
    rng, shape = np.random.default_rng(4), (side,) * axes
    points = np.indices(shape).reshape(axes, -1)
    offsets = np.indices((window,) * axes).reshape(axes, 1, -1) - window // 2
    targets = np.ravel_multi_index(tuple(points[:, :, None] + offsets), shape, mode="clip")
    first, second = (
        kernel(targets, rng.dirichlet(np.ones(window**axes), side**axes), side**axes)
        for _ in range(2)
    )
    places = np.ascontiguousarray(points.T, np.float64)
    metric, loop = StateMetric(side**axes, places, "l2"), partial(_loop, first, second, places)
    return Contest(
        Contender("wmdp", "", lambda: repeat(lambda: largest_distance(first, second, metric)[0])),
        [Contender("POT", "a loop of emd2", lambda: repeat(loop))],
        np.array(loop()),
    )


def _loop(first: sparse.csr_array, second: sparse.csr_array, places: Vector) -> float:
    largest = 0.0
    for row in range(first.shape[0]):
        p, q = (slice(*matrix.indptr[row : row + 2]) for matrix in (first, second))
        lengths = cdist(places[first.indices[p]], places[second.indices[q]])
        largest = max(largest, ot.emd2(first.data[p], second.data[q], lengths))
    return largest
