"""The learned model of known equations: the cells' centres, under the noise's atoms."""

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.dynamics.equations import Equations
from wmdp_engine.trusted.models.dynamics.regularity import Rounding
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.pairs import Pairs
from wmdp_engine.trusted.models.stops import going_on, padding_of
from wmdp_engine.trusted.noise.whole import Noise, by_bin
from wmdp_engine.trusted.rounding import largest, sum_error
from wmdp_engine.trusted.space.grid import Axis
from wmdp_engine.trusted.space.metric import GridMetric


def nominal_model(equations: Equations, noise: Noise) -> tuple[FiniteModel, Rounding]:
    """The model at the cells' centres and the noise's atoms, and how far that was rounded."""
    pairs = equations.pairs
    env, shape = pairs.centres() | noise.atoms(), noise.atom_shape + pairs.shape
    cells, moved, error = np.zeros((), np.int32), 0.0, 0.0
    padding, inside = padding_of(equations.model, pairs.grid), np.ones((), bool)
    for axis, margin in zip(pairs.grid.axes, padding.margins, strict=True):
        reach = equations.spread(axis, env) + equations.model.model_errors[axis.name]
        image = equations.image(axis, env).closure
        at, off = _landing(equations, axis, image, exact=not reach.any())
        if margin:
            low, high = axis.low[0] - axis.tolerance, axis.high[-1] + axis.tolerance
            inside = inside & (low <= image.hi) & (image.lo <= high)
        cells = cells * np.int32(axis.size) + at.astype(np.int32)
        moved += axis.weight * _largest(off, pairs)
        error += axis.weight * _largest(reach, pairs)
    weights = noise.atom_weights()
    atoms = len(weights)
    by_row = np.broadcast_to(weights.T[:, None, :], (*pairs.shape, atoms))
    targets = np.moveaxis(np.broadcast_to(cells, shape).reshape(atoms, *pairs.shape), 0, -1)
    if not inside.all():
        by_row = by_row * np.moveaxis(
            np.broadcast_to(inside, shape).reshape(-1, *pairs.shape), 0, -1
        )
    starts = np.arange(pairs.size + 1) * atoms
    matrix = sparse.csr_array(
        (by_row.flatten(), targets.flatten(), starts), shape=(pairs.size, pairs.grid.size)
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    low, high = equations.costs(env)
    by_atom, own = by_bin(high, noise.atom_shape, pairs.shape)
    own_weights = np.zeros((len(by_atom), weights.shape[1]))
    np.add.at(own_weights, own, weights)
    costs = (by_atom.reshape(-1, *pairs.shape) * own_weights[:, :, None]).sum(axis=0)
    # The weights are rounded products, so they are this near the atoms' true law.
    lost = 2 * sum_error(atoms)
    cost_error = _largest(high - low + lost * np.abs(high), pairs)
    moved += lost * GridMetric(pairs.grid).diameter
    return finite_model(pairs, matrix, costs), Rounding(cost_error, moved, error)


def finite_model(pairs: Pairs, transitions: sparse.csr_array, costs: Vector) -> FiniteModel:
    """A cell that surely stops becomes absorbing, at no cost."""
    if (over := ~going_on(pairs.stops, pairs.grid)).any():
        rows = np.repeat(over, pairs.actions.size)
        ended = np.flatnonzero(rows)
        loops = np.ones(ended.size), (ended, ended // pairs.actions.size)
        transitions = sparse.diags_array(1.0 - rows) @ transitions
        transitions = sparse.csr_array(transitions + sparse.csr_array(loops, transitions.shape))
        transitions.sum_duplicates()
        costs = np.where(over[:, None], 0.0, costs)
    return FiniteModel(transitions, np.where(pairs.everywhere, costs, np.inf))


def _landing(
    equations: Equations, axis: Axis, image: Interval, exact: bool
) -> tuple[Indices, Vector]:
    """The cell that each point lands in, and how far its true image may lie outside that cell."""
    low, high = (np.clip(end, axis.low[0], axis.high[-1]) for end in image)
    at = axis.locate(high)
    if exact and not axis.continuous:
        listed = axis.lists(low) | axis.lists(high) | (axis.locate(low) < at)
        if where := equations.pairs.first_where(~listed):
            raise ProblemError(
                f"{equations.next[axis.name].place} gives a value that '{axis.name}' does not "
                f"take at {where}; use round(), floor() or ceil(), or make '{axis.name}' continuous"
            )
    return at, np.maximum(np.maximum(axis.low[at] - low, high - axis.high[at]), 0.0)


def _largest(values: Vector, pairs: Pairs) -> float:
    by_pair = values.max(axis=tuple(range(max(values.ndim - 2, 0))))
    return largest([float(np.broadcast_to(by_pair, pairs.shape)[pairs.needed].max(initial=0))])
