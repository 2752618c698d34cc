"""What a member's values are. A kind comes from an option, the file or its path, and goes down the chain."""

import math
from typing import NamedTuple, Self

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.core.tags import NO_TAGS, Tags
from gpuproc.stereo.encoding import RAW, Encoding, as_encoding
from gpuproc.stereo.layouts import content_of

# Nobody has said what the image holds. It is treated as a picture, unless a step takes it as disparities.
UNKNOWN = "unknown"
PICTURE, MASK, DEPTH, DISPARITY, DATA = "picture", "mask", "depth", "disparity", "data"
# What steps make of disparities: X, Y and Z for every pixel, or a list of the valid points.
POINTS, CLOUD = "points", "cloud"
# Members that are not images. A description is JSON that may state its picture's size.
# If boxes or a description are only inferred, their content shows whether they are an annotation.
COPY, DESCRIPTION, CALIBRATION, BOXES = "copy", "description", "calibration", "boxes"
FILES = frozenset({COPY, DESCRIPTION, CALIBRATION, BOXES})
# What the long rows of YOLO text may hold.
POLYGONS, ORIENTED, KEYPOINTS = YOLO_FORMS = "polygons", "oriented", "keypoints"
# What a `bbox` in a Parquet column ends with: its size, or its second corner.
XYWH, XYXY = COLUMN_FORMS = "xywh", "xyxy"
FORMS = YOLO_FORMS + COLUMN_FORMS

# One value for every channel, or one for each.
Fill = float | tuple[float, ...]

_NOUNS = {PICTURE: "a picture", MASK: "a mask", DEPTH: "depths", POINTS: "points", CLOUD: "a point cloud"}
_SCALE_UNKNOWN = Encoding(1, invalid=0)


class Unscaled(NamedTuple):
    """Disparities that were not scaled with the width. If that `is_certain`, the chain is refused."""

    message: str
    is_certain: bool


