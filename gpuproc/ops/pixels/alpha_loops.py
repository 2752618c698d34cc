"""Colour weighted by alpha, and back, as a native loop. alpha.cuh is the same on the GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.np.numpy_support import carray


def make_weigh(channels: int, undo: bool, is_float: bool, least: int, greatest: int) -> Callable[..., None]:
    def weigh(pixels: Any, pitch: int, weighed: Any, weighed_pitch: int, height: int, width: int) -> None:
        for y in range(height):
            source = carray(pixels, (height, pitch))[y]
            target = carray(weighed, (height, weighed_pitch))[y]
            for x in range(width):
                last = np.uint64(x * channels + channels - 1)
                alpha = target[last] = source[last]
                for c in range(channels - 1):
                    at = np.uint64(x * channels + c)
                    colour = np.float64(source[at])
                    if alpha == greatest or (alpha > greatest and not is_float) or (undo and alpha == 0):
                        target[at] = source[at]
                    elif is_float:
                        target[at] = colour / alpha if undo else colour * alpha
                    else:
                        exact = greatest * colour / alpha if undo else colour * alpha / greatest + 0.5
                        target[at] = min(max(np.floor(exact), least), greatest)

    return weigh
