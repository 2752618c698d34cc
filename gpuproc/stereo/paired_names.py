"""Where the well-known data sets keep the other members of a sample, and what they name them.

`kind` is that of the member to find, such as "mask" or "calibration", or it is "truth" or "right".
"""

import os
import re
from collections.abc import Container, Iterator, Mapping

from gpuproc.stereo.layouts import CONTENT_BY_FOLDER

# A path, split into its names.
Parts = tuple[str, ...]

_KITTI_CALIBRATIONS = {"calibration": ("calib_cam_to_cam", "calib")}
_KITTI_2015_MAPS = {"calibration": ("calib_cam_to_cam",), "picture": ("image_2",), "mask": ("obj_map",)}
_KITTI_2012_MAPS = {"calibration": ("calib",), "picture": ("image_0", "colored_0")}
_KITTI_2012_LEFT = {**_KITTI_CALIBRATIONS, "disparity": ("disp_occ", "disp_noc")}
_CITYSCAPES_LEFT = {"calibration": ("camera",), "mask": ("gtFine", "gtCoarse")}
_SINTEL_CALIBRATIONS = {"calibration": ("camdata_left",)}
_SCENEFLOW_PASSES = ("frames_cleanpass", "frames_finalpass", "frames_cleanpass_webp", "frames_finalpass_webp")
# For a folder of inputs, the folders beside it that hold each kind of member.
_SIBLING_FOLDERS: dict[str, Mapping[str, Parts]] = {
    **dict.fromkeys(("disp_occ_0", "disp_noc_0"), _KITTI_2015_MAPS),
    "image_2": {**_KITTI_CALIBRATIONS, "disparity": ("disp_occ_0", "disp_noc_0"), "mask": ("obj_map",)},
    **dict.fromkeys(("disp_occ", "disp_noc"), _KITTI_2012_MAPS),
    **dict.fromkeys(("image_0", "colored_0"), _KITTI_2012_LEFT),
    **dict.fromkeys(("disp_occ_1", "disp_noc_1", "obj_map"), _KITTI_CALIBRATIONS),
    **dict.fromkeys(("image_1", "image_3", "colored_1"), _KITTI_CALIBRATIONS),
    "disparity": {**_CITYSCAPES_LEFT, "picture": ("leftImg8bit", *_SCENEFLOW_PASSES)},
    "leftImg8bit": {**_CITYSCAPES_LEFT, "disparity": ("disparity",)},
    "rightImg8bit": {"calibration": ("camera",)},
    "disparities": {**_SINTEL_CALIBRATIONS, "picture": ("clean_left", "final_left")},
    **dict.fromkeys(("clean_left", "clean_right", "final_left", "final_right"), _SINTEL_CALIBRATIONS),
}
_CITYSCAPES_LEFT_ENDINGS = {"calibration": ("camera",), "mask": ("gtFine_labelIds", "gtCoarse_labelIds")}
# For the last word of a Cityscapes name, the words that take its place in each kind of member.
_CITYSCAPES_ENDINGS: dict[str, Mapping[str, Parts]] = {
    "disparity": {**_CITYSCAPES_LEFT_ENDINGS, "picture": ("leftImg8bit",)},
    "leftImg8bit": {**_CITYSCAPES_LEFT_ENDINGS, "disparity": ("disparity",), "truth": ("disparity",)},
    "rightImg8bit": {"calibration": ("camera",)},
}
_KITTI_FRAME = re.compile(r"(\d{6})_\d\d")
_KITTI_DRIVE = re.compile(r"(\d{4}_\d\d_\d\d)_drive_\d{4}_sync")
_KITTI_CAMERA = re.compile(r"image_0[0-3]")
_MIDDLEBURY_VIEW = re.compile(r"disp(\d)(?!\d)")
_MIDDLEBURY_STEMS = {"truth": ("disp{}GT",), "picture": ("im{}", "view{}"), "mask": ("mask{}nocc",)}
# The left picture and its truth, in the sets of 2014, 2003 and 2006.
_MIDDLEBURY_SCENES = ("im0", "disp0"), ("im2", "disp2"), ("view1", "disp1")
# A matcher's map keeps the name of its left view.
_MIDDLEBURY_MAPS = dict(_MIDDLEBURY_SCENES)
# The left view's file or folder in Middlebury, KITTI, EuRoC and ETH3D, and the right view's.
_RIGHT_NAMES = {"im0": "im1", "im2": "im6", "view1": "view5", "cam0": "cam1", "colored_0": "colored_1"} | {
    f"image_{zero}{camera}": f"image_{zero}{camera + 1}" for zero in ("", "0") for camera in (0, 2)
}
_LEFT = re.compile(r"left|Left|LEFT|(?<![A-Za-z])[lL](?![A-Za-z])")
_RIGHT_WORDS = {"left": "right", "Left": "Right", "LEFT": "RIGHT", "l": "r", "L": "R"}


