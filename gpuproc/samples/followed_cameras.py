"""A calibration that follows a sample's pixels, and is written beside them. It may hold raw parameters."""

import os
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_CALIBRATION_BYTES
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.sources.source import Source
from gpuproc.samples.cameras import Camera, Cameras, camera_of_original, catalog_for, check_doffs, followed
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import CALIBRATION, DISPARITY, UNKNOWN, Kind
from gpuproc.samples.needs import Need
from gpuproc.samples.pairing import Pairing
from gpuproc.samples.raw_cameras import calibration_bytes, camera_shown_by, reader_of, rig_file
from gpuproc.stereo.calibration import Calibration, Rig
from gpuproc.stereo.calibration.kinds import Reader, parse_calibration
from gpuproc.stereo.calibration.raw import RawRig
from gpuproc.stereo.calibration.raw_kinds import Choice, NotRaw, parse_raw
from gpuproc.stereo.calibration.single import SingleCamera, parse_pair_or_camera
from gpuproc.stereo.calibration.writing import EXTENSION, as_opencv_yaml, raw_as_opencv_yaml, with_cameras

AnyCamera = Calibration | Rig | RawRig

_REMEMBERED_FILES = 256


class FollowedCameras:
    """The --calib of a step that moves pixels. A fault in a file that every input needs is a UsageError."""

    def __init__(self, camera: Camera, cameras: tuple[int, int] | None, doffs: float | None) -> None:
        self._cameras, self._doffs, self._loaded = cameras, doffs, dict[Source, AnyCamera]()
        self._shared: AnyCamera | None = None
        self._source, files = Source(""), list[str]()
        if isinstance(camera, str | os.PathLike):
            check_doffs(doffs)
            self._pairing = Pairing(os.fspath(camera), CALIBRATION, "--calib")
            try:
                if self._pairing.is_shared:
                    source = self._pairing.find("", "")
                    self._source, self._shared = source, self._read(source, files)
                    files += source.path, *self._pairing.catalog.archive_paths
            except InputError as error:
                raise UsageError(str(error)) from None
        else:
            self._shared = Cameras(camera, cameras, doffs).shared
        kind, is_shared = Kind(CALIBRATION, extension=EXTENSION), self._shared is not None
        need = Need(kind, self._find, is_shared, self._load, is_written=True, files=tuple(files))
        may_be_numbered = not is_shared or (isinstance(self._shared, RawRig) and self._shared.is_numbered)
        self.need = need._replace(for_input=self._for_input) if may_be_numbered else need

    def _for_input(self, camera: Hashable, path: str) -> Hashable:
        """The file that is written does not number its cameras, so only now can the folder tell."""
        if isinstance(camera, RawRig) and camera.is_numbered:
            shown = camera_shown_by(path, takes_sides=False)
            if shown in (camera.numbers if self._cameras else camera.all_numbers):
                return camera._replace(frame_camera=shown)
        return camera

    def _find(self, path: str, relative: str) -> Source:
        if self._shared is not None:
            return self._source
        try:
            return self._pairing.find(path, relative)
        except InputError:
            if rig := self._rig_file:
                return rig
            raise

    @cached_property
    def _rig_file(self) -> Source | None:
        return rig_file(self._pairing)

    def _load(self, source: Source) -> AnyCamera:
        if self._shared is not None:
            return self._shared
        if source not in self._loaded:
            if len(self._loaded) >= _REMEMBERED_FILES:
                self._loaded.clear()
            self._loaded[source] = self._read(source, [])
        return self._loaded[source]

    def _read(self, source: Source, others: list[str]) -> Calibration | RawRig:
        read = reader_of(self._pairing.catalog, others)
        return _parsed(calibration_bytes(source), source.path, self._cameras, self._doffs, read)


def read_to_follow(source: Source) -> Calibration | RawRig:
    """Raises InputError."""
    catalog = Catalog() if source.entry is None else catalog_for(source.entry.origin)
    return _parsed(calibration_bytes(source), source.path, None, None, reader_of(catalog, []))


def calibration_if_ours(source: Source) -> Calibration | RawRig | None:
    """The calibration in a file that gpuproc wrote. None for any other file, which must not be rewritten."""
    with suppress(InputError):
        data = source.read(MAX_CALIBRATION_BYTES)
        if data.startswith(b"%YAML"):
            camera = _parsed(data, source.path, None, None, lambda _: None)
            if isinstance(camera, RawRig):
                return camera if raw_as_opencv_yaml(camera) == data else None
            return camera if data in (as_opencv_yaml(camera), with_cameras(camera)) else None
    return None


