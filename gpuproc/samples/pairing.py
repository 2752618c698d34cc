"""Finding each input's own mask, truth, picture or calibration."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

from gpuproc.codecs import READABLE_EXTENSIONS
from gpuproc.core.errors import InputError, UsageError
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.sources.source import Source
from gpuproc.samples.annotations import EXTENSIONS, YOLO
from gpuproc.samples.folder_index import Folder, FolderIndex
from gpuproc.samples.kinds import BOXES, CALIBRATION, COPY, DISPARITY, PICTURE
from gpuproc.stereo.paired_names import Parts, family_of, paired_folders, paired_stems, scene_truth

# Disparities that a prediction is scored against. They have a layout of their own.
TRUTH = "truth"
# The right view of a stereo pair.
RIGHT = "right"
# The image that an input is compared with. It may be the input itself.
REFERENCE = "reference"

_EXTENSIONS = {
    CALIBRATION: frozenset({".txt", ".json", ".yml", ".yaml", ".xml", ".csv", ".dat", ".npy", ".cam"}),
    PICTURE: READABLE_EXTENSIONS - {".pfm", ".exr", ".pbm"},
    BOXES: frozenset(EXTENSIONS),
}
# Lists that labelling tools keep among the annotations.
_NOT_BOXES = frozenset(
    {"classes.txt", "_classes.txt", "predefined_classes.txt", "labelmap.txt", "notes.json"}
)
# The folders of pictures in YOLO's and VOC's layouts, and what takes their place in the boxes' paths.
_BOXES_BESIDE = dict.fromkeys(("images", "JPEGImages"), ((), ("labels",), ("annotations",), ("Annotations",)))
_MOST_MATRIX_BYTES = 1024
_NOUNS = {PICTURE: "colour image", DISPARITY: "disparity map", COPY: "file to copy", RIGHT: "right view"}


class _Search(NamedTuple):
    """The files that match an input, and the folders and the stems that were tried."""

    files: list[str]
    folders: list[Folder]
    stems: list[str]


class Pairing:
    """`location` is one file for all inputs, a folder or an archive that is searched by name, or a field.

    A field, such as `.seg.png`, is found beside the input. `kind` is a kind's name, or one of the above.
    `flag` is how messages name the option. Pairings that share a `catalog` read an archive's index only once.
    """

    def __init__(self, location: str, kind: str, flag: str, catalog: Catalog | None = None) -> None:
        self.location, self.kind, self.flag = os.fspath(location), kind, flag
        if catalog is not None:
            self.catalog = catalog
        is_field = (
            self.location[:1] == "." and "/" not in self.location and not os.path.lexists(self.location)
        )
        self.field = self.location.lower() if is_field else None
        self.is_folder = not is_field and self.catalog.is_folder(self.location)
        # A calibration may come through a pipe, which exists but is not a file.
        if not (
            is_field or self.is_folder or os.path.exists(self.location) or self.catalog.is_file(self.location)
        ):
            separator = "" if flag.endswith("=") else " "
            raise UsageError(f"{flag}{separator}{self.location}: no such file or folder")
        archive = self.catalog.archive(self.location) if self.is_folder else None
        if archive and archive.losses and not archive.names:
            raise UsageError(f"{self.location}: {next(iter(archive.losses.values()))}")

    def __getstate__(self) -> dict[str, Any]:
        """The plan has done the pairing, so a worker needs no listing."""
        return {name: vars(self)[name] for name in ("location", "kind", "flag", "field", "is_folder")}

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog()

    @property
    def is_shared(self) -> bool:
        return not (self.is_folder or self.field)

    @property
    def root(self) -> str:
        """The folder that is searched, with a slash at its end. In an archive it may lie below `location`."""
        return (
            self._index.root.path if self.catalog.archive(self.location) else os.path.join(self.location, "")
        )

    def find(self, path: str, relative: str) -> Source:
        """The member of the input at `path`, which is `relative` below the folder that it was found in."""
        if self.is_shared:
            return self.catalog.source_at(self.location)
        search = self._search_beside(path) if self.field else self._search(path, relative)
        if self.kind == REFERENCE:
            name = path[path.rfind("/") + 1 :]
            files = [file for file in search.files if file.endswith(f"/{name}")][:1] or search.files
        else:
            files = [file for file in search.files if not self._is_same_file(file, path)]
        if len(files) > 1:
            files = list(filter(self._could_be_member, files)) or files
        if len(files) == 1:
            return self.catalog.source_at(files[0])
        noun = _NOUNS.get(self.kind, self.kind)
        if files:
            raise InputError(f"more than one {noun} matches: {' and '.join(sorted(files))}", kind="mismatch")
        if search.files:
            noun += " but the input itself"
        names = " or ".join(stem + (self.field or ".*") for stem in search.stems)
        folders = " and ".join(folder.path.rstrip("/") or "." for folder in search.folders)
        folders = folders or os.path.join(self.location, os.path.dirname(relative))
        raise InputError(f"no {noun}: looked for {names} in {folders}", kind="mismatch")

    def find_boxes(self, path: str, relative: str) -> Source | None:
        """As `find`, but None where YOLO text has no file for the picture, which then has no objects."""
        if not self.is_shared:
            search = self._search_beside(path) if self.field else self._search(path, relative)
            if not search.files and self._holds_yolo:
                return None
        return self.find(path, relative)

    def guess(self, path: str, relative: str) -> str | None:
        """As `find` in a folder, but None for its errors. The input itself may be the answer."""
        with suppress(InputError):
            files = self._search(path, relative).files
            return files[0] if len(files) == 1 else self.find(path, relative).path
        return None

    def found_and_beside(self, inputs: Iterable[tuple[str, str]]) -> tuple[set[str], list[str]]:
        """The files that match these paths and relative paths, and all the files in the same folders."""
        found = {file for path, relative in inputs for file in self._search(path, relative).files}
        folders = {file[: file.rfind("/") + 1] for file in found}
        return found, [file for folder in folders for file in self.files_in(folder)]

    def files_in(self, folder: str) -> list[str]:
        """The files of any folder that could be members. Hidden files are left out."""
        listed = self._index.listed(folder).files
        return [file for stem, files in listed.items() if not stem.startswith(".") for file in files]

    def families(self) -> Iterator[tuple[str, str]]:
        """Every file below the folder that could be paired, with its `family_of`."""
        for folder in self._index.walk():
            for files in folder.files.values():
                yield from ((file, family_of(file, folder.files)) for file in files)

    @cached_property
    def _holds_yolo(self) -> bool:
        """False if most of the annotations are of a format in which every picture has a file."""
        if self.field:
            return self.field.endswith(YOLO)
        files = [file for folder in self._index.walk() for each in folder.files.values() for file in each]
        return 2 * sum(file.lower().endswith(YOLO) for file in files) > len(files) or not files

    @cached_property
    def _index(self) -> FolderIndex:
        return FolderIndex(self.location, self.catalog, self._stem_of, self.flag)

    @cached_property
    def _folders(self) -> dict[tuple[str, str], list[Folder]]:
        """Where to search, for each folder of inputs and its relative path."""
        return {}

    def _stem_of(self, name: str) -> str | None:
        if self.kind == BOXES and name.lower() in _NOT_BOXES:
            return None
        if self.field:
            return name[: -len(self.field)] if name.lower().endswith(self.field) else None
        stem, dot, extension = name.rpartition(".")
        if self.kind == COPY or dot + extension.lower() in _EXTENSIONS.get(self.kind, READABLE_EXTENSIONS):
            return stem or name
        return None

    def _search_beside(self, path: str) -> _Search:
        """`7.left.png` finds `7.left.txt`, or else `7.txt`."""
        folder, stem = _folder_and_stem(path)
        if (folders := self._folders.get((folder, ""))) is None:
            folders = self._folders[folder, ""] = [self._index.listed(folder)]
        key = stem
        while folders[0].files.get(key, [path]) == [path] and "." in key:
            key = key.rpartition(".")[0]
        return _Search(folders[0].files.get(key, []), folders, [stem])

    def _search(self, path: str, relative: str) -> _Search:
        folder, stem = _folder_and_stem(path)
        key = folder, relative[: relative.rfind("/") + 1]
        if (folders := self._folders.get(key)) is None:
            folders = self._folders[key] = self._folders_to_search(*key)
        stems = paired_stems(stem, self.kind)
        if self.kind == TRUTH:
            files = [file for each in folders for file in _truths_in(each, stems)] or self._truths_of_scene(
                stem
            )
        else:
            files = [file for each in folders for stem in stems for file in each.files.get(stem, ())]
        return _Search(files if len(files) < 2 else list(dict.fromkeys(files)), folders, stems)

    def _truths_of_scene(self, name: str) -> list[str]:
        """A prediction may have the name of its Middlebury scene."""
        root = self._index.root
        scene = (
            root if self._index.skips_top and root.path.endswith(f"/{name}/") else self._index.below((name,))
        )
        return scene.files.get(scene_truth("disp0", scene.files) or "", []) if scene else []

    def _folders_to_search(self, folder: str, relative_folder: str) -> list[Folder]:
        """The existing folders that may hold the members of the inputs in `folder`."""
        relative = _parts(relative_folder)
        absolute = _parts(os.path.abspath(folder))
        candidates = [relative, *paired_folders(absolute, len(relative), self.kind)]
        if self.kind == BOXES:
            candidates += [
                (*parts[:at], *other, *parts[at + 1 :])
                for parts in candidates
                for at, name in enumerate(parts)
                for other in _BOXES_BESIDE.get(name, ())
            ]
        folders = self._existing(candidates)
        if not folders and self._is_in_single_folder(folder.removesuffix(relative_folder).rstrip("/")):
            return self._existing([relative[1:]])
        return folders

    def _is_in_single_folder(self, archive: str) -> bool:
        """True for an archive of inputs whose files all lie below one folder. That name is then ignored."""
        if self.catalog.archive(archive) is None:
            return False
        files, folders = self.catalog.names_in(archive + "/")
        return len(folders) == 1 and not files

    def _existing(self, candidates: list[Parts]) -> list[Folder]:
        location = _parts(os.path.abspath(self._index.root.path))
        folders = {}
        for parts in candidates:
            # The location may already reach into the layout: `training/image_2` for `image_2`.
            for overlap in range(len(parts) + 1):
                if overlap and parts[:overlap] != location[-overlap:]:
                    continue
                if found := self._index.below(parts[overlap:]):
                    folders[found.path] = found
        return list(folders.values())

    @cached_property
    def _real_folder(self) -> Callable[[str], str]:
        return cache(os.path.realpath)

    def _is_same_file(self, first: str, second: str) -> bool:
        """By name and real folder, so that a run makes no system call for each file."""
        folder, slash, name = first.rpartition("/")
        other_folder, other_slash, other_name = second.rpartition("/")
        real = self._real_folder
        return name == other_name and real(folder + slash) == real(other_folder + other_slash)

    def _could_be_member(self, file: str) -> bool:
        """False for a broken link, and for an array that is too large to be a calibration."""
        if not self.catalog.is_file(file):
            return False
        if self.kind != CALIBRATION or not file.lower().endswith((".npy", ".csv")):
            return True
        entry = self.catalog.source_at(file).entry
        with suppress(OSError):
            return (os.path.getsize(file) if entry is None else entry.size) <= _MOST_MATRIX_BYTES
        return True


def _truths_in(folder: Folder, stems: list[str]) -> list[str]:
    """A scene's folder may also hold predictions, which must not be taken for truths."""
    only = scene_truth(stems[0], folder.files)
    return [file for stem in ([only] if only else stems) for file in folder.files.get(stem, ())]


def _folder_and_stem(path: str) -> tuple[str, str]:
    cut = path.rfind("/") + 1
    return path[:cut], path[cut:].rpartition(".")[0] or path[cut:]


def _parts(path: str) -> Parts:
    return tuple(part for part in path.split("/") if part not in ("", "."))
