"""Undo PNG's row filters, with our own loops where LLVM is loaded already and otherwise with libpng."""

import sys
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuproc.codecs.png import chunks
from gpuproc.core.spec import Array, Spec

if TYPE_CHECKING:
    from gpuproc.core.native import Loop

# Our loops are quicker, but their first use on a machine compiles them, which `imread` should not wait for.
_NUMBA_WORTHWHILE_BYTES = 1 << 18
_LIBPNG_MAX_SIDE = 1_000_000
# The way through libpng takes two more copies of the pixels.
_LIBPNG_MAX_BYTES = 1 << 27
# The rows that our loops take together.
BAND = 16


def unfilter(filtered: Array, samples: int, sample_bytes: int) -> Array:
    """Rows that each begin with a valid filter type, to rows of native uint8 or uint16 samples."""
    height, width = len(filtered), (filtered.shape[1] - 1) // (samples * sample_bytes)
    spec = Spec(width, height, samples, np.dtype(f"u{sample_bytes}"))
    worthwhile = filtered.size >= _NUMBA_WORTHWHILE_BYTES and "llvmlite.binding" in sys.modules
    if worthwhile or max(width, height) > _LIBPNG_MAX_SIDE or filtered.size > _LIBPNG_MAX_BYTES:
        return with_numba(filtered, spec)
    return with_libpng(filtered, spec)


def with_numba(filtered: Array, spec: Spec) -> Array:
    rows, zeros = np.empty((spec.height, spec.row_bytes), np.uint8), np.zeros(spec.row_bytes, np.uint8)
    spare, sizes = np.empty(4 * (BAND + 1) * spec.pixel_bytes, np.uint8), (spec.height, spec.row_bytes)
    _loop()((spec.pixel_bytes, BAND), np.ascontiguousarray(filtered), rows, zeros, spare, *sizes)
    return rows if spec.dtype.itemsize == 1 else rows.view(">u2").astype(np.uint16)


@cache
def _loop() -> "Loop":
    from gpuproc.core.native import Loop

    return Loop("gpuproc.codecs.png.unfilter_cpu", "make_unfilter", _by_libpng)


def _by_libpng(constants: tuple[int, ...], filtered: Array, rows: Array, *_: Any) -> None:
    step = constants[0]
    sample_bytes = 1 if step <= 4 else 2
    spec = Spec(rows.shape[1] // step, len(rows), step // sample_bytes, np.dtype(f"u{sample_bytes}"))
    rows.view(f">u{sample_bytes}")[...] = with_libpng(filtered, spec)


def with_libpng(filtered: Array, spec: Spec) -> Array:
    """Unfilter with libpng. It reads only whole files, so the rows are wrapped in an uncompressed PNG."""
    from imagecodecs import deflate_crc32, deflate_encode, png_decode

    # Put together in place, since joining bytes holds the GIL.
    preamble = chunks.preamble(spec)
    file = np.empty(len(preamble) + filtered.size + filtered.size // 1000 + 100, np.uint8).data
    start = len(preamble) + 8
    size = len(deflate_encode(filtered.reshape(-1).data, level=0, out=file[start:]))
    file[:start] = preamble + size.to_bytes(4) + b"IDAT"
    ending = deflate_crc32(file[start - 4 : start + size]).to_bytes(4) + chunks.END
    file[start + size : start + size + len(ending)] = ending
    return png_decode(file[: start + size + len(ending)]).reshape(spec.height, -1)