def _parsed(
    data: bytes, path: str, cameras: tuple[int, int] | None, doffs: float | None, read: Reader
) -> Calibration | RawRig:
    """Many files hold both the raw parameters and a rectification, and serve for both kinds of frame."""
    raw, fault = None, None
    try:
        raw = parse_raw(data, path, Choice(cameras=cameras), read)
    except InputError as error:
        fault = None if isinstance(error, NotRaw) else error
    try:
        parse = parse_calibration if raw or fault or doffs is not None else parse_pair_or_camera
        rectified = parse(data, path, cameras, read).with_doffs(doffs)
    except InputError as error:
        if raw is None or doffs is not None:
            raise fault or error from None
        return raw
    if not rectified.has_baseline and fault:
        raise fault  # Its lens would be lost.
    if isinstance(rectified, SingleCamera) and rectified.not_for_depths:
        raise InputError(rectified.not_for_disparities)  # Likewise.
    return raw._replace(rectified=rectified if rectified.has_baseline else None) if raw else rectified


def raw_followed(rig: RawRig, image: ImageInfo) -> RawRig:
    """The rig for the image as it is now. Raises InputError if it is not that of the chain's input."""
    rig, geometry = rig.for_size(image.original.width, image.original.height), image.geometry
    if not image.has_moved:
        return rig
    if geometry.xy or geometry.yx or geometry.xx < 0 or geometry.yy < 0:
        raise InputError("a raw calibration cannot follow a turn or a flip: rectify first", kind="mismatch")
    to_new = np.linalg.inv([*geometry.affine, (0, 0, 1)])
    return rig.moved(to_new, (image.spec.width, image.spec.height))


def handed_on(image: ImageInfo) -> bytes:
    """The file for the camera that an earlier step has made."""
    assert isinstance(image.camera, Calibration)
    shrink = image.shrink if image.kind.name == DISPARITY else image.geometry.shrink_of_views
    return with_cameras(followed(image.camera, image, shrink))


def written(camera: AnyCamera, image: ImageInfo, warnings: list[str], notices: list[str]) -> bytes:
    """The file to write beside this output. It is for disparities measured in the output's pixels."""
    if not isinstance(camera, RawRig):
        return as_opencv_yaml(_rectified(camera, image, warnings, notices))
    rectified, raw = camera.rectified, None
    try:
        if rectified is None or image.kind.name != DISPARITY:
            raw = raw_followed(camera, image)
    except InputError:
        if rectified is None:
            raise
    if raw:
        _check_has_frame_camera(raw)
    if rectified and (raw is None or rectified.size in (None, (image.original.width, image.original.height))):
        rectified = _rectified(rectified, image, warnings, notices)
        return raw_as_opencv_yaml(raw._replace(rectified=rectified)) if raw else as_opencv_yaml(rectified)
    assert raw is not None
    notices.append(f"calibration: {raw.description}; the raw parameters")
    return raw_as_opencv_yaml(raw._replace(rectified=None))


def _check_has_frame_camera(rig: RawRig) -> None:
    if (own := rig.frame_camera) is not None and own not in rig.numbers:
        pair = sorted((own, own ^ 1 if own ^ 1 in rig.all_numbers else rig.numbers[0]))
        raise InputError(
            f"it seems to be a frame of camera {own}, and would get the calibration of {rig.description}:"
            " give --cameras {},{} to a run of those cameras' frames alone".format(*pair),
            kind="mismatch",
        )


def _rectified(
    camera: Calibration | Rig, image: ImageInfo, warnings: list[str], notices: list[str]
) -> Calibration:
    original, kind = camera_of_original(camera, image), image.kind
    notices.append(f"calibration: {original.description}")
    if kind.scaled_by and kind.name == UNKNOWN and image.spec.channels == 1 and image.geometry.shrink != 1:
        # Integers are as often a grey picture, so they are not remarked on one by one.
        (warnings if image.spec.dtype.kind == "f" else notices).append(
            "values are kept as they are, but the new calibration is for disparities that were scaled with"
            " the width: say what the input is with --kind disparity, depth or picture"
        )
    if original.size not in (None, size := (image.original.width, image.original.height)):
        raise InputError(
            "the image is {} x {} but the calibration is for {} x {}:".format(*size, *original.size or ())
            + " start from the image of that size, or give the calibration written with this one",
            kind="mismatch",
        )
    return followed(original, image, image.geometry.shrink)
