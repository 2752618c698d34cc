"""Finding each input's own mask, truth, picture or calibration."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gpuproc.codecs import READABLE_EXTENSIONS
from gpuproc.core.errors import InputError, UsageError
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.sources.source import Source
from gpuproc.samples.kinds import CALIBRATION, COPY, DISPARITY, PICTURE
from gpuproc.stereo.paired_names import Parts, family_of, paired_folders, paired_stems, scene_truth

# Disparities that a prediction is scored against. They have a layout of their own.
TRUTH = "truth"

_CALIBRATION_EXTENSIONS = frozenset({".txt", ".json", ".yml", ".yaml", ".xml", ".csv", ".dat", ".npy", ".cam"})
_EXTENSIONS = {CALIBRATION: _CALIBRATION_EXTENSIONS, PICTURE: READABLE_EXTENSIONS - {".pfm", ".exr", ".pbm"}}
_MOST_MATRIX_BYTES = 1024
_NOUNS = {PICTURE: "colour image", DISPARITY: "disparity map", COPY: "file to copy"}


@dataclass(slots=True)
class _Listing:
    """One folder: the names that could be paired, by stem, and its subfolders, which are listed on demand."""

    path: str
    files: dict[str, list[str]] = field(default_factory=dict)
    folders: dict[str, "_Listing | None"] = field(default_factory=dict)


class Pairing:
    """`location` is one file for all inputs, a folder or an archive that is searched by name, or a field.

    A field, such as `.seg.png`, is found beside the input. `kind` is a kind's name or TRUTH, and `flag` is
    how messages name the option. Each folder is listed once, so a run's time is linear in its size.
    """

    def __init__(self, location: str, kind: str, flag: str) -> None:
        self.location, self.kind, self.flag = os.fspath(location), kind, flag
        is_field = self.location[:1] == "." and "/" not in self.location and not os.path.lexists(self.location)
        self.field = self.location.lower() if is_field else None
        self.is_folder = not is_field and self.catalog.is_folder(self.location)
        if not (is_field or self.is_folder or self.catalog.is_file(self.location)):
            raise UsageError(f"{flag}{' ' * (flag[-1] != '=')}{self.location}: no such file or folder")
        if self.is_folder and (contents := self.catalog.archive(self.location)) and contents.losses:
            if not contents.names:
                raise UsageError(f"{self.location}: {next(iter(contents.losses.values()))}")

    def __getstate__(self) -> dict[str, Any]:
        """The plan has done the pairing, so a worker needs no listing."""
        return {name: vars(self)[name] for name in ("location", "kind", "flag", "field", "is_folder")}

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog()

    @property
    def is_shared(self) -> bool:
        return not (self.is_folder or self.field)

    def find(self, path: str, relative: str) -> Source:
        """The member of the input at `path`, which is `relative` below the folder that it was found in."""
        if self.is_shared:
            return self.catalog.source_at(self.location)
        found, places, names = self._search_beside(path) if self.field else self._search(path, relative)
        # Only a file of the input's name can be the input, which spares most files two system calls.
        others = [file for file in found if not (file[-3:] == path[-3:] and _same(file, path))]
        if len(others) > 1 and self.kind == CALIBRATION:
            others = [file for file in others if not _is_image_of_numbers(file)] or others
        if len(others) == 1:
            return self.catalog.source_at(others[0])
        noun = _NOUNS.get(self.kind, self.kind)
        if others:
            raise InputError(f"more than one {noun} matches: {' and '.join(sorted(others))}", kind="mismatch")
        tried = " or ".join(name + (self.field or ".*") for name in names)
        folders = " and ".join(place.path.rstrip("/") or "." for place in places)
        raise InputError(
            f"no {noun}{' but the input itself' if found else ''}: looked for {tried} in"
            f" {folders or os.path.join(self.location, os.path.dirname(relative))}",
            kind="mismatch",
        )

    def guess(self, path: str, relative: str) -> str | None:
        """As `find` in a folder, but None for its errors, and with no system call where one file matches."""
        with suppress(InputError):
            found, _, _ = self._search(path, relative)
            return found[0] if len(found) == 1 else self.find(path, relative).path
        return None

    def families(self) -> Iterator[tuple[str, str]]:
        """Every file below the folder that could be paired, with its `family_of`."""
        waiting: list[Parts] = [()]
        seen = set()
        while waiting:
            listing = self._listing(parts := waiting.pop())
            # A link may lead back up.
            if listing and (real := os.path.realpath(listing.path)) not in seen:
                seen.add(real)
                waiting += [(*parts, name) for name in listing.folders if not name.startswith(".")]
                for files in listing.files.values():
                    yield from ((file, family_of(file, listing.files)) for file in files)

    def _search_beside(self, path: str) -> tuple[list[str], list[_Listing], list[str]]:
        """`7.left.png` finds `7.left.txt`, and else `7.txt`."""
        cut = path.rfind("/") + 1
        folder, stem = path[:cut], path[cut:].rpartition(".")[0] or path[cut:]
        if (places := self._places.get((folder, ""))) is None:
            places = self._places[folder, ""] = [self._list(folder)]
        key = stem
        while not (found := places[0].files.get(key)) and "." in key:
            key = key.rpartition(".")[0]
        return found or [], places, [stem]

    def _search(self, path: str, relative: str) -> tuple[list[str], list[_Listing], list[str]]:
        """The files that match, and the folders and the stems that were tried."""
        cut = path.rfind("/") + 1
        key = path[:cut], relative[: relative.rfind("/") + 1]
        if (places := self._places.get(key)) is None:
            places = self._places[key] = self._find_places(*key)
        stems = paired_stems(path[cut:].rpartition(".")[0] or path[cut:], self.kind)
        if self.kind == TRUTH:
            found = [file for place in places for file in _truths_in(place, stems)]
            # A prediction may also have the name of its scene.
            if not found and (scene := self._listing((stems[0],))):
                found = scene.files.get(scene_truth("disp0", scene.files) or "", [])
        else:
            found = [file for place in places for stem in stems for file in place.files.get(stem, ())]
        return found if len(found) < 2 else list(dict.fromkeys(found)), places, stems

    @cached_property
    def _places(self) -> dict[tuple[str, str], list[_Listing]]:
        return {}

    def _find_places(self, folder: str, relative_folder: str) -> list[_Listing]:
        """The existing folders that may hold the members of the inputs in `folder`."""
        relative = _parts(relative_folder)
        absolute = _parts(os.path.abspath(folder))
        location = _parts(os.path.abspath(self._root.path))
        candidates = [relative, *paired_folders(absolute, len(relative), self.kind)]
        if self._root is not self._top and relative:
            candidates.append(relative[1:])  # Each of two archives may hold one folder, under another name.
        places = {}
        for parts in candidates:
            # The location may already reach into the layout: `training/image_2` for `image_2`.
            for overlap in range(len(parts) + 1):
                if overlap and parts[:overlap] != location[-overlap:]:
                    continue
                if listing := self._listing(parts[overlap:]):
                    places[listing.path] = listing
        return list(places.values())

    @cached_property
    def _top(self) -> _Listing:
        return self._list(os.path.join(self.location, ""))

    @cached_property
    def _root(self) -> _Listing:
        """An archive that holds one folder and nothing else stands for that folder."""
        top = self._top
        if self.catalog.archive(self.location) and len(top.folders) == 1 and not top.files:
            return self._list(top.path + next(iter(top.folders)) + "/")
        return top

    def _listing(self, parts: Parts) -> _Listing | None:
        listing = self._root
        for name in parts:
            if name not in listing.folders:
                return None
            child = listing.folders[name] or self._list(f"{listing.path}{name}/")
            listing.folders[name] = listing = child
        return listing

    def _list(self, folder: str) -> _Listing:
        try:
            files, folders = self.catalog.names_in(folder)
        except OSError as error:
            raise InputError(f"cannot list the folder {folder} for {self.flag}: {error.strerror}", kind="io") from None
        listing = _Listing(folder, {}, dict.fromkeys(folders))
        extensions = _EXTENSIONS.get(self.kind, READABLE_EXTENSIONS)
        for name in files:
            if self.field:
                if name.lower().endswith(self.field):
                    listing.files.setdefault(name[: -len(self.field)], []).append(folder + name)
                continue
            stem, dot, extension = name.rpartition(".")
            if self.kind == COPY or dot + extension.lower() in extensions:
                listing.files.setdefault(stem or name, []).append(folder + name)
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
    return tuple(part for part in path.split("/") if part not in ("", "."))


def _same(first: str, second: str) -> bool:
    if first == second:
        return True
    try:
        return os.path.samefile(first, second)
    except OSError:
        return False
