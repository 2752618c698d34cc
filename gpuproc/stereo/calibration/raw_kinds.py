"""The kinds of file that hold a rig's raw parameters, each recognised by the names that it holds."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array
from gpuproc.stereo.calibration.fields import Fields
from gpuproc.stereo.calibration.kinds import (
    KITTI_COLOR_CAMERAS,
    Reader,
    fields_in,
    opencv_size,
    other_side,
    side_of,
)
from gpuproc.stereo.calibration.lenses import MOST_COEFFICIENTS, Lens
from gpuproc.stereo.calibration.numbers import quote
from gpuproc.stereo.calibration.raw import OwnView, RawCamera, RawRig, Size, rows_of
from gpuproc.stereo.calibration.rectification import rotation_by

PINHOLE, FISHEYE = "pinhole", "fisheye"
EUROC_NAME = "sensor.yaml"
MOST_CAMERAS = 10

_MODELS = {
    **dict.fromkeys(
        (PINHOLE, "plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "none"), PINHOLE
    ),
    **dict.fromkeys((FISHEYE, "equidistant", "equi", "kannala_brandt"), FISHEYE),
}
_PINHOLE_COUNTS = 0, 4, 5, 8, 12, 14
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


# ---- Lenses


def _stated_model(fields: Fields) -> str | None:
    if fields.has("xi") or fields.has("xi1"):  # OpenCV's omnidir has a pinhole's other names.
        return "omni"
    if (model := fields.word("distortion_model")) not in (None, "", "empty"):  # Simulators leave it blank.
        return model
    if fields.has("fisheye_model"):  # As OpenCV's tutorial writes it.
        return FISHEYE if fields.number("fisheye_model") else PINHOLE
    # These may also name the camera's make, or a projection that goes with either distortion.
    words = fields.word("camera_model"), fields.word("model")
    return next((word for word in words if word and _MODELS.get(word) == FISHEYE), None)


def _lens(fields: Fields, intrinsics: list[float], name: str, model: str | None, given: str | None) -> Lens:
    """`name` is the field of the distortion. The file states `model`, and the user `given`."""
    if model is not None and model not in _MODELS:
        raise _unknown(model)
    if model and given and _MODELS[model] != given:
        raise InputError(f"says that the lens is {model}, and --lens says {given}")
    distortion = fields.vector(name) if model != "none" else []
    model = _MODELS[model] if model else given or _model_of(fields, name, distortion)
    if model == FISHEYE and (len(distortion) < 4 or any(distortion[4:])):
        raise InputError(f"{name} holds {len(distortion)} coefficients, and a fisheye lens has 4")
    if model == PINHOLE and len(distortion) not in _PINHOLE_COUNTS:
        raise InputError(f"{name} holds {len(distortion)} coefficients, and a pinhole lens has 4, 5, 8 or 12")
    if any(distortion[MOST_COEFFICIENTS:]):
        raise _unknown("tilted sensor")
    return _checked(intrinsics, distortion[: 4 if model == FISHEYE else MOST_COEFFICIENTS], model == FISHEYE)


def _checked(intrinsics: list[float], distortion: list[float], is_fisheye: bool = False) -> Lens:
    fx, fy, cx, cy = intrinsics
    if min(fx, fy) <= 0:
        raise InputError(f"a focal length is {min(fx, fy):g}, and must be positive")
    return Lens(fx, fy, cx, cy, tuple(distortion), is_fisheye)


def _unknown(model: str) -> InputError:
    return InputError(
        f"the lens model {quote(model)} is unknown: calibrate as a pinhole with radial-tangential distortion"
        " (radtan, plumb_bob), or as an equidistant fisheye",
        kind="unsupported",
    )


def _model_of(fields: Fields, name: str, distortion: list[float]) -> str:
    """Four coefficients may be either model's. OpenCV gives a pinhole's as a row, and p1 and p2 are small."""
    if len(distortion) != 4:
        return PINHOLE
    is_row = fields.has(f"{name}.rows") and fields.number(f"{name}.rows") == 1
    if max(map(abs, distortion[2:])) < 0.01 and (is_row or distortion[0] < -0.1):
        return PINHOLE
    raise InputError(
        f"the 4 coefficients of {name} may be those of a pinhole or of a fisheye lens: add the line"
        ' distortion_model: "pinhole" or "fisheye" to it, or give rectify --lens'
    )


def _intrinsics(fields: Fields, name: str) -> list[float]:
    """fx, fy, cx and cy. A skew is left out, as it is in OpenCV's maps."""
    fx, _, cx, below, fy, cy, *last_row = fields.matrix(name, 3, 3)
    if below or last_row != [0, 0, 1]:
        hint = ": it is transposed" if cx == cy == 0 else ""
        raise InputError(f"{name} is not of the form [fx 0 cx; 0 fy cy; 0 0 1]{hint}")
    return [fx, fy, cx, cy]


def _listed_lens(fields: Fields, prefix: str, name: str, given: str | None) -> Lens:
    """As Kalibr and EuRoC write it."""
    if (camera := fields.word(f"{prefix}camera_model")) not in (None, PINHOLE):
        raise _unknown(str(camera))
    model = fields.word(f"{prefix}distortion_model")
    return _lens(fields, fields.numbers(f"{prefix}intrinsics", 4), prefix + name, model, given)


# ---- Poses


def _matrix(fields: Fields, name: str, rows: int, columns: int) -> Array:
    return np.reshape(fields.matrix(name, rows, columns), (rows, columns))


def _rotation(matrix: Array, name: str) -> Array:
    if abs(matrix).max() > 2 or abs(matrix @ matrix.T - np.eye(3)).max() > 1e-3 or np.linalg.det(matrix) < 0:
        raise InputError(f"{name} is not a rotation")
    return matrix


