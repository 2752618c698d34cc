"""What the array functions that read disparity have in common."""

import warnings
from typing import Any

from gpuproc.stereo.encoding import RAW, Encoding, as_encoding


def array_encoding(disparity: Any, encoding: Encoding | str | None, scale_matters: bool = True) -> Encoding:
    """An array's values are its disparities unless an encoding is given. 16 bits are so often scaled that
    they earn a warning."""
    # By name, because PyTorch's types are not NumPy's.
    if encoding is None and scale_matters and str(getattr(disparity, "dtype", "")).endswith("int16"):
        warnings.warn(
            "16-bit disparities are taken as they are: give encoding='sgbm' (/16) for OpenCV's matchers,"
            " 'kitti' (/256) or 'cityscapes' for those files, or 'raw' if they are not scaled",
            RuntimeWarning,
            stacklevel=3,
        )
    return as_encoding(encoding) or RAW


def channels_must_agree(disparity: Any, encoding: Encoding) -> bool:
    """Whether it takes a look at the pixels, and so a wait, to tell a disparity map from a colour picture."""
    return tuple(getattr(disparity, "shape", ()))[2:] == (3,) and not encoding.is_sintel
