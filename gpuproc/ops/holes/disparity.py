"""What the steps and the array functions that read disparity have in common."""

import warnings
from typing import Any, Self

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.step import Step, finite_nodata
from gpuproc.stereo.encoding import UNSTATED, Encoding, as_encoding, stated_or_guessed


class Decoding(Step):
    """A step that takes its input as disparities even if no encoding is given."""

    _nodata: float | None = None

    def for_tags(self, tags: Tags, source: Spec) -> Self:
        nodata = finite_nodata(tags, source)
        if nodata is None:
            return self
        step = self._with(_nodata=nodata)
        step.stored_as(source.dtype)  # It checks that the two agree.
        return step

    def stored_as(self, dtype: np.dtype[Any]) -> Encoding:
        """The input's encoding, in which its own no-data value is a hole."""
        assert self.reading is not None
        return stated_or_guessed(self.reading.encoding, dtype).with_nodata(self._nodata, dtype)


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
    return as_encoding(encoding) or UNSTATED


def channels_must_agree(disparity: Any, encoding: Encoding) -> bool:
    """Whether it takes a look at the pixels, and so a wait, to tell a disparity map from a colour picture."""
    return tuple(getattr(disparity, "shape", ()))[2:] == (3,) and not encoding.is_sintel
