"""Numba, as the CPU forms use it. Import this only from modules that are themselves imported late."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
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
