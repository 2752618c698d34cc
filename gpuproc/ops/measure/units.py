"""The host's side of units.cuh."""

from functools import lru_cache

import numpy as np

from gpuproc.core.spec import Array, Column, Spec, ceil_div
from gpuproc.cuda.tables import struct
from gpuproc.ops.measure.counted import Counted

THREADS = 256
WORDS_PER_THREAD = 8
_COUNTED = struct(*((name, "f8") for name in Counted._fields))


def count_loads(spec: Spec) -> Column:
    """How many times a block loads its `Units` to read an image."""
    pixel_bytes = spec.pixel_bytes
    unit_words = 3 if pixel_bytes % 3 == 0 else 2 if pixel_bytes > 16 else 1
    units = ceil_div(spec.width * pixel_bytes, 16 * unit_words) * spec.height
    return ceil_div(units, THREADS * (WORDS_PER_THREAD // unit_words))


@lru_cache(256)
def as_argument(counted: Counted) -> Array:
    return np.array(counted, np.float64).view(_COUNTED)
