"""Compiled loops, and running them on every core."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from wmdp_engine.trusted.cores import usable_cores
from wmdp_engine.trusted.machine_code import Cache

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(8, int(os.environ.get("WMDP_THREADS", 0)) or usable_cores())


def compiled(function: Function) -> Function:
    """Machine code with IEEE arithmetic (no fast-math), which releases the GIL."""
    if numba.config.DISABLE_JIT:
        return function
    loop = numba.njit(nogil=True)(function)
    with suppress(RuntimeError):  # neither the install nor the home is writable: compile each time
        Cache(loop)
    return cast(Function, loop)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, on threads that do not outlive the call, so that a later fork is safe."""
    if len(items) < 4 or THREADS == 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))
