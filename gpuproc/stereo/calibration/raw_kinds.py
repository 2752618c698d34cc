"""The kinds of file that hold a rig's raw parameters, each recognised by the names that it holds."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.stereo.calibration.fields import Fields
from gpuproc.stereo.calibration.kinds import (
    KITTI_COLOR_CAMERAS,
    Reader,
    fields_in,
    opencv_size,
    other_side,
    side_of,
)
from gpuproc.stereo.calibration.lens_fields import (
    FISHEYE,
    PINHOLE,
    checked_lens,
    intrinsics_of,
    lens_of,
    listed_lens,
    stated_model,
)
from gpuproc.stereo.calibration.pose_fields import own_view, pose_from, pose_of, posed_by_own, whole_pose
from gpuproc.stereo.calibration.raw import RawCamera, RawRig, Size, rows_of
from gpuproc.stereo.calibration.rectification import rotation_by

EUROC_NAME = "sensor.yaml"
MOST_CAMERAS = 10

# OpenCV has no fixed names, so these are the ones of its samples and of its functions' arguments.
MATRICES = "camera_matrix", "cameraMatrix", "K", "M", "mtx", "intrinsic_matrix"
_DISTORTIONS = "distortion_coefficients", "distCoeffs", "dist_coeffs", "dist_coeff", "D", "dist"
# Other names of the frames' size, as scripts and OpenCV's interactive calibration write them.
_LOOSE_SIZES = ("width", "height"), ("imageWidth", "imageHeight"), ("resolution",), ("cameraResolution",)
_ZED_MODES = {
    "2K": (2208, 1242),
    "FHD1200": (1920, 1200),
    "FHD": (1920, 1080),
    "HD": (1280, 720),
    "SVGA": (960, 600),
    "VGA": (672, 376),
}
_PART = re.compile("(in|ex)(?=trinsic)", re.IGNORECASE)
_OTHER_PART = {"in": "ex", "ex": "in", "In": "Ex", "Ex": "In", "IN": "EX", "EX": "IN"}


class NotRaw(InputError):
    """The file is of none of these kinds."""


class Choice(NamedTuple):
    """What the user has said. `needed` is how many cameras; None takes a pair if there is one."""

    needed: int | None = None
    cameras: tuple[int, ...] | None = None
    lens: str | None = None


class _File(NamedTuple):
    """How to read each camera of a file, by its number. A ZED has several `modes`, and the rest have one.

    `own` is the camera that the file is for, if the others are in files beside it.
    """

    kind: str
    modes: list[dict[int, Callable[[], RawCamera]]]
    unit: str | None = "m"
    is_numbered: bool = False
    pair: tuple[int, int] = 0, 1
    own: int | None = None


def parse_raw(data: bytes, path: str, choice: Choice, read: Reader) -> RawRig:
    """The rig in the bytes of the file at `path`. `read` is for the files beside it. Raises InputError."""
    try:
        return _chosen(_recognise(fields_in(data), path, choice.lens, read), choice)
    except InputError as error:
        kind = NotRaw if isinstance(error, NotRaw) else InputError
        raise kind(f"calibration {path}: {error}", kind=error.kind) from None


def raw_of_arrays(arrays: Mapping[str, Any], choice: Choice) -> RawRig:
    """The rig in a mapping from OpenCV's names to its arrays. Raises InputError."""
    fields = Fields()
    for name, value in arrays.items():
        array = np.asarray(value)
        fields.add(str(name), " ".join(map(str, array.ravel().tolist())))
        if array.ndim == 2:
            fields.add(f"{name}.rows", str(len(array)))
    return _chosen(_recognise(fields, "", choice.lens, lambda _: None), choice)


def _recognise(fields: Fields, path: str, lens: str | None, read: Reader) -> _File:
    if numbers := _numbers_with(fields, "K_0{}"):
        cameras = _each(numbers, _kitti, fields, lens)
        return _File("KITTI", [cameras], is_numbered=True, pair=KITTI_COLOR_CAMERAS)
    if numbers := _numbers_with(fields, "cam{}.intrinsics"):
        return _File("Kalibr", [_each(numbers, _kalibr, fields, lens)], is_numbered=True)
    if fields.has("intrinsics") and fields.has("distortion_coefficients"):
        return _euroc(fields, path, lens, read)
    if modes := [mode for mode in _ZED_MODES if fields.has(f"LEFT_CAM_{mode}.fx")]:
        return _File("ZED", [_each((0, 1), _zed, fields, mode) for mode in modes], "mm")
    is_ros_file = fields.has("camera_matrix") and fields.has(
        "rectification_matrix"
    )  # Old ones have no model.
    if is_ros_file or (
        fields.has("distortion_model") and any(map(fields.has, ("rectification_matrix", "P")))
    ):
        return _ros(fields, path, lens, read)
    return _opencv(fields, path, lens, read)


