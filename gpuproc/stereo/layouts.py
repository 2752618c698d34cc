"""The stereo data sets' layouts: where the files that go with a map are kept, and what a name shows."""

import os
import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

Parts = tuple[str, ...]


class Content(NamedTuple):
    """The name of a file's kind, and its encoding if the data set has a fixed one."""

    kind: str
    encoding: str | None = None


_MASK = Content("mask")
_KITTI_DISPARITY = Content("disparity", "kitti")
_KITTI_MAPS = "disp_occ_0", "disp_noc_0", "disp_occ_1", "disp_noc_1", "disp_occ", "disp_noc"
_BY_FOLDER = {
    **dict.fromkeys((*_KITTI_MAPS, "disp_refl_occ", "disp_refl_noc"), _KITTI_DISPARITY),
    "obj_map": _MASK,
}
_BY_ENDING = {
    r"disp[01](?:GT)?\.pfm": Content("disparity", "raw"),
    r"mask[01]nocc\.png": _MASK,
    r"[^/]*_\d{6}_disparity\.png": Content("disparity", "cityscapes"),
    r"[^/]*_gt(?:Fine|Coarse)_\w+Ids\.png": _MASK,
    r"disparities/[^/]+/frame_\d{4}\.png": Content("disparity", "sintel"),
    r"(?:occlusions|outofframe)/[^/]+/frame_\d{4}\.png": _MASK,
    r"disparity/.*/(?:left|right)/\d+\.pfm": Content("disparity", "raw"),
}
_PATTERNS = [(re.compile(rf"(?:.*/)?{pattern}"), content) for pattern, content in _BY_ENDING.items()]
# Nearly every path of a large run fails these two tests, which cost less than the patterns.
_TELLING_ENDS = ".pfm", "nocc.png", "_disparity.png", "Ids.png"
_SINTEL_START = "frame_"

# A folder of disparity maps, and the folders beside it that hold each role's files.
_KITTI_2015 = {"calibration": ("calib_cam_to_cam",), "picture": ("image_2",), "mask": ("obj_map",)}
_KITTI_2012 = {"calibration": ("calib",), "picture": ("image_0", "colored_0")}
_KITTI_CALIBRATIONS = {"calibration": ("calib_cam_to_cam", "calib")}
_CITYSCAPES_CALIBRATIONS = {"calibration": ("camera",)}
_SINTEL_CALIBRATIONS = {"calibration": ("camdata_left",)}
_SCENEFLOW_PASSES = ("frames_cleanpass", "frames_finalpass", "frames_cleanpass_webp", "frames_finalpass_webp")
_SIBLING_FOLDERS: dict[str, Mapping[str, Parts]] = {
    "disp_occ_0": _KITTI_2015,
    "disp_noc_0": _KITTI_2015,
    "disp_occ": _KITTI_2012,
    "disp_noc": _KITTI_2012,
    "disparity": {"calibration": ("camera",), "picture": ("leftImg8bit", *_SCENEFLOW_PASSES)},
    "disparities": {"calibration": ("camdata_left",), "picture": ("clean_left", "final_left")},
    # Pictures and masks are shrunk with their calibration too.
    **dict.fromkeys(("disp_occ_1", "disp_noc_1", "obj_map"), _KITTI_CALIBRATIONS),
    **dict.fromkeys(
        ("image_0", "image_1", "image_2", "image_3", "colored_0", "colored_1"), _KITTI_CALIBRATIONS
    ),
    **dict.fromkeys(("leftImg8bit", "rightImg8bit"), _CITYSCAPES_CALIBRATIONS),
    **dict.fromkeys(("clean_left", "clean_right", "final_left", "final_right"), _SINTEL_CALIBRATIONS),
}
_CITYSCAPES_ENDINGS = {"calibration": "_camera", "picture": "_leftImg8bit"}
_KITTI_FRAME = re.compile(r"(\d{6})_\d\d")
_KITTI_DRIVE = re.compile(r"(\d{4}_\d\d_\d\d)_drive_\d{4}_sync")
_KITTI_CAMERA = re.compile(r"image_0[0-3]")
_MIDDLEBURY_VIEW = re.compile(r"disp(\d)(?!\d)")
# The left picture and its truth, in the sets of 2014, 2003 and 2006.
_MIDDLEBURY_SCENES = ("im0", "disp0"), ("im2", "disp2"), ("view1", "disp1")
_MIDDLEBURY_SIZES = "trainingQ", "trainingH", "trainingF"


