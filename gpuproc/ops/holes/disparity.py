"""Shared code for the steps and the array functions that read disparities or depths."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.ops.pixels.elements import finite_nodata
from gpuproc.ops.step import Step
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DEPTH, DISPARITY, Kind
from gpuproc.stereo.encoding import UNSTATED, Encoding, as_encoding, stated_or_guessed

# For depths with no stated scale.
METRES = Encoding(1, invalid=0)


class Decoding(Step):
    """A step that reads its input as disparities, even if no encoding is given. Some also take depths.

    Once it is bound, its `encoding` is that of the input's kind.
    """

    # True once it is bound to depths.
    reads_depths = False
    # The input's own no-data value.
    _nodata: float | None = None

    if TYPE_CHECKING:

        @property
        def encoding(self) -> Encoding | str | None: ...

    @property
    def scale_matters(self) -> bool:
        """False if the result is the same for disparities of any scale."""
        return True

    def takes(self, kind: Kind) -> Kind:
        return kind.as_disparity(self.name, self.encoding)

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        return self.decoding(image)

    def decoding(self, image: ImageInfo) -> Self:
        """This step with the image's encoding and holes. Raises InputError if a needed scale is unknown."""
        kind, source = image.kind, image.spec
        if self.scale_matters:
            kind.check_scale(image.original)
        step = self._with(
            encoding=kind.encoding or self.encoding,
            reads_depths=kind.name == DEPTH,
            _nodata=finite_nodata(kind.tags, source),
        )
        step.stored_as(source.dtype)  # Raises InputError if the encoding and the no-data value disagree.
        return step

    def for_array(self, image: Any, kind: str) -> Self:
        """This step for a caller's array of that kind. No chain binds it there."""
        if kind not in (DISPARITY, DEPTH):
            raise UsageError(f"kind must be {DISPARITY!r} or {DEPTH!r}; got {kind!r}")
        if kind == DISPARITY:
            return self
        stated = as_encoding(self.encoding)
        if stated is None and self.scale_matters and "int" in str(getattr(image, "dtype", "")):
            raise InputError(
                "the depths need a scale: give encoding=Encoding(S), for S stored units in a metre"
            )
        return self._with(encoding=stated and Kind.named(DEPTH, stated).encoding, reads_depths=True)

    def stored_as(self, dtype: np.dtype[Any]) -> Encoding:
        """The input's encoding, in which its own no-data value is a hole."""
        encoding = self.encoding or (METRES if self.reads_depths else None)
        return stated_or_guessed(encoding, dtype).with_nodata(self._nodata, dtype)


def array_encoding(disparity: Any, encoding: Encoding | str | None, scale_matters: bool = True) -> Encoding:
    """The encoding of a caller's array. 16-bit values with none get a warning, as they are often scaled."""
    # By name, because PyTorch's types are not NumPy's.
    if encoding is None and scale_matters and str(getattr(disparity, "dtype", "")).endswith("int16"):
        warnings.warn(
            "16-bit disparities are taken as they are: give encoding='sgbm' (/16) for OpenCV's matchers,"
            " 'kitti' (/256) or 'cityscapes' for those files, or 'raw' if they are not scaled",
            RuntimeWarning,
            stacklevel=3,
        )
    return as_encoding(encoding) or UNSTATED


def channels_must_agree(disparity: Any, encoding: Encoding | str | None) -> bool:
    """True if only the pixels can tell a disparity map from a colour picture. Reading them costs a wait."""
    return (
        tuple(getattr(disparity, "shape", ()))[2:] == (3,)
        and not (as_encoding(encoding) or UNSTATED).is_sintel
    )
