"""Random CuPy images, and a clock for the calls made on them."""

import math
import statistics
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

CALLS_IN_A_ROW = 10
LEAST_RANDOM, GREATEST_RANDOM = 2, 254

_COPY_BYTES = 1 << 30
_RANDOM_ROWS = 101
_SHARE_OF_HOLES = 0.1
_ROUNDS = 5


def scaled_side(side: int, scale: float) -> int:
    return 4 * max(32, round(side * math.sqrt(scale) / 4))


def seconds_a_call(call: Callable[[], object]) -> float:
    """The median of several rounds of calls in a row. Time that the device waits for Python is in it."""
    import cupy

    def one_round() -> float:
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        for _ in range(CALLS_IN_A_ROW):
            call()
        end.record()
        end.synchronize()
        return cupy.cuda.get_elapsed_time(start, end) / 1e3 / CALLS_IN_A_ROW

    call()
    cupy.cuda.runtime.deviceSynchronize()
    return statistics.median(one_round() for _ in range(_ROUNDS))


@cache
def copy_rate() -> float:
    """GB/s read plus written."""
    import cupy

    source, target = (cupy.empty(_COPY_BYTES, np.uint8) for _ in range(2))
    seconds = seconds_a_call(lambda: target.data.copy_from_device_async(source.data, _COPY_BYTES))
    return 2 * _COPY_BYTES / seconds / 1e9


def random_image(shape: tuple[int, ...], dtype: str, hole: float | None) -> Any:
    """A band of random rows, repeated. Some of its pixels have the value `hole`."""
    import cupy

    random = np.random.default_rng(0)
    band = random.uniform(LEAST_RANDOM, GREATEST_RANDOM, (_RANDOM_ROWS, *shape[1:])).astype(dtype)
    if hole is not None:
        band[random.random(band.shape) < _SHARE_OF_HOLES] = hole
    return cupy.asarray(band)[cupy.asarray(np.arange(shape[0]) % _RANDOM_ROWS)]


def download_rows(image: Any, rows: range) -> np.ndarray:
    import cupy

    return cupy.asnumpy(image[rows.start : rows.stop])
