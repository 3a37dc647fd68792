"""The seeded finite models on which the solvers are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Vector


@dataclass(frozen=True)
class Model:
    transitions: sparse.csr_array | Vector
    """A row for each pair, state by state."""
    costs: Vector
    discount: float | None


def kernel(targets: Indices, weights: Vector, states: int) -> sparse.csr_array:
    """From arrays whose last axis lists one row's successors."""
    starts = np.arange(0, targets.size + 1, targets.shape[-1], dtype=np.int32)
    weights = np.broadcast_to(weights, targets.shape).flatten()
    parts = weights, targets.astype(np.int32).ravel(), starts
    matrix = sparse.csr_array(parts, shape=(starts.size - 1, states))
    matrix.sum_duplicates()
    return matrix


def random_sparse(states: int, discount: float | None) -> Model:
    rng = np.random.default_rng(1)
    targets = rng.integers(states, size=(states, 10, 10))
    weights = rng.dirichlet(np.ones(10), (states, 10))
    return Model(kernel(targets, weights, states), rng.random((states, 10)), discount)


def dense(states: int, discount: float) -> Model:
    rng = np.random.default_rng(2)
    weights = rng.dirichlet(np.ones(states), states * 20)
    return Model(weights, rng.random((states, 20)), discount)


def queue(states: int, discount: float | None) -> Model:
    """Up to two jobs arrive in a step, and up to two are served, at a rate that is paid for."""
    rates = np.linspace(0.3, 0.7, 5)
    arrivals = np.array([0.55**2, 2 * 0.55 * 0.45, 0.45**2])
    weights = np.array(
        [np.convolve(arrivals, [p**2, 2 * p * (1 - p), (1 - p) ** 2]) for p in rates]
    )
    length = np.arange(states)
    targets = np.clip(length[:, None, None] + np.tile(np.arange(-2, 3), (5, 1)), 0, states - 1)
    costs = length[:, None] / 1000 + 5 * (rates - 0.3) ** 2
    return Model(kernel(targets, weights, states), costs, discount)


def slippery_grid(side: int, discount: float, shuffled: bool) -> Model:
    """A step costs 1 until a goal, and slips to each side one time in ten.

    The plain grid has its goal in the last corner. The shuffled one has five, anywhere.
    """
    rng, states = np.random.default_rng(3), side**2
    row, column = np.divmod(np.arange(states), side)
    moves = np.column_stack(
        [
            np.clip(row + down, 0, side - 1) * side + np.clip(column + right, 0, side - 1)
            for down, right in ((-1, 0), (0, 1), (1, 0), (0, -1))
        ]
    )
    targets = moves[:, (np.arange(4)[:, None] + [0, 1, -1]) % 4]
    costs = np.ones((states, 4))
    goals = rng.choice(states, 5, replace=False) if shuffled else np.array([states - 1])
    targets[goals], costs[goals] = goals[:, None, None], 0.0
    if shuffled:
        order = rng.permutation(states)
        targets, costs = np.argsort(order)[targets[order]], costs[order]
    return Model(kernel(targets, np.array([0.8, 0.1, 0.1]), states), costs, discount)


DISCOUNTED: dict[str, Callable[[], Model]] = {
    "random 10,000": partial(random_sparse, 10_000, 0.99),
    "random 100,000": partial(random_sparse, 100_000, 0.99),
    "queue": partial(queue, 20_000, 0.999),
    "dense": partial(dense, 1000, 0.99),
    "grid": partial(slippery_grid, 200, 0.999, False),
    "grid, shuffled": partial(slippery_grid, 200, 0.999, True),
}
AVERAGE: dict[str, Callable[[], Model]] = {
    "average random": partial(random_sparse, 10_000, None),
    "average queue": partial(queue, 20_000, None),
}
