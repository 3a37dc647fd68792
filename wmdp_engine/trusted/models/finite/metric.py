"""The metric of a finite model, and its Lipschitz constants under that metric."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices
from wmdp_engine.trusted.conventions import TRIANGLES_CHECKED_UP_TO
from wmdp_engine.trusted.documents.certificate import Scalar
from wmdp_engine.trusted.documents.models import Finite
from wmdp_engine.trusted.documents.recipe import Resolution
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.context import Limits
from wmdp_engine.trusted.models.finite.kernel import as_array
from wmdp_engine.trusted.rounding import well_up
from wmdp_engine.trusted.space.metric import StateMetric
from wmdp_engine.trusted.uncertainty.transport import row_distances


def metric_of(model: Finite, states: Sequence[Scalar], limits: Limits) -> StateMetric:
    count, points, matrix = len(states), None, None
    if model.coordinates is not None:
        points = as_array(model.coordinates, "model.coordinates", (1, 2))
        # A distance whose square underflows is no distance.
        points = np.where(np.abs(points) < 1e-120, 0.0, points).reshape(len(points), -1)
        if len(points) != count:
            raise ProblemError(
                f"model.coordinates has {len(points)} points; give {count}, one for each state"
            )
        _, first, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
        twins = first[inverse.ravel()]
        if (later := np.flatnonzero(twins != np.arange(count))).size:
            raise ProblemError(
                f"model.coordinates: states {states[twins[later[0]]]!r} and {states[later[0]]!r} "
                "are at the same point; move one, or merge them"
            )
    elif model.distances is not None:
        matrix = as_array(model.distances, "model.distances", (2,))
        if matrix.shape != (count, count):
            raise ProblemError(f"model.distances must be {count} × {count}, a row for each state")
        wrong = (matrix != matrix.T) | ((matrix == 0) != np.eye(count, dtype=bool))
        if not wrong.any() and count <= TRIANGLES_CHECKED_UP_TO:
            wrong = matrix > sparse.csgraph.floyd_warshall(sparse.csr_array(matrix)) * (1 + 1e-12)
        if wrong.any():
            row, column = divmod(int(wrong.argmax()), count)
            raise ProblemError(
                f"model.distances[{row}][{column}] is not that of a metric; make the matrix "
                "symmetric, 0 on the diagonal alone, and no longer than any detour"
            )
    metric = StateMetric(count, points, model.metric, matrix)
    if metric.pairwise and (model.uncertainty or model.reference):
        limits.pairwise_states(count)
    return metric


def kernel_constant(
    transitions: sparse.csr_array, actions: Indices, metric: StateMetric, resolution: Resolution
) -> float:
    """K_T over these actions, or infinity if it takes too long to find."""
    closed_form = metric.uniform or metric.line is not None
    most = resolution.closed_form_comparisons if closed_form else resolution.planned_comparisons
    per_row = transitions.nnz / transitions.shape[0] / 10 + 1
    if metric.neighbour_count * actions.size * per_row > most:
        return math.inf
    states, stride = metric.neighbours(), transitions.shape[0] // metric.states
    if not states[0].size:
        return 0.0
    first, second = (transitions[(each[:, None] * stride + actions).ravel()] for each in states)
    distances = row_distances(first, second, metric).reshape(-1, actions.size).max(axis=1)
    return well_up(float((distances / metric.between(*states)).max()))
