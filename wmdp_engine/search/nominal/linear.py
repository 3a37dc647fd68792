"""Choose a way to solve (leak·I + β(I − P))·x = b for a chain P."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import sparse

from wmdp_engine.search.nominal.banded import Band
from wmdp_engine.search.nominal.rows import Rows
from wmdp_engine.trusted.arrays import Indices, Vector

Solver = Callable[[Vector], Vector]

# Up to this size, even factors with no zeros left are cheap.
_MOST_STATES_TO_FILL = 500
_MOST_KRYLOV_STEPS = 300


class Equations:
    """The equations of one model's policies."""

    def __init__(self, rows: Rows, discount: float, pinned: bool) -> None:
        self._rows, self._discount = rows, discount
        self._sparse = SparseSolvers(rows.states, pinned)

    def banded(self, pairs: Indices) -> Band | None:
        """The policy's band, if that is narrow enough to factor cheaply."""
        band = Band(self._rows, pairs)
        return band if band.work <= 2e6 + 2000 * self._rows.states else None

    def solver(self, pairs: Indices, leak: float) -> Solver:
        """Unless the values are pinned, it may solve for b less some constant."""
        if band := self.banded(pairs):
            band.factor(self._discount, leak)
            return band.solve
        identity = sparse.eye_array(self._rows.states, format="csr")
        matrix = (leak + self._discount) * identity - self._discount * self._rows.matrix[pairs]
        return self._sparse.of(matrix)


class SparseSolvers:
    """For a run of similar matrices.

    Sparse LU suits chains that move locally, and fills in on others. Those have few slow modes,
    which suits a Krylov method. So that goes first, until it fails once.
    """

    def __init__(self, states: int, pinned: bool, banded: bool = False) -> None:
        self._pinned, self._krylov = pinned, states > _MOST_STATES_TO_FILL and not banded

    def of(self, matrix: sparse.csr_array) -> Solver:
        factors = cache(lambda: sparse.linalg.splu(matrix.tocsc()))

        def solve(right: Vector) -> Vector:
            if self._krylov and (solution := self._iterated(matrix, right)) is not None:
                return solution
            self._krylov = False
            return np.asarray(factors().solve(right))

        return solve

    def _iterated(self, matrix: sparse.csr_array, right: Vector) -> Vector | None:
        def product(x: Vector) -> Vector:
            # Adding the mean removes the slowest mode, the constant, which is free anyway.
            return np.asarray(matrix @ x + (0.0 if self._pinned else x.mean()))

        right = right if self._pinned else right - right.mean()
        scale = float(np.abs(right).max()) or 1.0
        operator = sparse.linalg.LinearOperator(matrix.shape, product, dtype=np.float64)
        with np.errstate(all="ignore"):
            solution, _ = sparse.linalg.bicgstab(
                operator, right / scale, rtol=1e-7, maxiter=_MOST_KRYLOV_STEPS
            )
            miss = np.abs(product(solution) - right / scale).max()
        return scale * solution if miss < 1e-3 else None
