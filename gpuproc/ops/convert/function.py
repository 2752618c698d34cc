"""`gpuproc.convert`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuproc.core.spec import Spec
from gpuproc.ops.convert.step import Convert
from gpuproc.ops.holes.disparity import array_encoding, channels_must_agree
from gpuproc.ops.interface import dispatch
from gpuproc.stereo.encoding import Encoding

__all__ = ["Convert", "convert"]


def convert(
    image: Any,
    *,
    encoding: Encoding | str | None = None,
    to_encoding: Encoding | str | None = None,
    device: str | None = None,
    channels: str | None = None,
    background: tuple[float, float, float] | None = None,
    type: DTypeLike | None = None,
    from_range: tuple[float, float] | None = None,
    alpha: bool = False,
) -> Any:
    """Give an image another element type and other channels, or rewrite a disparity map's encoding.

    A result in host memory comes with a warning that counts the values that did not fit.
    If there is nothing to do, `image` itself is returned.

    Args:
        encoding, to_encoding: each is "raw" unless given. A value that does not fit becomes a hole.
        channels: "gray", "rgb" or "rgba".
        background: removing alpha lays the picture over this colour, from 0 to 255. White unless given.
        type: black and white go to the ends of an integer type, or to 0 and 1. From one float type to the
            other, values are kept.
        from_range: the image's black and white, if not its type's. Values outside it are clamped.
        alpha: the second of two channels is alpha. A `background` says so too. Otherwise it is data, such as
            optical flow. The last of four channels is always alpha.

    >>> import numpy as np, gpuproc
    >>> gpuproc.convert(np.uint16([[0, 65535]]), channels="rgb", type="uint8").tolist()
    [[[0, 0, 0], [255, 255, 255]]]
    >>> gpuproc.convert(np.float32([[1.5, np.inf]]), to_encoding="kitti")
    array([[384,   0]], dtype=uint16)
    """
    step = Convert(encoding, to_encoding, channels, background, type, from_range)
    if step.recodes:
        encoding = array_encoding(image, encoding)
        step = Convert(encoding, to_encoding)
        return dispatch.single(step, image, device=device, check=channels_must_agree(image, encoding))
    if step == Convert():
        return image
    if np.shape(image)[2:] == (2,) and not alpha and background is None:
        step = step._with(_last_channel="unspecified")
    if isinstance(getattr(image, "dtype", None), np.dtype) and step.change(Spec.of(image)) is None:
        return image
    return dispatch.single(step, image, device=device)
