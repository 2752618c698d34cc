"""`gpuproc.rotate`."""

from typing import Any

import numpy as np

from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Spec
from gpuproc.cuda.arrays import on_device, to_host
from gpuproc.ops.interface import dispatch
from gpuproc.ops.interface.shared_options import Fill
from gpuproc.ops.pixels.elements import array_has_alpha
from gpuproc.ops.rotate.step import Rotate

__all__ = ["Rotate", "rotate"]


def rotate(
    image: Any,
    degrees: float | None = None,
    flip: str | None = None,
    expand: bool = False,
    *,
    filter: str | None = None,
    fill: Fill | None = None,
    no_alpha: bool = False,
    alpha: bool = False,
    labels: bool = False,
    nodata: float | None = None,
    max_pixels: int = MAX_PIXELS,
    device: str | None = None,
) -> Any:
    """The image turned anticlockwise by `degrees`, and then mirrored if `flip` is horizontal or vertical.

    Flips and multiples of 90 degrees are exact, and a quarter turn swaps the width and the height. At other
    angles the size stays, unless `expand` makes room for the corners. What lies outside the image is `fill`:
    0, one value, or one for each channel. `filter` is bicubic, bilinear or nearest. For uint8 the result is
    that of Pillow's `Image.rotate`. The result is on the image's device.

    Alpha, `labels`, `nodata`, NaN and infinity are treated as by `resize`. Values are never turned, so the
    vectors of optical flow keep their old axes.

    >>> import numpy as np, gpuproc
    >>> gpuproc.rotate(np.array([[1, 2, 3], [4, 5, 6]], np.uint8), 90).tolist()
    [[3, 6], [2, 5], [1, 4]]
    """
    image = image if on_device(image) else to_host(image)
    no_alpha = no_alpha or not (alpha or array_has_alpha(image))
    step = Rotate(degrees, flip, expand, filter, fill, no_alpha, alpha, labels, nodata)
    # Only the sides matter here, and PyTorch's types are not NumPy's.
    step.check_limit(max_pixels, Spec.of(np.broadcast_to(0, tuple(image.shape))))
    return dispatch.single(step, image, device=device)
