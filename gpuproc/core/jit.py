"""Numba, as the CPU forms use it. Import this only from modules that are themselves imported late."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function) -> Function:
    """Compile on first use, free the GIL, divide as IEEE does, and cache where a folder is writable."""
    try:
        return numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:
        return numba.njit(function, nogil=True, error_model="numpy")


def _emit_fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, signature, arguments: builder.fma(*arguments)


# a * b + c in the type of `a`, rounded once as on the GPU.
fma: Any = intrinsic(_emit_fma)


def _emit_move(typing_context: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        ends = [builder.bitcast(builder.gep(given[at], [given[at + 1]]), cgutils.voidptr_t) for at in (0, 2)]
        size = builder.mul(given[4], cgutils.intp_t(target.dtype.bitwidth // 8))
        memcpy = builder.module.declare_intrinsic("llvm.memcpy", [each.type for each in (*ends, size)])
        builder.call(memcpy, [*ends, size, cgutils.true_bit])  # Volatile.

    return numba.void(target, numba.intp, source, numba.intp, numba.intp), emit


# A constant `count` of elements between bare pointers, at once. LLVM leaves a loop of these as it is, where
# it would vectorise a loop of plain copies into something slower.
move: Any = intrinsic(_emit_move)
