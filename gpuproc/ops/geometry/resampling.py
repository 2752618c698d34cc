"""The base of our own steps that move pixels. Their kernels know every kind of image."""

import math
from typing import TYPE_CHECKING, Any

from gpuproc.core.errors import InputError, UsageError
from gpuproc.ops.pixels.elements import ELEMENT_TYPES
from gpuproc.ops.step import Geometric
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DEPTH, DISPARITY, MASK, POINTS, UNKNOWN, Fill, Kind
from gpuproc.stereo.encoding import NEEDS_SCALE, RAW, Encoding, is_ambiguous


class Resampling(Geometric):
    """A step with the options `labels`, `encoding`, `calib`, `cameras` and `doffs`, and perhaps `nodata`.

    The first two and the last only state the input's kind. Binding sets them from each member's own kind,
    and the forms go by them.
    """

    if TYPE_CHECKING:

        @property
        def labels(self) -> bool: ...
        @property
        def encoding(self) -> Encoding | str | None: ...

    def _open_calibration(self, calib: Any, cameras: tuple[int, int] | None, doffs: float | None) -> None:
        if calib is not None:
            from gpuproc.samples.cameras import Cameras  # Only --calib pays for the import.

            vars(self)["needs"] = (Cameras(calib, cameras, doffs).need(is_written=True),)
        elif cameras is not None or doffs is not None:
            raise UsageError(f"--{'doffs' if cameras is None else 'cameras'} needs --calib")

    def handles(self, image: ImageInfo) -> bool:
        return not image.kind.is_picked or image.spec.dtype in ELEMENT_TYPES

    def takes(self, kind: Kind) -> Kind:
        if self.labels:
            return kind.as_mask(self.name)
        if self.encoding is not None:
            return kind.as_disparity(self.name, self.encoding, or_depth=True, only_shows=not self.scales)
        if self._nodata_option is None or kind.name in (DEPTH, POINTS):
            return kind
        if kind.name == MASK and not kind.is_inferred:
            raise UsageError(f"--nodata of {self.name} would blend the ids of a mask: give --fill instead")
        return kind.becomes(UNKNOWN) if kind.is_picked else kind

    def makes(self, kind: Kind) -> Kind:
        if kind.name == DISPARITY:
            return kind._replace(encoding=kind.encoding or RAW) if self.scales else kind
        if kind.name != UNKNOWN or not self.scales:
            return kind
        kind = kind._replace(blended_by=self.name) if self._blends_pictures else kind
        # Values with a no-data marker are taken to be lengths, which do not depend on the width.
        return kind if self._nodata_option is not None else super().makes(kind)

    @property
    def _blends_pictures(self) -> bool:
        return True

    @property
    def _nodata_option(self) -> float | None:
        return getattr(self, "nodata", None)

    def _options_for(self, image: ImageInfo, blends: bool) -> dict[str, Any]:
        """`labels`, `encoding` and `nodata` for this image. `blends` says that the user asks for a mean."""
        kind, dtype = image.kind, image.spec.dtype
        nodata = None if kind.is_follower else self._nodata_option
        if kind.name == DISPARITY:
            if kind.encoding is None and is_ambiguous(dtype):
                raise InputError(NEEDS_SCALE + " (after --with, as in disparity:kitti=)" * kind.is_follower)
            return {"labels": False, "encoding": kind.encoding or RAW, "nodata": None}
        is_length = kind.name in (DEPTH, POINTS)
        if is_length and blends and nodata is None and kind.encoding:
            nodata = kind.encoding.invalid
        labels = kind.name == MASK or (is_length and not blends and nodata is None)
        return {"labels": labels, "encoding": None, "nodata": nodata}


def fill_for(image: ImageInfo, given: Fill | None) -> Fill | None:
    """The border of this image, where the step's --fill is `given`. That is meant for the main member."""
    kind, spec = image.kind, image.spec
    if given is not None and not kind.is_follower and not (kind.is_inferred and kind.name == MASK and kind.fill):
        return given
    hole = kind.hole(spec)
    return None if isinstance(hole, float) and not math.isfinite(hole) and spec.dtype.kind != "f" else hole
