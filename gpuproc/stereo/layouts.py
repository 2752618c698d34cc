"""The kind of a file, where its path in a well-known data set shows it."""

import os
import re
from functools import lru_cache
from typing import NamedTuple


class Content(NamedTuple):
    """The name of a file's kind, and its encoding if the data set has a fixed one.

    Floats get no encoding. A matcher's results often have the same names, and their holes may be -1.
    """

    kind: str
    encoding: str | None = None
    has_scale: bool = True


_MASK = Content("mask")
_KITTI_MAPS = "disp_occ_0", "disp_noc_0", "disp_occ_1", "disp_noc_1", "disp_occ", "disp_noc"
# The PNG files in a folder of this name.
CONTENT_BY_FOLDER = {
    **dict.fromkeys((*_KITTI_MAPS, "disp_refl_occ", "disp_refl_noc"), Content("disparity", "kitti")),
    **dict.fromkeys(("obj_map", "SegmentationClass", "SegmentationClassAug", "SegmentationObject"), _MASK),
}
# Also with a folder for each split: the usual name, and those of COCO's panoptic set and of ADE20K.
_FOLDER_OF_MASKS = re.compile(
    r"(?:^|/)(?:masks(?:/(?:train|val|test)[^/]*)?|panoptic_(?:train|val)2017|annotations/(?:training|validation))$"
)
# Middlebury 2001 to 2006. The scale depends on the year and on the size.
_OLD_MAP = Content("disparity", has_scale=False)
_BY_NAME = {f"disp{view}.{ending}": _OLD_MAP for view in "1256" for ending in ("png", "pgm")}
_BY_ENDING = {
    r"disp[01](?:GT)?\.pfm": Content("disparity"),
    r"mask[01]nocc\.png": _MASK,
    r"[^/]*_\d{6}_disparity\.png": Content("disparity", "cityscapes"),
    r"[^/]*_gt(?:Fine|Coarse)_\w+Ids\.png": _MASK,
    r"disparities/[^/]+/frame_\d{4}\.png": Content("disparity", "sintel"),
    r"(?:occlusions|outofframe)/[^/]+/frame_\d{4}\.png": _MASK,
    r"disparity/.*/(?:left|right)/\d+\.pfm": Content("disparity"),
}
# The patterns are slow, so they are only tried on names that end or start like this.
_LIKELY_ENDS = ".pfm", "nocc.png", "_disparity.png", "Ids.png"
_SINTEL_START = "frame_"


def content_of(path: str) -> Content | None:
    """What a data set's layout shows this file to be. It looks at the path alone."""
    if not path.endswith((".png", ".pfm", ".pgm")):
        return None
    folder, _, name = path.rpartition("/")
    if name.endswith(_LIKELY_ENDS) or name.startswith(_SINTEL_START):
        for pattern, content in _BY_ENDING.items():
            if re.fullmatch(f"(?:.*/)?{pattern}", path):
                return content
    return (name.endswith(".png") and _content_in(folder)) or _BY_NAME.get(name)


@lru_cache(1024)
def _content_in(folder: str) -> Content | None:
    folder = os.path.normpath(folder)  # As in `gpuproc pyrdown .`
    return _MASK if _FOLDER_OF_MASKS.search(folder) else CONTENT_BY_FOLDER.get(os.path.basename(folder))