class Kind(NamedTuple):
    """Equal kinds are processed by the same kernels.

    name: one of the constants above.
    encoding: how disparities or depths are stored, if known. Without `has_scale` it gives only the holes.
    tags: what the file says about its values: no-data, alpha, depth in bits and whether it has a palette.
    fill: the value of a border, if it is not the hole of the encoding or of the tags.
    extension: the file type that suits the values, if not the input's.
    is_inferred: the user did not state this kind. It comes from the file's path or from a later step.
    is_follower: this member only follows another, so the options that are meant for that one do not apply.
    blended_by, scaled_by: the step that has mixed the values of an unknown image, or has scaled its width.
    may_be_rescaled: a step may have scaled the values by numbers of the user's own.
    form: for boxes, one of FORMS if the user has said which.
    """

    name: str = UNKNOWN
    encoding: Encoding | None = None
    has_scale: bool = True
    tags: Tags = NO_TAGS
    fill: Fill | None = None
    extension: str | None = None
    is_inferred: bool = False
    is_follower: bool = False
    blended_by: str | None = None
    scaled_by: str | None = None
    may_be_rescaled: bool = False
    unscaled: Unscaled | None = None
    form: str | None = None

    @classmethod
    def named(cls, name: str, encoding: Encoding | str | None = None) -> Self:
        if name == DEPTH:
            return cls(DEPTH).stored_as(encoding or _SCALE_UNKNOWN)._replace(has_scale=encoding is not None)
        return cls(name, as_encoding(encoding))

    @property
    def is_image(self) -> bool:
        return self.name not in FILES

    @property
    def takes_nearest(self) -> bool:
        """True if a step that moves pixels takes the nearest one by default: a mean would be false."""
        return self.name in (MASK, DEPTH, DISPARITY, POINTS)

    def becomes(self, name: str, extension: str | None = None) -> "Kind":
        """The kind of a step's result that holds other values. The history of the chain stays."""
        return Kind(name, tags=self.tags, extension=extension or self.extension, unscaled=self.unscaled)

    def stored_as(self, encoding: Encoding | str) -> Self:
        """A depth of 0 is a hole in any encoding."""
        stored = as_encoding(encoding)
        if self.name == DEPTH and stored and stored.name in (None, "raw") and stored.invalid is None:
            stored = Encoding(stored.scale, invalid=0)
        return self._replace(encoding=stored, has_scale=True, is_inferred=False)

    def check_scale(self, original: Spec) -> None:
        """Raise InputError if the values' scale is unknown. A file of float depths is taken as metres."""
        if self.has_scale or (self.name == DEPTH and original.dtype.kind == "f"):
            return
        if self.name == DEPTH:
            raise InputError("the depths need a scale: give --scale, the number of stored units in a metre")
        if self.encoding is None:
            raise InputError(
                "16-bit disparity needs a scale: start the chain with convert and --encoding kitti (/256),"
                " cityscapes or sgbm (/16), or --scale 1"
            )
        raise InputError(
            "its name shows disparities, and their scale is unknown: give --scale with --invalid 0, such as"
            " --scale 4 for Middlebury 2003 at quarter size"
        )

    def with_tags(self, tags: Tags) -> Tags:
        """A file's tags, less what this kind contradicts."""
        return tags.without_color()._replace(last_channel="unspecified") if self.name == DATA else tags

    def hole(self, spec: Spec) -> Fill | None:
        """What a border holds unless the user says otherwise. None where no value marks a hole."""
        if self.fill is not None:
            return self.fill
        if self.name in (DEPTH, POINTS) and self.encoding is None and spec.dtype.kind == "f":
            return math.nan
        if (
            self.name in (DISPARITY, DEPTH)
            and (marker := (self.encoding or RAW).marker(spec.dtype)) is not None
        ):
            return marker
        return self.tags.nodata

    def as_mask(self, step: str) -> "Kind":
        if self.name in (DEPTH, DISPARITY, POINTS) and not self.is_inferred:
            raise UsageError(f"--labels of {step} is for class ids, and these are {self.noun}")
        if self.name == MASK:
            return self._replace(is_inferred=False)
        if self.scaled_by and self.blended_by == self.scaled_by:
            raise UsageError(
                f"{self.scaled_by} would blend the ids that --labels of {step} asks for:"
                f" give --labels to {self.scaled_by}, and leave out its --filter"
            )
        return Kind(MASK, tags=self.tags, extension=self.extension, blended_by=self.blended_by)

    def as_disparity(
        self, step: str, encoding: Encoding | str | None, *, or_depth: bool = False, only_shows: bool = False
    ) -> "Kind":
        """This kind, for a step that reads disparities. Raises UsageError if it cannot hold any.

        A step that `only_shows` the values need not have them scaled with the width, and may show a mask.
        """
        stated = as_encoding(encoding)
        if self.name == DISPARITY or (self.name == DEPTH and or_depth):
            kind = self if stated is None else self.stored_as(stated)
        elif (
            self.name in (UNKNOWN, DATA)
            or (self.is_inferred and stated)
            or (self.name == MASK and only_shows)
        ):
            has_scale = self.has_scale or bool(stated)
            kind = self._replace(
                name=DISPARITY, encoding=stated, has_scale=has_scale, fill=None, is_inferred=False
            )
        else:
            raise UsageError(f"{step} needs disparities, and it is given {self.noun}")
        if self.blended_by and stated and not stated.survives_blending:
            # The steps that scale take an encoding themselves.
            itself = f"to {self.blended_by}, or " if self.blended_by == self.scaled_by else ""
            raise UsageError(
                f"{self.blended_by} would blend the stored values, holes and all, before they are decoded:"
                f" give the encoding {itself}to a convert at the start of the chain"
            )
        if self.scaled_by and not only_shows and kind.unscaled is None:
            message = (
                f"{self.scaled_by} changes the width but not the values, so they are no longer the image's"
                f" disparities: give --encoding or --scale to {self.scaled_by} (--encoding raw for floats),"
                " or --kind depth if they are depths"
            )
            kind = kind._replace(unscaled=Unscaled(message, not self.may_be_rescaled))
        kind = kind._replace(blended_by=None)
        return kind.maybe_rescaled() if stated and stated.name is None and stated.scale != 1 else kind

    def maybe_rescaled(self) -> "Kind":
        """After a step with which the user may have made up for disparities that were not scaled."""
        unscaled = self.unscaled and self.unscaled._replace(is_certain=False)
        return self._replace(may_be_rescaled=True, unscaled=unscaled)

    @property
    def noun(self) -> str:
        return _NOUNS.get(self.name, "disparities" if self.name == DISPARITY else self.name)


def kind_by_path(path: str) -> Kind | None:
    """What a data set's layout shows this file to be. `path` is absolute."""
    if (content := content_of(path)) is None:
        return None
    if not content.has_scale:
        return Kind(DISPARITY, _SCALE_UNKNOWN, has_scale=False, is_inferred=True)
    return Kind.named(content.kind, content.encoding)._replace(is_inferred=True)