def _numbers_with(fields: Fields, name: str) -> list[int]:
    return [number for number in range(MOST_CAMERAS) if fields.has(name.format(number))]


def _each(
    numbers: Iterable[int], read: Callable[..., RawCamera], *given: Any
) -> dict[int, Callable[[], RawCamera]]:
    """A camera is read only if it is chosen, so a fault in another does no harm."""
    return {number: partial(read, number, *given) for number in numbers}


def _chosen(file: _File, choice: Choice) -> RawRig:
    present = tuple(file.modes[0])
    pair = file.pair if set(file.pair) <= set(present) else present[:2]
    numbers = choice.cameras or ((pair[0] if file.own is None else file.own,) if choice.needed == 1 else pair)
    if choice.needed == 2 and len(present) < 2:
        hint = ": keep its two files in one folder, as left.yaml and right.yaml" * (file.kind == "ROS")
        raise InputError(f"holds one camera, and --right needs the calibration of a pair{hint}")
    if missing := set(numbers) - set(present):
        raise InputError(
            f"has no camera {min(missing)}: choose --cameras among {', '.join(map(str, present))}"
        )
    first, *others = (tuple(mode[number]() for number in numbers) for mode in file.modes)
    which = f"camera{'s' * (len(numbers) - 1)} {' and '.join(map(str, numbers))}"
    models = " and ".join(dict.fromkeys(FISHEYE if each.lens.is_fisheye else PINHOLE for each in first))
    description = f"{file.kind} {which}, {models}"
    own = file.own if file.own in numbers else None
    return RawRig(first, description, file.unit, numbers, present, file.is_numbered, tuple(others), None, own)


# ---- The kinds


def _kitti(number: int, fields: Fields, given: str | None) -> RawCamera:
    lens = lens_of(fields, intrinsics_of(fields, f"K_0{number}"), f"D_0{number}", PINHOLE, given)
    own = own_view(fields, f"R_rect_0{number}", f"P_rect_0{number}", fields.size(f"S_rect_0{number}"))
    pose = pose_of(fields, f"R_0{number}", f"T_0{number}")
    return RawCamera(lens, fields.size(f"S_0{number}"), rows_of(pose), own)


def _kalibr(number: int, fields: Fields, given: str | None) -> RawCamera:
    lens = listed_lens(fields, f"cam{number}.", "distortion_coeffs", given)
    numbers, pose = _numbers_with(fields, "cam{}.intrinsics"), np.eye(4)
    if all(fields.has(f"cam{each}.T_cn_cnm1") for each in numbers[1:]):
        for each in numbers[1 : numbers.index(number) + 1]:
            pose = whole_pose(fields, f"cam{each}.T_cn_cnm1") @ pose
    elif fields.has(name := f"cam{number}.T_cam_imu"):
        pose = whole_pose(fields, name)
    elif fields.has(name := f"cam{number}.T_imu_cam"):
        pose = np.linalg.inv(whole_pose(fields, name))
    else:
        raise InputError(f"does not say where cam{number} is: it needs T_cn_cnm1 or T_cam_imu")
    return RawCamera(lens, fields.size(f"cam{number}.resolution"), rows_of(pose))


def _euroc(fields: Fields, path: str, given: str | None, read: Reader) -> _File:
    """Each camera has a folder of its own, from cam0 on, with a file of the same name."""

    def camera(fields: Fields) -> RawCamera:
        pose = np.linalg.inv(whole_pose(fields, "T_BS"))
        lens = listed_lens(fields, "", "distortion_coefficients", given)
        return RawCamera(lens, fields.size("resolution"), rows_of(pose))

    folder, name = os.path.split(path)
    if not (named := re.fullmatch(r"cam(\d)", os.path.basename(os.path.abspath(folder)))):
        return _File("EuRoC", [{0: partial(camera, fields)}])
    own, cameras = int(named[1]), dict[int, Callable[[], RawCamera]]()
    for number in range(MOST_CAMERAS):
        other = os.path.normpath(os.path.join(folder, os.pardir, f"cam{number}", name))
        if number == own:
            cameras[number] = partial(camera, fields)
        elif (data := read(other)) is not None:
            cameras[number] = partial(_beside, other, data, camera)
    return _File("EuRoC", [cameras], is_numbered=True, pair=(own & ~1, own | 1), own=own)


def _beside(path: str, data: bytes, take: Callable[[Fields], Any]) -> Any:
    try:
        return take(fields_in(data))
    except InputError as error:
        raise error.about(f"{path} beside it") from None


