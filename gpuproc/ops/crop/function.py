"""`gpuproc.crop`."""

from typing import Any

from gpuproc.core.limits import MAX_PIXELS
from gpuproc.ops.crop.step import Crop
from gpuproc.ops.interface import dispatch
from gpuproc.ops.interface.shared_options import Fill
from gpuproc.stereo.encoding import Encoding

__all__ = ["Crop", "crop"]


def crop(
    image: Any,
    size: tuple[int, int],
    at: str | tuple[int, int] = "center",
    *,
    fill: Fill | None = None,
    encoding: Encoding | str | None = None,
    max_pixels: int = MAX_PIXELS,
    device: str | None = None,
) -> Any:
    """A copy of a window of `size`, which is (width, height). It is on the image's device.

    `at` is center (as torchvision's CenterCrop), top-left, top-right, bottom-left, bottom-right, or the
    window's corner (x, y). What lies outside the image is `fill`: 0, one value, or one for each channel.
    A window at (x, y) may leave the image only if `fill` is given. With an `encoding` the image is a
    disparity map, and the default fill is that encoding's hole.

    >>> import numpy as np, gpuproc
    >>> gpuproc.crop(np.array([[1, 2, 3, 4, 5]], np.uint8), (3, 1))
    array([[2, 3, 4]], dtype=uint8)
    """
    step = Crop(size, at, fill, encoding=encoding)
    step.check_limit(max_pixels)
    return dispatch.single(step, image, device=device)
