"""The base class of our own steps that move pixels. Their kernels handle every kind of image."""

import math
from typing import TYPE_CHECKING, Any

from gpuproc.core.errors import InputError, UsageError
from gpuproc.ops.holes.holes import agreed_nodata, tagged_encoding, tagged_nodata
from gpuproc.ops.pixels.elements import ELEMENT_TYPES, as_element
from gpuproc.ops.step import Geometric
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DEPTH, DISPARITY, MASK, POINTS, UNKNOWN, Fill, Kind
from gpuproc.stereo.encoding import NEEDS_SCALE, RAW, Encoding, is_ambiguous

NO_HOLE_VALUE = (
    "its encoding has no value for a hole, so the border would be taken for disparities: give --fill, or"
    " --scale with --invalid, or start with convert --to-encoding raw"
)


class Resampling(Geometric):
    """A step with the options `labels` and `encoding`, and perhaps `nodata`.

    As the user gives them, these options only state the input's kind. `bind` sets them again from each
    member's own kind, and the CPU and CUDA forms read them. The array functions do not bind.
    """

    if TYPE_CHECKING:

        @property
        def labels(self) -> bool: ...
        @property
        def encoding(self) -> Encoding | str | None: ...

    def _open_calibration(self, calib: Any, cameras: tuple[int, int] | None, doffs: float | None) -> None:
        if calib is not None:
            from gpuproc.samples.followed_cameras import FollowedCameras  # Only --calib pays for the import.

            vars(self)["needs"] = (FollowedCameras(calib, cameras, doffs).need,)
        elif cameras is not None or doffs is not None:
            raise UsageError(f"--{'doffs' if cameras is None else 'cameras'} needs --calib")

    def handles(self, image: ImageInfo) -> bool:
        return not image.kind.takes_nearest or image.spec.dtype in ELEMENT_TYPES

    def takes(self, kind: Kind) -> Kind:
        if self.labels:
            return kind.as_mask(self.name)
        if kind.name == MASK and kind.is_inferred:
            return kind  # The options are meant for the other files of its data set.
        if self.encoding is not None:
            return kind.as_disparity(self.name, self.encoding, or_depth=True)
        if self._nodata_option is None or kind.is_inferred:
            return kind
        if kind.name == MASK:
            raise UsageError(f"--nodata of {self.name} would blend the ids of a mask: give --fill instead")
        if kind.name == DISPARITY and kind.encoding is None:
            raise UsageError(
                f"--nodata of {self.name} is not for disparities: give --scale and --invalid instead"
            )
        # Decoded values with a no-data marker are taken to be lengths, which do not depend on the width.
        return kind.becomes(UNKNOWN) if kind.name == DISPARITY else kind

    def makes(self, kind: Kind) -> Kind:
        if not self.scales:
            return kind
        if kind.name == DISPARITY:
            return kind._replace(encoding=kind.encoding or RAW)
        if kind.name != UNKNOWN:
            return kind
        return kind._replace(
            blended_by=self.name if self.blends else kind.blended_by,
            scaled_by=self.name if self._nodata_option is None else kind.scaled_by,
        )

    @property
    def blends(self) -> bool:
        """True if a new value is a mean of several old ones."""
        return self.scales and not self.labels

    @property
    def _nodata_option(self) -> float | None:
        return getattr(self, "nodata", None)

    def _options_for(self, image: ImageInfo, has_filter: bool = False) -> dict[str, Any]:
        """`labels`, `encoding` and `nodata` for this image.

        `has_filter` says that the user has asked for a filter other than the nearest pixel.
        """
        kind, dtype = image.kind, image.spec.dtype
        if kind.name == DISPARITY:
            encoding = disparity_encoding(image)
            return {"labels": False, "encoding": encoding, "nodata": None}
        given = None if kind.is_follower else self._nodata_option
        if kind.name == MASK or (kind.name in (DEPTH, POINTS) and not has_filter and given is None):
            return {"labels": True, "encoding": None, "nodata": None}
        nodata = agreed_nodata(given, kind.tags, dtype)
        if kind.name == DEPTH and (hole := depth_hole(kind)) is not None:
            if nodata is not None and math.isfinite(nodata) and nodata != hole:
                raise InputError(
                    f"both {hole:g} and {nodata:g} mark holes in these depths, so they cannot be blended:"
                    f" give --scale with --invalid={nodata!r}, or leave out --filter and --nodata",
                    kind="mismatch",
                )
            nodata = hole
        return {"labels": False, "encoding": None, "nodata": nodata}


def depth_hole(kind: Kind) -> float | None:
    """The finite value that marks a hole in these depths, if there is one."""
    return kind.encoding.invalid if kind.encoding else None


def disparity_encoding(image: ImageInfo) -> Encoding | None:
    """The encoding of a disparity map that is to be scaled. Raises InputError if its holes are unknown."""
    kind = image.kind
    if kind.encoding is None and is_ambiguous(image.spec.dtype):
        hint = " (after --with, as in disparity:kitti=)" if kind.is_follower else ""
        raise InputError(NEEDS_SCALE + hint)
    return tagged_encoding(kind.encoding or RAW, kind.tags, image.spec)


def fill_for(image: ImageInfo, given: Fill | None) -> Fill | None:
    """The value of this image's border. `given` is the step's --fill, which is meant for the main member."""
    kind, dtype = image.kind, image.spec.dtype
    is_mask_among_others = kind.name == MASK and kind.is_inferred and bool(kind.fill)
    if given is not None and not kind.is_follower and not is_mask_among_others:
        return given
    if (
        kind.name == MASK
        and isinstance(kind.fill, int)
        and kind.fill not in (0, 1)
        and (dtype.kind == "b" or as_element(kind.fill, dtype) is None)
    ):
        raise InputError(f"--mask-fill {kind.fill} does not fit a mask of {dtype.name}", kind="mismatch")
    own = tagged_nodata(kind.tags, dtype)
    if kind.fill is None and (own is not None or kind.name not in (DEPTH, DISPARITY, POINTS)):
        return own
    hole = kind._replace(tags=kind.tags._replace(nodata=own)).hole(image.spec)
    return None if isinstance(hole, float) and not math.isfinite(hole) and dtype.kind != "f" else hole
