"""The files of one tar, zip or Parquet file, with their names normalised and checked."""

import contextlib
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpuproc.core.errors import Cause, InputError
from gpuproc.core.limits import MAX_MEMBER_NAME
from gpuproc.io.archives.early_index import early_index_of
from gpuproc.io.sources.entries import ORIGIN, Archive, Entries, Index, Stream, new_table
from gpuproc.io.sources.files import open_regular

TAR_ENDINGS = ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".tzst"
PARQUET = ".parquet"
_ENDINGS = *TAR_ENDINGS, ".zip", PARQUET
ARCHIVE_ENDING = r"\.(?i:" + "|".join(re.escape(ending[1:]) for ending in _ENDINGS) + ")"
_COMPRESSORS = {b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_TAR_NAME = re.compile(r"\.(?i:tar|tgz|tbz2|txz|tzst)")
# If the names, joined by NULs, hold none of these, then no name needs to be checked.
_ODD_MARKS = "\0/", "\0.", "/.", "//", "/\0", "\0\0", ":/"
# Each origin gets a number of its own, so that the entries of several archives can be joined.
_origin_numbers = itertools.count(1)


def is_archive_name(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


def without_archive_ending(path: str) -> str:
    return next((path[: -len(ending)] for ending in _ENDINGS if path.lower().endswith(ending)), path)


def key_in_archive(path: str) -> str:
    """What WebDataset's readers group by: the path up to the first dot of its last part."""
    dot = path.find(".", path.rfind("/") + 1)
    return path if dot < 0 else path[:dot]


class Contents:
    """The members of one archive: `names` in the archive's order, and a row of `entries` for each.

    `refusals` and `losses` are as in Index, and each loss has a further row. `hidden` and `misnamed` hold
    positions in `names`. A misnamed member is refused, and belongs to no folder and no sample.
    """

    def __init__(self, archive: Archive, index: Index) -> None:
        self.archive = archive
        self.names, table, self.refusals, self.losses, parts = index
        self.misnamed, self.hidden = set[int](), set[int]()
        self._tidy_names()
        self._refuse_beside_losses()
        table = np.concatenate([table, new_table(len(self.losses))])
        origins: dict[int, Archive | str] = {
            next(_origin_numbers): archive._replace(part=part) for part in parts
        }
        table[:, ORIGIN] = np.array(list(origins))[table[:, ORIGIN]]
        for row, why in (*self.refusals.items(), *enumerate(self.losses.values(), len(self.names))):
            table[row, ORIGIN] = number = next(_origin_numbers)
            origins[number] = why
        self.entries = Entries(table, origins)

    @cached_property
    def is_flat(self) -> bool:
        return not (self.hidden or self.misnamed or "/" in "".join(self.names))

    @cached_property
    def folders(self) -> dict[str, dict[str, int]]:
        """For each folder, which is empty or ends in a slash, the position of each of its files."""
        folders: dict[str, dict[str, int]] = defaultdict(dict)
        left_out = self.hidden | self.misnamed
        if self.is_flat:
            return {"": dict(zip(self.names, range(len(self.names)), strict=True))}
        for at, path in enumerate(self.names):
            if at not in left_out:
                cut = path.rfind("/") + 1
                folders[path[:cut]][path[cut:]] = at
        return dict(folders)

    @cached_property
    def subfolders(self) -> dict[str, list[str]]:
        below: dict[str, dict[str, None]] = defaultdict(dict)
        for folder in self.folders:
            while folder:
                parent, slash, name = folder[:-1].rpartition("/")
                below[folder := parent + slash][name] = None
        return {folder: list(names) for folder, names in below.items()}

    def _tidy_names(self) -> None:
        text = "\0".join(["", *self.names, ""])
        if "\0./" in text:
            text = text.replace("\0./", "\0")
            self.names = text.split("\0")[1:-1]
        marks = [mark for mark in _ODD_MARKS if "/" in text or "/" not in mark]
        if any(mark in text for mark in marks) or max(map(len, self.names), default=0) > MAX_MEMBER_NAME:
            self.names = [self._checked(at, name) for at, name in enumerate(self.names)]
        if len(set(self.names)) < len(self.names):
            last = {name: at for at, name in enumerate(self.names)}
            for at, name in enumerate(self.names):
                if last[name] != at and at not in self.hidden:
                    self._refuse_name(at, "a later member has the same name, and replaces it")

    def _checked(self, at: int, name: str) -> str:
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if len(name) > MAX_MEMBER_NAME:
            self._refuse_name(at, Cause(f"its name is over {MAX_MEMBER_NAME:,} characters long", "limit"))
            return name[:100] + "..."
        if re.match("([A-Za-z]:)?/", name):
            self._refuse_name(at, "its name is absolute, and so leads outside the archive")
        elif ".." in parts:
            self._refuse_name(at, "its name holds .., which can lead outside the archive")
        elif not parts or name[-1] == "/":
            self._refuse_name(at, "it is a file without a file's name")
        else:
            if any(part[0] == "." for part in parts):
                self.hidden.add(at)
                self.refusals.pop(at, None)
            return "/".join(parts)
        return name

    def _refuse_name(self, at: int, why: str) -> None:
        if at not in self.misnamed:
            self.misnamed.add(at)
            self.refusals[at] = why

    def _refuse_beside_losses(self) -> None:
        """Refuse a sample next to damage if it has fewer members than most samples of the archive."""
        if not (self.losses and self.names):
            return
        sizes = Counter(map(key_in_archive, self.names))
        usual = Counter(sizes.values()).most_common(1)[0][0]
        if len(sizes) < 3 and usual > 8:  # Such as cat.0.jpg, cat.1.jpg and so on.
            return
        for at in {at for loss in self.losses for at in (loss - 1, loss)} - self.hidden:
            if 0 <= at < len(self.names) and sizes[key_in_archive(self.names[at])] < usual:
                why = Cause("the rest of its sample is lost with the archive's damage", "damaged")
                self.refusals.setdefault(at, why)


def open_archive(path: str, is_image: Callable[[bytes], bool]) -> Contents | None:
    """List a tar or a zip. Return None if the path is to be read as an ordinary input, and may fail as one.

    `is_image` tells from the first bytes whether the file is an image with an archive's name.
    """
    with contextlib.suppress(InputError), open_regular(path) as (descriptor, status):
        archive, start = Archive(path, status.st_size, status.st_mtime_ns), b""
        try:
            start = os.pread(descriptor, 512, 0)
            index = early_index_of(archive) or _index(archive, descriptor, start)
            if not (compressor_of(start) or _is_zip(path, start)) and _TAR_NAME.search("".join(index.names)):
                from gpuproc.io.archives.layers import with_inner_tars
                from gpuproc.io.archives.tar_index import PlainFile

                index = with_inner_tars(index, PlainFile(descriptor, archive.size), archive, 1)
        except InputError as error:
            if is_image(start[:32]):
                return None
            index = lost(Cause.of(error))
        except OSError as error:
            index = lost(Cause(f"cannot list its members: {error.strerror}", "io"))
        return Contents(archive, index)
    return None


def compressor_of(start: bytes) -> str | None:
    """The program that compressed the tar which has these first 512 bytes."""
    if start[257:262] == b"ustar":
        return None
    return next((program for mark, program in _COMPRESSORS.items() if start.startswith(mark)), None)


def _is_zip(path: str, start: bytes) -> bool:
    return start[257:262] != b"ustar" and (start.startswith(b"PK") or path.lower().endswith(".zip"))


def _index(archive: Archive, descriptor: int, start: bytes) -> Index:
    """Each format's library is imported only when it is needed."""
    if program := compressor_of(start):
        from gpuproc.io.archives.layers import index_compressed

        return index_compressed(archive, Stream(program, 0, archive.size), 1)
    if _is_zip(archive.path, start):
        from gpuproc.io.archives.zip_index import index_zip

        return index_zip(descriptor, archive.size)
    from gpuproc.io.archives.tar_index import index_tar

    return index_tar(descriptor, archive.size)


def lost(why: str) -> Index:
    return Index([], new_table(0), {}, {0: why})