def content_of(path: str) -> Content | None:
    """What a data set's layout shows this file to be. It looks at the path alone."""
    folder, _, name = path.rpartition("/")
    if name.endswith(_TELLING_ENDS) or name.startswith(_SINTEL_START):
        for pattern, content in _PATTERNS:
            if pattern.fullmatch(path):
                return content
    above, _, parent = folder.rpartition("/")
    if parent in (".", ""):  # As in `gpuproc pyrdown .`
        parent = os.path.basename(os.path.normpath(above))
    return _BY_FOLDER.get(parent) if name.endswith(".png") else None


def truth_folders(location: str) -> list[str]:
    """The folders of truths in a data set as it was downloaded; else the location itself."""
    names = *_MIDDLEBURY_SIZES, "disp_occ_0", "disp_noc_0", "disp_occ", "disp_noc"
    for inner in "", "training", "MiddEval3":
        if found := list(filter(os.path.isdir, (os.path.join(location, inner, name) for name in names))):
            return found
    return [location]


def scene_truth(stem: str, stems_there: Container[str]) -> str | None:
    """In the folder of a Middlebury scene, the one stem that a prediction's truth can have."""
    if not (view := _MIDDLEBURY_VIEW.match(stem)) or not _is_scene(stems_there):
        return None
    return f"{view[0]}GT" if "disp0GT" in stems_there else view[0]


def _is_scene(stems: Container[str]) -> bool:
    return "disp0GT" in stems or any(left in stems and truth in stems for left, truth in _MIDDLEBURY_SCENES)


def family_of(path: str, stems_beside: Container[str]) -> str:
    """What tells one set of truths from the other files of its tree, such as the right view's."""
    folder, name = os.path.split(path)
    if _is_scene(stems_beside):
        return name
    parent = os.path.basename(folder)
    if parent in _BY_FOLDER or parent in ("left", "right"):
        return parent
    return "_disparity" if name.endswith("_disparity.png") else ""


def paired_stems(stem: str, role: str) -> list[str]:
    """The names, less extension, that the companion of a file with this stem may have."""
    stems = [stem]
    view = _MIDDLEBURY_VIEW.match(stem)
    if role == "truth":
        if view:
            stems.append(f"{view[0]}GT")
        elif stem.endswith("_leftImg8bit"):
            stems.append(stem.removesuffix("_leftImg8bit") + "_disparity")
    elif stem.endswith("_disparity") and role in _CITYSCAPES_ENDINGS:
        stems.append(stem.removesuffix("_disparity") + _CITYSCAPES_ENDINGS[role])
    elif role == "calibration":
        if stem.endswith(("_leftImg8bit", "_rightImg8bit")):
            stems.append(stem.rpartition("_")[0] + _CITYSCAPES_ENDINGS[role])
        if frame := _KITTI_FRAME.fullmatch(stem):
            stems.append(frame[1])
        # Middlebury's calib.txt gives the left view's Q, which would shear the right view's points.
        if not view or view[1] != "1":
            stems += ["calib", "calib_cam_to_cam"]
    elif view:
        stems += [f"im{view[1]}", f"view{view[1]}"] if role == "picture" else [f"mask{view[1]}nocc"]
    return stems


def paired_folders(folder: Parts, depth: int, role: str) -> Iterator[Parts]:
    """Relative folders that may hold the companions of the files in `folder`, an absolute path.

    Its last `depth` parts are the inputs' relative folder. Longer endings count too, since the user may
    have named one scene as the input and the whole data set as the place to look.
    """
    for start in range(len(folder) - depth, -1, -1):
        ending = folder[start:]
        yield ending
        for index, name in enumerate(ending):
            for sibling in _SIBLING_FOLDERS.get(name, {}).get(role, ()):
                yield (*ending[:index], sibling, *ending[index + 1 :])
    for name in folder:
        if drive := _KITTI_DRIVE.fullmatch(name):
            if role == "calibration":
                yield (drive[1],)
            elif role == "picture":
                camera = next(filter(_KITTI_CAMERA.fullmatch, folder), "image_02")
                yield (drive[1], name, camera, "data")
