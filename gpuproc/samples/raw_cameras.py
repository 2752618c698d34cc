"""A sample's raw calibration: arrays, a file, a rig's folder, or a folder with a file for each input."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from typing import Any

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_CALIBRATION_BYTES
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.sources.source import Source
from gpuproc.samples.kinds import CALIBRATION, Kind
from gpuproc.samples.needs import Need
from gpuproc.samples.pairing import Pairing
from gpuproc.stereo.calibration.kinds import Reader, read_file, side_of
from gpuproc.stereo.calibration.raw import RawRig
from gpuproc.stereo.calibration.raw_kinds import EUROC_NAME, Choice, parse_raw, raw_of_arrays

# In a folder that is the calibration of one rig, the file to start from.
_NESTED = EUROC_NAME, f"cam0/{EUROC_NAME}", f"mav0/cam0/{EUROC_NAME}"
_PATTERNS = "intrinsics.[yxj]*", "left.yaml", "*camchain*.yaml", "sn*.conf", "calib_cam_to_cam.txt"
_NUMBERED = re.compile(r"(?:cam|image_0)(\d)")


class RawCameras:
    """The raw cameras of a run. `shared` is the rig of every input, or None if each has its own.

    A file that every input needs is an option, so a fault in it is a UsageError.
    """

    def __init__(
        self,
        calib: str | os.PathLike[str] | Mapping[str, Any],
        choice: Choice,
        right: str | os.PathLike[str] | None = None,
    ) -> None:
        self._choice, self._files = choice, list[str]()
        self._right_camera = None if right is None else camera_shown_by(os.fspath(right), takes_sides=False)
        self._pairing: Pairing | None = None
        self._last: tuple[Source, RawRig] | None = None
        self.shared: RawRig | None = None
        try:
            if isinstance(calib, Mapping):
                self.shared = raw_of_arrays(calib, choice)
            elif isinstance(calib, str | os.PathLike):
                self._pairing = pairing = Pairing(os.fspath(calib), CALIBRATION, "--calib")
                if source := rig_file(pairing):
                    self.shared = self._load(source, self._files)
                    self._files += source.path, *pairing.catalog.archive_paths
            else:
                raise UsageError(
                    "calib is a path, or a mapping from OpenCV's names to arrays, such as M1, D1, M2, D2,"
                    f" R and T; got {type(calib).__name__}"
                )
        except InputError as error:
            raise UsageError(str(error)) from None

    def need(self) -> Need:
        if self.shared is None:
            assert self._pairing is not None
            return Need(Kind(CALIBRATION), self._find, load=self._load)
        return Need(Kind(CALIBRATION), is_shared=True, files=tuple(self._files), unpaired=self._check_names)

    def _find(self, path: str, relative: str) -> Source:
        assert self._pairing is not None
        source = self._pairing.find(path, relative)
        if self._choice.cameras is None and (
            self._right_camera not in (None, 1) or camera_shown_by(path) not in (None, 0)
        ):
            self._check_name(self._load(source), path)
        return source

    def _load(self, source: Source, others: list[str] | None = None) -> RawRig:
        assert self._pairing is not None
        if self._last is None or self._last[0] != source:  # The frames of one folder mostly share a file.
            read = reader_of(self._pairing.catalog, [] if others is None else others)
            self._last = source, parse_raw(calibration_bytes(source), source.path, self._choice, read)
        return self._last[1]

    def _check_names(self, paths: Sequence[str], relatives: Sequence[str], _: bool) -> dict[str, str]:
        """Raises UsageError. It looks at one input of each folder, and at those that name a side."""
        assert self.shared is not None
        suspects = {path[: path.rfind("/") + 1]: path for path in paths}
        try:
            for path in *suspects.values(), *(path for path in paths if "right" in path.lower()):
                self._check_name(self.shared, path)
        except InputError as error:
            raise UsageError(str(error)) from None
        return {}

    def _check_name(self, rig: RawRig, path: str) -> None:
        """Frames that are rectified with the other camera's parameters look plausible, and are wrong."""
        is_single = len(rig.cameras) == 1
        shown = camera_shown_by(path, rig.is_numbered or is_single, rig.all_numbers == (0, 1))
        if not self._choice.cameras and shown in rig.all_numbers and shown != rig.numbers[0]:
            if is_single:
                advice = (
                    f"give it as --right, or give --cameras {shown} to a run of that camera's frames alone"
                )
            elif shown % 2 == 0:
                advice = f"give --cameras {shown},{shown + 1}"
            else:
                advice = (
                    "give the left views as the inputs, or say which cameras these are with --cameras L,R"
                )
            raise InputError(
                f"{path} seems to be a frame of camera {shown}, and would be taken for one of camera"
                f" {rig.numbers[0]}: {advice}",
                kind="mismatch",
            )
        right = self._right_camera if rig.is_numbered and not self._choice.cameras else None
        if right in rig.all_numbers and right not in rig.numbers:
            raise InputError(
                f"--right seems to hold frames of camera {right}, which would be taken for those of camera"
                f" {rig.numbers[1]}: give --cameras {rig.numbers[0]},{right}",
                kind="mismatch",
            )


def camera_shown_by(path: str, takes_numbers: bool = True, takes_sides: bool = True) -> int | None:
    """The camera that a file's name or its two nearest folders name."""
    for name in os.path.abspath(path).split("/")[:-4:-1]:
        if numbered := _NUMBERED.fullmatch(name):
            return int(numbered[1]) if takes_numbers else None
        if takes_sides and re.search(r"(?<![a-z])(?:left|right)(?![a-z])", name, re.IGNORECASE):
            return side_of(name)
    return None


def rig_file(pairing: Pairing) -> Source | None:
    """The file that is the calibration of all the inputs. None if a folder has one for each."""
    if not pairing.is_folder:
        return pairing.find("", "") if pairing.is_shared else None
    catalog = pairing.catalog
    for root in dict.fromkeys((os.path.join(pairing.location, ""), pairing.root)):
        for name in _NESTED:
            if catalog.is_file(root + name):
                return catalog.source_at(root + name)
    names = catalog.names_in(pairing.root)[0]
    for pattern in _PATTERNS:
        if len(found := [name for name in names if fnmatch(name.lower(), pattern)]) == 1:
            return catalog.source_at(pairing.root + found[0])
    return None


def reader_of(catalog: Catalog, paths: list[str]) -> Reader:
    """For the files beside a calibration. The path of each one that it reads is added to `paths`."""

    def read_if_file(path: str) -> bytes | None:
        if not catalog.is_file(path):
            return None
        paths.append(path)
        return catalog.source_at(path).read(MAX_CALIBRATION_BYTES)

    return read_if_file


def calibration_bytes(source: Source) -> bytes:
    try:
        return read_file(source.path) if source.entry is None else source.read(MAX_CALIBRATION_BYTES)
    except InputError as error:
        raise error.about(f"calibration {source.path}") from None
