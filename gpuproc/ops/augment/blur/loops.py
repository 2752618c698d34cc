"""A symmetric, separable blur of uint8 as a native loop. blur.cu is the same on the GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.np.numpy_support import carray


def make_blur(bits: int) -> Callable[..., None]:
    """The source has a border as wide as the weights reach. `columns` and `sums` are scratch, for a row."""

    def blur(
        padded: Any,
        target: Any,
        length: int,
        height: int,
        channels: int,
        across: Any,
        reach_x: int,
        down: Any,
        reach_y: int,
        column_memory: Any,
        sum_memory: Any,
    ) -> None:
        pitch = length + 2 * reach_x * channels
        source, made = carray(padded, (height + 2 * reach_y, pitch)), carray(target, (height, length))
        columns, sums = carray(column_memory, pitch), carray(sum_memory, length)
        for y in range(height):
            for i in range(pitch):
                columns[i] = 0
            for tap in range(-reach_y, reach_y + 1):
                row, weight = source[y + reach_y + tap], down[abs(tap)]
                for i in range(pitch):
                    columns[i] += weight * row[i]
            for i in range(length):
                sums[i] = 1 << (2 * bits - 1)
            for tap in range(-reach_x, reach_x + 1):
                shifted, weight = columns[(reach_x + tap) * channels :], across[abs(tap)]
                for i in range(length):
                    sums[i] += np.uint64(weight) * np.uint64(shifted[i])
            for i in range(length):
                made[y, i] = sums[i] >> np.uint64(2 * bits)

    return blur
