"""A sample's calibration: numbers, one file, or a folder with a file for each input."""

import math
import os
from dataclasses import replace
from functools import lru_cache
from typing import cast

from numpy.typing import ArrayLike

from gpuproc.core.errors import InputError, UsageError
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.sources.entries import Archive
from gpuproc.io.sources.source import Source
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import CALIBRATION, Kind
from gpuproc.samples.needs import Need
from gpuproc.samples.pairing import Pairing
from gpuproc.samples.raw_cameras import calibration_bytes, reader_of
from gpuproc.stereo.calibration import Calibration, Rig
from gpuproc.stereo.calibration.kinds import other_side
from gpuproc.stereo.calibration.single import camera_of_matrix, parse_pair_or_camera

Camera = Calibration | Rig | str | os.PathLike[str] | ArrayLike

_REMEMBERED_FILES = 256


class Cameras:
    """The cameras of a run. `shared` is the camera of every input, or None if each has its own.

    A file that every input needs is an option, so a fault in it is a UsageError.
    """

    def __init__(self, camera: Camera, cameras: tuple[int, int] | None, doffs: float | None = None) -> None:
        check_doffs(doffs)
        if cameras is not None and not isinstance(camera, str | os.PathLike):
            raise UsageError("--cameras picks among the cameras of a KITTI file given with --calib")
        self._cameras, self._doffs, self._loaded = cameras, doffs, dict[Source, Calibration]()
        self._pairing: Pairing | None = None
        self.shared: Calibration | Rig | None = None
        try:
            if isinstance(camera, str | os.PathLike):
                self._pairing = Pairing(os.fspath(camera), CALIBRATION, "--calib")
                if self._pairing.is_shared:
                    self.shared = self._load(self._pairing.find("", ""))
            elif isinstance(camera, Rig):
                self.shared = camera if doffs is None else replace(camera, doffs=doffs)
            elif getattr(camera, "shape", None) == (3, 3):
                self.shared = camera_of_matrix(cast(ArrayLike, camera))
            else:
                given = camera if isinstance(camera, Calibration) else Calibration.from_matrix(camera)
                self.shared = given.with_doffs(doffs)
        except InputError as error:
            raise UsageError(str(error)) from None

    def need(self) -> Need:
        """A shared camera is known already, so it does not become a member."""
        files: tuple[str, ...] = ()
        if self._pairing and self.shared:
            folder, name = os.path.split(self._pairing.location)
            other = os.path.join(folder, other_side(name))  # ROS has a file for each side.
            files = self._pairing.location, other, *self._pairing.catalog.archive_paths
        find = self._pairing.find if self._pairing and self.shared is None else None
        return Need(Kind(CALIBRATION), find, self.shared is not None, self._load, files=files)

    def _load(self, source: Source) -> Calibration | Rig:
        if self.shared is not None:
            return self.shared
        if (calibration := self._loaded.get(source)) is None:
            if len(self._loaded) >= _REMEMBERED_FILES:
                self._loaded.clear()
            calibration = self._loaded[source] = self._parse(source).with_doffs(self._doffs)
        return calibration

    def _parse(self, source: Source) -> Calibration:
        assert self._pairing is not None
        read = reader_of(self._pairing.catalog, [])
        return parse_pair_or_camera(calibration_bytes(source), source.path, self._cameras, read)


def check_doffs(doffs: float | None) -> None:
    if doffs is not None and not math.isfinite(doffs):
        raise UsageError(f"doffs must be finite; got {doffs:g}")


@lru_cache(maxsize=1)
def catalog_for(archive: Archive | str) -> Catalog:
    """So that an archive is listed at most once, and again if it has changed."""
    return Catalog()


def camera_of_original(camera: Calibration | Rig, image: ImageInfo) -> Calibration:
    """The calibration of the image that the chain started from."""
    original = image.original
    return camera.for_size(original.width, original.height) if isinstance(camera, Rig) else camera


def followed(original: Calibration, image: ImageInfo, shrink: float) -> Calibration:
    """The calibration of the image as it is now, for disparities that were divided by `shrink`."""
    return original.for_pixels(image.geometry.with_disparity(shrink), (image.spec.width, image.spec.height))
