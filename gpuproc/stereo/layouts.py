"""Where the stereo data sets keep the calibration, picture and mask that go with a disparity map."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

Role = Literal["calib", "color", "mask"]
Parts = tuple[str, ...]

# A folder of disparity maps, and the folders beside it that hold each role's files.
_KITTI_2015 = {"calib": ("calib_cam_to_cam",), "color": ("image_2",), "mask": ("obj_map",)}
_KITTI_2012 = {"calib": ("calib",), "color": ("image_0", "colored_0")}
_SCENEFLOW_PASSES = ("frames_cleanpass", "frames_finalpass", "frames_cleanpass_webp", "frames_finalpass_webp")
_SIBLING_FOLDERS: dict[str, Mapping[str, Parts]] = {
    "disp_occ_0": _KITTI_2015,
    "disp_noc_0": _KITTI_2015,
    "disp_occ": _KITTI_2012,
    "disp_noc": _KITTI_2012,
    "disparity": {"calib": ("camera",), "color": ("leftImg8bit", *_SCENEFLOW_PASSES)},
    "disparities": {"calib": ("camdata_left",), "color": ("clean_left", "final_left")},
}
_CITYSCAPES_ENDINGS = {"calib": "_camera", "color": "_leftImg8bit"}
_KITTI_FRAME = re.compile(r"(\d{6})_\d\d")
_KITTI_DRIVE = re.compile(r"(\d{4}_\d\d_\d\d)_drive_\d{4}_sync")
_KITTI_CAMERA = re.compile(r"image_0[0-3]")
_MIDDLEBURY_VIEW = re.compile(r"disp(\d)(?!\d)")


def companion_stems(stem: str, role: Role) -> list[str]:
    """The names, less extension, that the companion of a file with this stem may have."""
    stems = [stem]
    view = _MIDDLEBURY_VIEW.match(stem)
    if stem.endswith("_disparity") and role in _CITYSCAPES_ENDINGS:
        stems.append(stem.removesuffix("_disparity") + _CITYSCAPES_ENDINGS[role])
    elif role == "calib":
        if frame := _KITTI_FRAME.fullmatch(stem):
            stems.append(frame[1])
        # Middlebury's calib.txt gives the left view's Q, which would shear the right view's points.
        if not view or view[1] != "1":
            stems += ["calib", "calib_cam_to_cam"]
    elif view:
        stems += [f"im{view[1]}", f"view{view[1]}"] if role == "color" else [f"mask{view[1]}nocc"]
    return stems


def companion_folders(folder: Parts, depth: int, role: Role) -> Iterator[Parts]:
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
            if role == "calib":
                yield (drive[1],)
            elif role == "color":
                camera = next(filter(_KITTI_CAMERA.fullmatch, folder), "image_02")
                yield (drive[1], name, camera, "data")