def _pose(rotation: Array, shift: Any) -> Array:
    return np.vstack([np.column_stack([rotation, shift]), (0, 0, 0, 1)])


def _pose_of(fields: Fields, rotation: str, shift: str) -> Array:
    """OpenCV gives a rotation as a matrix or as a vector."""
    is_vector = len(numbers := fields.vector(rotation)) == 3
    turn = rotation_by(np.array(numbers)) if is_vector else _matrix(fields, rotation, 3, 3)
    return _pose(_rotation(turn, rotation), fields.vector(shift, 3))


def _whole_pose(fields: Fields, name: str) -> Array:
    matrix = _matrix(fields, name, 4, 4)
    if matrix[3].tolist() != [0, 0, 0, 1]:
        raise InputError(f"the last row of {name} is not 0, 0, 0, 1")
    _rotation(matrix[:3, :3], name)
    return matrix


def _own_view(fields: Fields, rotation: str, projection: str, size: Size | None = None) -> OwnView | None:
    """ROS writes zeros where it has none."""
    if not (fields.has(rotation) and fields.has(projection)):
        return None
    turn, matrix = _matrix(fields, rotation, 3, 3), _matrix(fields, projection, 3, 4)
    if not (turn.any() and matrix.any()):
        return None
    if matrix[0, 1] or matrix[1, 0] or matrix[2, :3].tolist() != [0, 0, 1]:
        raise InputError(f"{projection} is not of the form [fx 0 cx tx; 0 fy cy ty; 0 0 1 tz]")
    return OwnView(rows_of(_rotation(turn, rotation)), rows_of(matrix), size)


def _posed_by_own(lens: Lens, size: Size | None, own: OwnView | None) -> RawCamera:
    """For a file that has a rectification, and no R and T."""
    if own is None:
        return RawCamera(lens, size)
    (fx, _, _, across), (_, fy, _, down), _ = own.projection
    back = np.transpose(own.rotation)
    return RawCamera(lens, size, rows_of(_pose(back, back @ (across / (fx or 1), down / (fy or 1), 0))), own)


# ---- The kinds


def _kitti(number: int, fields: Fields, given: str | None) -> RawCamera:
    lens = _lens(fields, _intrinsics(fields, f"K_0{number}"), f"D_0{number}", PINHOLE, given)
    own = _own_view(fields, f"R_rect_0{number}", f"P_rect_0{number}", fields.size(f"S_rect_0{number}"))
    pose = _pose_of(fields, f"R_0{number}", f"T_0{number}")
    return RawCamera(lens, fields.size(f"S_0{number}"), rows_of(pose), own)


def _kalibr(number: int, fields: Fields, given: str | None) -> RawCamera:
    lens = _listed_lens(fields, f"cam{number}.", "distortion_coeffs", given)
    numbers, pose = _numbers_with(fields, "cam{}.intrinsics"), np.eye(4)
    if all(fields.has(f"cam{each}.T_cn_cnm1") for each in numbers[1:]):
        for each in numbers[1 : numbers.index(number) + 1]:
            pose = _whole_pose(fields, f"cam{each}.T_cn_cnm1") @ pose
    elif fields.has(name := f"cam{number}.T_cam_imu"):
        pose = _whole_pose(fields, name)
    elif fields.has(name := f"cam{number}.T_imu_cam"):
        pose = np.linalg.inv(_whole_pose(fields, name))
    else:
        raise InputError(f"does not say where cam{number} is: it needs T_cn_cnm1 or T_cam_imu")
    return RawCamera(lens, fields.size(f"cam{number}.resolution"), rows_of(pose))


def _euroc(fields: Fields, path: str, given: str | None, read: Reader) -> _File:
    """Each camera has a folder of its own, from cam0 on, with a file of the same name."""

    def camera(fields: Fields) -> RawCamera:
        pose = np.linalg.inv(_whole_pose(fields, "T_BS"))
        lens = _listed_lens(fields, "", "distortion_coefficients", given)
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
        pose = _pose(rotation_by(np.array(turn)), [-fields.number("STEREO.Baseline"), *shift])
    return RawCamera(_checked(intrinsics, distortion), _ZED_MODES[mode], rows_of(pose))


def _ros(fields: Fields, path: str, given: str | None, read: Reader) -> _File:
    """A file or a printed message for each camera, with `left` and `right` in their names."""

    def camera(fields: Fields) -> RawCamera:
        names = "camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"
        matrix, distortion, rotation, projection = names if fields.has(names[0]) else ("K", "D", "R", "P")
        lens = _lens(fields, _intrinsics(fields, matrix), distortion, _stated_model(fields), given)
        size = fields.size("image_width", "image_height") or fields.size("width", "height")
        return _posed_by_own(lens, size, _own_view(fields, rotation, projection))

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
    model = _stated_model(fields)

    def camera(number: int, suffix: str) -> RawCamera:
        if (distortion := first(_DISTORTIONS, suffix)) is None:
            raise InputError(f"holds no distortion: it has no D{suffix} or distortion_coefficients{suffix}")
        intrinsics = _intrinsics(fields, first(MATRICES, suffix) or f"M{suffix}")
        lens, size = _lens(fields, intrinsics, distortion, model, given), _stated_size(fields)
        own = _own_view(fields, f"R{number + 1}", f"P{number + 1}")
        if not suffix or not (fields.has("R") or fields.has("T")):
            return _posed_by_own(lens, size, own)
        return RawCamera(lens, size, rows_of(_pose_of(fields, "R", "T") if number else np.eye(4)), own)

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