def _zed(number: int, fields: Fields, mode: str) -> RawCamera:
    def optional(*names: str) -> float:
        return next((fields.number(name) for name in names if fields.has(name)), 0.0)

    section, pose = f"{('LEFT', 'RIGHT')[number]}_CAM_{mode}", np.eye(4)
    *intrinsics, k1, k2 = [
        fields.number(f"{section}.{name}") for name in ("fx", "fy", "cx", "cy", "k1", "k2")
    ]
    distortion = [k1, k2, *(optional(f"{section}.{name}") for name in ("p1", "p2", "k3", "k4", "k5", "k6"))]
    if number:
        turn = [fields.number(f"STEREO.{name}_{mode}") for name in ("RX", "CV", "RZ")]
        shift = [optional(f"STEREO.{name}_{mode}", f"STEREO.{name}") for name in ("TY", "TZ")]
        pose = pose_from(rotation_by(np.array(turn)), [-fields.number("STEREO.Baseline"), *shift])
    return RawCamera(checked_lens(intrinsics, distortion), _ZED_MODES[mode], rows_of(pose))


def _ros(fields: Fields, path: str, given: str | None, read: Reader) -> _File:
    """A file or a printed message for each camera, with `left` and `right` in their names."""

    def camera(fields: Fields) -> RawCamera:
        names = "camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"
        matrix, distortion, rotation, projection = names if fields.has(names[0]) else ("K", "D", "R", "P")
        lens = lens_of(fields, intrinsics_of(fields, matrix), distortion, stated_model(fields), given)
        size = fields.size("image_width", "image_height") or fields.size("width", "height")
        return posed_by_own(lens, size, own_view(fields, rotation, projection))

    folder, name = os.path.split(path)
    other = os.path.join(folder, other_side(name))
    if (own := side_of(name)) is None or (data := read(other)) is None:
        return _File("ROS", [{0: partial(camera, fields)}])
    cameras = {own: partial(camera, fields), 1 - own: partial(_beside, other, data, camera)}
    return _File("ROS", [dict(sorted(cameras.items()))], own=own)


def other_part(name: str) -> str:
    """`extrinsics.yml` for `intrinsics.yml`, and the reverse."""
    return _PART.sub(lambda part: _OTHER_PART.get(part[0], part[0]), name)


def _stated_size(fields: Fields) -> Size | None:
    if size := opencv_size(fields):
        return size
    for names in _LOOSE_SIZES:
        with suppress(InputError):  # Such as `resolution: HD`.
            if size := fields.size(*names):
                return size
    return None


def _opencv(fields: Fields, path: str, given: str | None, read: Reader) -> _File:
    def first(names: tuple[str, ...], suffix: str) -> str | None:
        return next((name + suffix for name in names if fields.has(name + suffix)), None)

    folder, name = os.path.split(path)
    other = os.path.join(folder, other_part(name))
    is_whole = first(MATRICES, "") or (first(MATRICES, "1") and fields.has("T"))
    if not is_whole and other_part(name) != name and (data := read(other)) is not None:
        _beside(other, data, fields.add_missing)
    model = stated_model(fields)

    def camera(number: int, suffix: str) -> RawCamera:
        if (distortion := first(_DISTORTIONS, suffix)) is None:
            raise InputError(f"holds no distortion: it has no D{suffix} or distortion_coefficients{suffix}")
        intrinsics = intrinsics_of(fields, first(MATRICES, suffix) or f"M{suffix}")
        lens, size = lens_of(fields, intrinsics, distortion, model, given), _stated_size(fields)
        own = own_view(fields, f"R{number + 1}", f"P{number + 1}")
        if not suffix or not (fields.has("R") or fields.has("T")):
            return posed_by_own(lens, size, own)
        return RawCamera(lens, size, rows_of(pose_of(fields, "R", "T") if number else np.eye(4)), own)

    if first(MATRICES, "1") and first(_DISTORTIONS, "1"):
        numbers = (0, 1) if first(MATRICES, "2") else (0,)
        cameras: dict[int, Callable[[], RawCamera]] = {n: partial(camera, n, str(n + 1)) for n in numbers}
        return _File("OpenCV", [cameras], None, own=1 if fields.word("frame_camera") == "1" else None)
    if first(MATRICES, "") and first(_DISTORTIONS, ""):
        return _File("OpenCV", [{0: partial(camera, 0, "")}], None)
    raise NotRaw(
        "holds no raw parameters, which are a camera matrix and its distortion: M1 or K1 and D1, or"
        " camera_matrix and distortion_coefficients (OpenCV, ROS), K_02 (KITTI), intrinsics (Kalibr, EuRoC),"
        " or a ZED's sections. Frames that are rectified already go straight to match"
    )
