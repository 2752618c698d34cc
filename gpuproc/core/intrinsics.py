"""Machine operations for native loops. This imports Numba, so import it only from the loops' modules."""

from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic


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


# Copies a constant `count` of elements between pointers. LLVM does not vectorise a loop of these calls.
# It would vectorise a loop of plain copies, and the result is slower.
move: Any = intrinsic(_emit_move)
