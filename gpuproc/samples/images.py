"""An image as the headers describe it, at one point of a chain."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.samples.geometry import IDENTITY, Geometry
from gpuproc.samples.kinds import DISPARITY, Fill, Kind
from gpuproc.stereo.encoding import RAW

if TYPE_CHECKING:
    from gpuproc.stereo.calibration import Calibration, Rig


class ImageInfo(NamedTuple):
    """What a step is bound to.

    original: the image that the chain started from. `geometry` leads back to it.
    shrink: what the steps so far have divided the disparities by.
    border: the value of a border that the steps have added, unless it is known to be made of holes.
    camera: the calibration of `original`, if an earlier step has handed one on.
    is_right: it is the right view of a stereo pair.
    is_remapped: `original` is not the input, but what a `Remapping` step has made of it.
    """

    spec: Spec
    kind: Kind
    original: Spec
    geometry: Geometry = IDENTITY
    shrink: float = 1
    border: Fill | None = None
    camera: "Calibration | Rig | None" = None
    is_right: bool = False
    is_remapped: bool = False

    @classmethod
    def of(cls, spec: Spec, kind: Kind) -> "ImageInfo":
        return cls(spec, kind, spec)

    @property
    def has_moved(self) -> bool:
        return not self.geometry.is_identity or self.spec.shape[:2] != self.original.shape[:2]

    def taken_as(self, kind: Kind) -> "ImageInfo":
        """This image as that kind. Its `border` is forgotten if the kind shows that it is made of holes."""
        border = self.border
        if border is not None and kind.name == DISPARITY and border == kind.tags.nodata:
            border = None
        if border is not None and kind.name == DISPARITY and self.spec.channels in (1, 3):
            pixel = np.full((1, 1, self.spec.channels), border).astype(self.spec.dtype)
            if (pixel == pixel[..., :1]).all() or not np.isfinite(pixel).any():
                border = None if np.isnan((kind.encoding or RAW).decode(pixel)).all() else border
        return self._replace(kind=kind, border=border)
