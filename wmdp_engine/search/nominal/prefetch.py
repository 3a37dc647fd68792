"""Ask the processor for memory early. Scattered rows otherwise wait for it one at a time."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from wmdp_engine.trusted.arrays import Vector


def _typed(_: Any, array: Any, index: Any) -> tuple[Any, Callable[..., None]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address_type, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), address_type)
        kind = ir.FunctionType(ir.VoidType(), [address_type, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address_type], kind)
        # To be read, kept in every level of cache, as data.
        builder.call(function, [address, flag(0), flag(3), flag(1)])

    return types.void(array, types.uint64), generate


prefetch = cast(Callable[[Vector, Any], None], intrinsic(_typed))
"""`prefetch(array, index)`, in compiled loops only. An index past the end does no harm."""
