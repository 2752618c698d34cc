"""`gpuproc.pyrdown`."""

from typing import Any

from gpuproc.ops.holes.disparity import channels_must_agree
from gpuproc.ops.interface import dispatch
from gpuproc.ops.pyrdown.step import PyrDown
from gpuproc.stereo.encoding import Encoding, as_encoding

__all__ = ["PyrDown", "pyrdown"]


def pyrdown(
    image: Any,
    levels: int = 1,
    border: str = "reflect101",
    *,
    border_value: float = 0,
    encoding: Encoding | str | None = None,
    device: str | None = None,
    labels: bool = False,
    nodata: float | None = None,
    premultiply: bool = False,
) -> Any:
    """Blur with the 5 x 5 binomial kernel and keep every second row and column, `levels` times.

    `image` has 1 to 4 channels of uint8, int8, uint16, int16, int32, float32 or float64. The result has the
    same, with each side halved and rounded up, and is on the same device. Integer results equal
    OpenCV's `pyrDown`. `border` is reflect101, replicate, reflect, wrap or constant (`border_value`).

    With an `encoding` the result is a disparity map in that encoding: holes carry no weight, a pixel with no
    valid neighbour is a hole, and each level halves the values. Pixels of the value `nodata` are holes too,
    but nothing is halved. With `labels` the pixel at (2x, 2y) is kept. `premultiply` weights colours by
    alpha.

    >>> import numpy as np, gpuproc
    >>> gpuproc.pyrdown(np.array([[10, 20, 30, 40, 50]], np.uint8))
    array([[18, 30, 43]], dtype=uint8)
    """
    step = PyrDown(
        levels=levels,
        border=border,
        border_value=border_value,
        encoding=encoding,
        labels=labels,
        nodata=nodata,
        premultiply=premultiply,
    )
    stored_as = as_encoding(encoding)
    check = stored_as is not None and channels_must_agree(image, stored_as)
    return dispatch.single(step, image, device=device, check=check)
