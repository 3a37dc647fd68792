"""Transition rows in the one form that the compiled loops take."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.errors import TooLargeError
from wmdp_engine.trusted.parallel import THREADS

MOST_ENTRIES = 2**31 - 1
# With fewer, starting the thread and waiting for it take much of what it saves.
_ENTRIES_PER_THREAD = 400_000

Result = TypeVar("Result")


def in_slices(
    loop: Callable[..., Result], arguments: tuple[Any, ...], count: int, entries: int
) -> list[Result]:
    """`loop(*arguments, first, last)` over 0 to `count`, on several cores if it reads enough.

    The caller works too, and takes the slices of a thread that is late. Results have no order.
    """
    threads = min(THREADS, entries // _ENTRIES_PER_THREAD)
    if threads < 2:
        return [loop(*arguments, 0, count)]
    parts = 4 * threads
    waiting = iter([(count * part // parts, count * (part + 1) // parts) for part in range(parts)])

    def work() -> list[Result]:
        return [loop(*arguments, *ends) for ends in waiting]

    with ThreadPoolExecutor(threads - 1) as pool:
        helpers = [pool.submit(work) for _ in range(threads - 1)]
        return work() + [result for helper in helpers for result in helper.result()]


def frozen(array: Vector, dtype: Any) -> Vector:
    """A flat read-only view. Numba would compile again for each other layout or flag."""
    view = np.require(array, dtype, ["C", "A"]).reshape(-1).view()
    view.flags.writeable = False
    return view


def _unsigned(positions: Indices) -> Indices:
    # Unsigned positions spare the compiled loops a test for negative ones.
    return frozen(positions, np.int32).view(np.uint32)


def _require_countable(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise TooLargeError(
            f"the model has {entries:,} transitions; reduce them to at most {MOST_ENTRIES:,}"
        )


@dataclass(frozen=True)
class Rows:
    """Compressed sparse rows. Dense rows have no `targets`."""

    starts: Indices
    targets: Indices
    weights: Vector
    states: int

    @classmethod
    def from_sparse(cls, matrix: sparse.csr_array) -> Self:
        _require_countable(matrix.data.size)
        weights = frozen(matrix.data, np.float64)
        return cls(_unsigned(matrix.indptr), _unsigned(matrix.indices), weights, matrix.shape[1])

    @classmethod
    def from_dense(cls, matrix: Vector) -> Self:
        _require_countable(matrix.size)
        states = matrix.shape[1]
        starts = _unsigned(np.arange(0, matrix.size + 1, states))
        return cls(starts, _unsigned(np.empty(0)), frozen(matrix, np.float64), states)

    @property
    def arrays(self) -> tuple[Indices, Indices, Vector]:
        return self.starts, self.targets, self.weights

    @property
    def dense(self) -> bool:
        return self.targets.size < self.weights.size

    @cached_property
    def longest(self) -> int:
        return int((self.starts[1:] - self.starts[:-1]).max())

    @cached_property
    def matrix(self) -> sparse.csr_array:
        if self.dense:
            return sparse.csr_array(self.weights.reshape(-1, self.states))
        parts = self.weights, self.targets.view(np.int32), self.starts.view(np.int32)
        return sparse.csr_array(parts, shape=(self.starts.size - 1, self.states))

    def compressed(self) -> "Rows":
        return Rows.from_sparse(self.matrix) if self.dense else self
