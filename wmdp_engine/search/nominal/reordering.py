"""Sums whose terms the compiler may reorder, so that it can add several in one step."""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.extending import intrinsic


def _typed(_: Any, total: Any, term: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=["reassoc"])

    return types.float64(types.float64, types.float64), generate


add_in_any_order = cast(Callable[[float, float], float], intrinsic(_typed))
"""In compiled loops only. NaN and infinity keep their meaning, and the bound on a sum's rounding
holds for every order."""
