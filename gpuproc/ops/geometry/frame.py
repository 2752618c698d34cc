"""The border of a `Window`, filled on the GPU."""

import numpy as np

from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, struct
from gpuproc.ops.geometry.window import Window, fill_pixel
from gpuproc.ops.interface.shared_options import Fill
from gpuproc.ops.pixels.pixelwise import launch_pixelwise

KERNEL = Kernel("ops/geometry/frame.cu", "frame")
_JOB = struct(("image", IMAGE), *((side, "i4") for side in ("left", "right", "top", "bottom")))
_PIXEL = struct(("bytes", "u1", (32,)))


def fill_borders(lane: Lane, images: Images, window: Window, fill: Fill | None) -> None:
    if np.any(window.has_border):
        spec = images.spec
        jobs = records(
            _JOB, images.count, images.descriptor, *window.inner_columns, window.y.low, window.y.high
        )
        pixel = np.frombuffer(fill_pixel(fill, spec).tobytes().ljust(_PIXEL.itemsize), _PIXEL)
        launch_pixelwise(lane, KERNEL[()], jobs, spec, pixel, np.int32(spec.pixel_bytes))