def right_name(name: str) -> str:
    """`right01` for `left01`, `7_R` for `7_L` and `im1` for `im0`. Other names stay."""
    return _RIGHT_NAMES.get(name) or _LEFT.sub(lambda left: _RIGHT_WORDS[left[0]], name)


def paired_stems(stem: str, kind: str) -> list[str]:
    """The names, without extension, that a member may have if its input has this stem."""
    if kind == "right":
        return list(dict.fromkeys((stem, right_name(stem))))
    stems = [stem]
    frame, underscore, word = stem.rpartition("_")
    if underscore and word in _CITYSCAPES_ENDINGS and (endings := _CITYSCAPES_ENDINGS[word].get(kind)):
        stems += [f"{frame}_{ending}" for ending in endings]
        if word == "disparity" and kind == "calibration":
            return stems
    view = _MIDDLEBURY_VIEW.match(_MIDDLEBURY_MAPS.get(stem, stem) if kind == "truth" else stem)
    if kind == "calibration":
        if kitti := _KITTI_FRAME.fullmatch(stem):
            stems.append(kitti[1])
        # Middlebury's calib.txt gives the left view's Q, which would shear the right view's points.
        if not view or view[1] != "1":
            stems += ["calib", "calibration", "calib_cam_to_cam"]
    elif view:
        stems += [name.format(view[1]) for name in _MIDDLEBURY_STEMS.get(kind, ())]
    return stems


def paired_folders(folder: Parts, depth: int, kind: str) -> Iterator[Parts]:
    """Relative folders that may hold the members of the inputs in `folder`, which is an absolute path.

    Its last `depth` parts are the inputs' relative folder. Longer endings count too, because the user may
    have named one scene as the input and the whole data set as the place to look.
    """
    for start in range(len(folder) - depth, -1, -1):
        ending = folder[start:]
        yield ending
        if kind == "right":
            yield tuple(map(right_name, ending))
        for index, name in enumerate(ending):
            for sibling in _SIBLING_FOLDERS.get(name, {}).get(kind, ()):
                yield (*ending[:index], sibling, *ending[index + 1 :])
    for name in folder:
        if drive := _KITTI_DRIVE.fullmatch(name):
            if kind == "calibration":
                yield (drive[1],)
            elif kind == "picture":
                camera = next(filter(_KITTI_CAMERA.fullmatch, folder), "image_02")
                yield (drive[1], name, camera, "data")


def scene_truth(stem: str, stems_there: Container[str]) -> str | None:
    """In the folder of a Middlebury scene, the only stem that a prediction's truth can have."""
    if not (view := _MIDDLEBURY_VIEW.match(_MIDDLEBURY_MAPS.get(stem, stem))) or not _is_scene(stems_there):
        return None
    return f"{view[0]}GT" if "disp0GT" in stems_there else view[0]


def family_of(path: str, stems_beside: Container[str]) -> str:
    """A label that all the truths of one set share. Other files, such as the right view's, get another."""
    folder, name = os.path.split(path)
    if _is_scene(stems_beside):
        return name
    parent = os.path.basename(folder)
    if parent in CONTENT_BY_FOLDER or parent in ("left", "right"):
        return parent
    return "_disparity" if name.endswith("_disparity.png") else ""


def _is_scene(stems: Container[str]) -> bool:
    return "disp0GT" in stems or any(left in stems and truth in stems for left, truth in _MIDDLEBURY_SCENES)
