"""Two processor instructions that Numba does not expose."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hexcommon.jit.decorators import IS_JIT_DISABLED

CACHE_LINE_BYTES = 64
# The arguments of llvm.prefetch.
_FOR_READING = 0
_KEEP_IN_ALL_CACHES = 3
_DATA_CACHE = 1


def _count_trailing_zeros_in_python(bits: int) -> int:
    lowest_bit = int(bits) & -int(bits)
    return lowest_bit.bit_length() - 1


def _define_count_trailing_zeros(typing_context: Any, bits_type: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(bits_type), generate_code


def _define_prefetch(typing_context: Any, record_type: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        options = [cgutils.int32_t(option) for option in (_FOR_READING, _KEEP_IN_ALL_CACHES, _DATA_CACHE)]
        function_type = ir.FunctionType(
            ir.VoidType(), [cgutils.voidptr_t, *(option.type for option in options)]
        )
        llvm_prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        start = builder.bitcast(arguments[0], cgutils.voidptr_t)
        for offset in (*range(0, record_type.size, CACHE_LINE_BYTES), record_type.size - 1):
            builder.call(llvm_prefetch, [builder.gep(start, [cgutils.intp_t(offset)]), *options])
        return context.get_dummy_value()

    return types.none(record_type), generate_code


count_trailing_zeros: Any = (
    _count_trailing_zeros_in_python if IS_JIT_DISABLED else intrinsic(_define_count_trailing_zeros)
)
"""Return the index of the lowest set bit of a non-zero integer."""

prefetch: Any = (lambda record: None) if IS_JIT_DISABLED else intrinsic(_define_prefetch)
"""Start loading a record into the processor's cache."""
