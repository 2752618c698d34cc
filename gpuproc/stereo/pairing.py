"""Find, in a folder, the calibration, picture, mask or truth that goes with each input."""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gpuproc.core.errors import InputError, UsageError
from gpuproc.stereo.layouts import Parts, Role, companion_folders, companion_stems, family_of, scene_truth

_CALIBRATION_EXTENSIONS = frozenset(
    {".txt", ".json", ".yml", ".yaml", ".xml", ".csv", ".dat", ".npy", ".cam"}
)
_PICTURE_EXTENSIONS = frozenset(
    {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".ppm", ".pgm", ".pnm", ".npy"}
)
_EXTENSIONS = {
    "calib": _CALIBRATION_EXTENSIONS,
    "color": _PICTURE_EXTENSIONS,
    "mask": _PICTURE_EXTENSIONS | {".pbm", ".pfm", ".exr"},
    "truth": _PICTURE_EXTENSIONS | {".pfm", ".exr"},
}
_MOST_MATRIX_BYTES = 1024
_NOUNS = {"calib": "calibration", "color": "colour image", "mask": "mask", "truth": "truth"}


@dataclass(slots=True)
class _Listing:
    """One folder: the files that could be companions, by stem, and its subfolders, listed on demand."""

    path: str
    files: dict[str, list[str]] = field(default_factory=dict)
    folders: dict[str, "_Listing | None"] = field(default_factory=dict)


class Pairing:
    """One file for every input, or a folder in which each input's own is found by name.

    Each folder is listed once, so the time for a batch is linear in its size.
    """

    def __init__(self, location: str, role: Role) -> None:
        self.location = os.fspath(location)
        self.role = role
        if not os.path.exists(self.location):
            raise UsageError(f"--{role} {self.location}: no such file or folder")
        self.is_folder = os.path.isdir(self.location)
        self._forget()

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._root: _Listing | None = None
        self._places: dict[tuple[str, str], list[_Listing]] = {}

    def __getstate__(self) -> tuple[str, Role, bool]:
        return self.location, self.role, self.is_folder

    def __setstate__(self, state: tuple[str, Role, bool]) -> None:
        self.location, self.role, self.is_folder = state
        self._forget()

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Pairing) and (self.location, self.role) == (other.location, other.role)

    def __hash__(self) -> int:
        return hash((self.location, self.role))

    def __repr__(self) -> str:
        return f"Pairing({self.location!r}, {self.role!r})"

    @property
    def shared(self) -> tuple[str, ...]:
        """For `Step.shared_companions`."""
        return () if self.is_folder else (self.location,)

    def find(self, path: str, relative: str) -> str:
        """The companion of the input at `path`, which is `relative` below the folder it was found in."""
        if not self.is_folder:
            return self.location
        found, places, stems = self._search(path, relative)
        # Only a file of the input's type can be the input, which spares most calibrations two system calls.
        others = [file for file in found if not (file[-3:] == path[-3:] and _same(file, path))]
        if len(others) > 1 and self.role == "calib":
            others = [file for file in others if not _is_image_of_numbers(file)] or others
        if len(others) == 1:
            return others[0]
        noun = _NOUNS[self.role]
        if others:
            raise InputError(f"more than one {noun} matches: {' and '.join(sorted(others))}", kind="mismatch")
        names = " or ".join(f"{stem}.*" for stem in stems)
        folders = " and ".join(place.path for place in places) or os.path.join(
            self.location, os.path.dirname(relative)
        )
        raise InputError(
            f"no {noun}{' but the input itself' if found else ''}: looked for {names} in {folders}",
            kind="mismatch",
        )

    def guess(self, path: str, relative: str) -> str | None:
        """As `find` in a folder, but None for its errors, and with no system call where one file matches."""
        with suppress(InputError):
            found, _, _ = self._search(path, relative)
            return found[0] if len(found) == 1 else self.find(path, relative)
        return None

    def families(self) -> Iterator[tuple[str, str]]:
        """Every file below the folder that could be a companion, with its `family_of`."""
        waiting: list[Parts] = [()]
        seen = set()
        while waiting:
            listing = self._listing(parts := waiting.pop())
            # A link may lead back up.
            if listing and (real := os.path.realpath(listing.path)) not in seen:
                seen.add(real)
                waiting += [(*parts, name) for name in listing.folders if not name.startswith(".")]
                for stem, files in listing.files.items():
                    if not stem.startswith("."):
                        yield from ((file, family_of(file, listing.files)) for file in files)

    def _search(self, path: str, relative: str) -> tuple[list[str], list[_Listing], list[str]]:
        """The files that match, and the folders and the stems that were tried."""
        folder, name = os.path.split(path)
        key = folder, os.path.dirname(relative)
        places = self._places.get(key)
        if places is None:
            with self._lock:
                places = self._places[key] = self._find_places(*key)
        stems = companion_stems(os.path.splitext(name)[0], self.role)
        if self.role == "truth":
            found = [file for place in places for file in _truths_in(place, stems)]
            # A prediction may also have the name of its scene.
            if not found and (scene := self._listing((stems[0],))):
                found = scene.files.get(scene_truth("disp0", scene.files) or "", [])
        else:
            found = [file for place in places for stem in stems for file in place.files.get(stem, ())]
        return list(dict.fromkeys(found)), places, stems

    def _find_places(self, folder: str, relative_folder: str) -> list[_Listing]:
        """The existing folders that may hold the companions of the inputs in `folder`."""
        relative = _parts(relative_folder)
        absolute = _parts(os.path.abspath(folder))
        location = _parts(os.path.abspath(self.location))
        places = {}
        for parts in (relative, *companion_folders(absolute, len(relative), self.role)):
            # The location may already reach into the layout: `training/image_2` for `image_2`.
            for overlap in range(len(parts) + 1):
                if overlap and parts[:overlap] != location[-overlap:]:
                    continue
                if listing := self._listing(parts[overlap:]):
                    places[listing.path] = listing
        return list(places.values())

    def _listing(self, parts: Parts) -> _Listing | None:
        listing = self._root = self._root or self._list(self.location)
        for name in parts:
            if name not in listing.folders:
                return None
            child = listing.folders[name] or self._list(os.path.join(listing.path, name))
            listing.folders[name] = listing = child
        return listing

    def _list(self, path: str) -> _Listing:
        listing = _Listing(path)
        extensions = _EXTENSIONS[self.role]
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    stem, dot, extension = entry.name.rpartition(".")
                    with suppress(OSError):  # A loop of links is neither, and spoils no other entry.
                        if entry.is_dir():
                            listing.folders[entry.name] = None
                        elif dot + extension.lower() in extensions and entry.is_file():
                            listing.files.setdefault(stem, []).append(entry.path)
        except OSError as error:
            raise InputError(
                f"cannot list the --{self.role} folder {path}: {error.strerror}", kind="io"
            ) from None
        return listing


def _truths_in(place: _Listing, stems: list[str]) -> list[str]:
    """A scene's folder may hold predictions too, and those are no truths."""
    only = scene_truth(stems[0], place.files)
    return [file for stem in ([only] if only else stems) for file in place.files.get(stem, ())]


def _is_image_of_numbers(file: str) -> bool:
    """Such as the map that a calibration was written beside."""
    with suppress(OSError):
        return file.lower().endswith((".npy", ".csv")) and os.path.getsize(file) > _MOST_MATRIX_BYTES
    return False


def _parts(path: str) -> Parts:
    return tuple(part for part in path.replace(os.sep, "/").split("/") if part not in ("", "."))


def _same(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return False
