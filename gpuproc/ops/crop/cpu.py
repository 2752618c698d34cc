"""The CPU form of crop."""

import numpy as np

from gpuproc.core.spec import Array, Spec
from gpuproc.ops.crop.step import Crop
from gpuproc.ops.geometry.window import fill_border
from gpuproc.ops.step import Outcome


def run(step: Crop, image: Array) -> Outcome:
    x, y, _ = window = step.window(Spec.of(image))
    made = np.empty((y.size, x.size, *image.shape[2:]), image.dtype)
    made[y.low : y.high, x.low : x.high] = image[
        y.offset + y.low : y.offset + y.high, x.offset + x.low : x.offset + x.high
    ]
    return Outcome([fill_border(made, window, step.border_fill(image.dtype))])
