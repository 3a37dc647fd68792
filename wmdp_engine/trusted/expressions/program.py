"""An expression as a flat list of steps, so that nothing recurses and nothing is computed twice."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wmdp_engine.trusted.arrays import Vector

Value = TypeVar("Value")

COMPARISONS = ("<", "<=", "==", "!=")
# Entries computed at a time: the temporaries of one block stay in the processor's cache.
BLOCK = 2**15


class Step(NamedTuple):
    """One operation on the results of earlier steps."""

    op: str
    args: tuple[int, ...] = ()
    value: Any = None
    """A number, a name, a quoted value, or the matrix of a `lookup`."""
    at: int = 0
    """Where it stands in the text."""


@dataclass(frozen=True, eq=False)
class Expression:
    """Its value is that of its last step. Only what `bind` returns can be evaluated."""

    text: str
    place: str
    steps: tuple[Step, ...] = field(repr=False)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(step.value for step in self.steps if step.op in ("name", "index"))

    @cached_property
    def quoted(self) -> frozenset[str]:
        return frozenset(step.value for step in self.steps if step.op == "quoted")

    @cached_property
    def _last_use(self) -> dict[int, int]:
        return {arg: index for index, step in enumerate(self.steps) for arg in step.args}

    def run(self, apply: Callable[[Step, list[Value]], Value]) -> Value:
        """Apply each step to its arguments' results, keeping only those still needed."""
        results: dict[int, Value] = {}
        for index, step in enumerate(self.steps):
            results[index] = apply(step, [results[arg] for arg in step.args])
            for arg in step.args:
                if self._last_use[arg] == index:
                    results.pop(arg, None)
        return results[len(self.steps) - 1]


def in_blocks(
    compute: Callable[[dict[str, list[Vector]]], Sequence[Vector]],
    inputs: Mapping[str, Sequence[Any]],
) -> list[Vector]:
    """Call an elementwise function on slices of its inputs' longest axis, without warnings.

    It sees float64 arrays of one rank, at least 1. The results have the inputs' broadcast shape.
    """
    given = {name: [np.asarray(x, np.float64) for x in inputs[name]] for name in inputs}
    shape = np.broadcast_shapes(*{x.shape for arrays in given.values() for x in arrays})
    full = shape or (1,)
    axis = int(np.argmax(full))
    width = max(1, BLOCK * full[axis] // max(1, math.prod(full)))

    def cut(array: Vector, block: tuple[slice, ...]) -> Vector:
        array = array.reshape((1,) * (len(full) - array.ndim) + array.shape)
        return array if array.shape[axis] == 1 else array[block]

    results: list[Vector] = []
    with np.errstate(all="ignore"):
        for start in range(0, max(1, full[axis]), width):
            block = (slice(None),) * axis + (slice(start, start + width),)
            parts = compute({name: [cut(x, block) for x in given[name]] for name in given})
            results = results or [np.empty(full) for _ in parts]
            for result, part in zip(results, parts, strict=True):
                result[block] = part
    return [result.reshape(shape) for result in results]
