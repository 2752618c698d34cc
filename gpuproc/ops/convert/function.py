"""`gpuproc.convert`."""

from typing import Any

from gpuproc.ops import dispatch
from gpuproc.ops.convert.step import Convert
from gpuproc.ops.disparity import array_encoding, channels_must_agree
from gpuproc.stereo.encoding import Encoding

__all__ = ["Convert", "convert"]


def convert(
    image: Any,
    *,
    encoding: Encoding | str | None = None,
    to_encoding: Encoding | str | None = None,
    device: str | None = None,
) -> Any:
    """Rewrite a disparity map from `encoding` to `to_encoding`. Each is "raw" unless given.

    A value that does not fit becomes a hole; a result in host memory comes with a warning that counts them.
    With neither encoding there is nothing to do, and `image` itself is returned.

    >>> import numpy as np, gpuproc
    >>> gpuproc.convert(np.float32([[1.5, np.inf]]), to_encoding="kitti")
    array([[384,   0]], dtype=uint16)
    """
    if encoding is None and to_encoding is None:
        return image
    encoding = array_encoding(image, encoding)
    step = Convert(encoding, to_encoding)
    return dispatch.single(step, image, device=device, check=channels_must_agree(image, encoding))
