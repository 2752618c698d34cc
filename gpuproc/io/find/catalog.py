"""The files of folders and of the folders inside archives, behind one interface."""

import contextlib
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from gpuproc.core import machine
from gpuproc.core.errors import InputError
from gpuproc.io.archives.contents import ARCHIVE_ENDING, PARQUET, Contents, is_archive_name, open_archive
from gpuproc.io.find.columns import extension_of, split
from gpuproc.io.find.listing import list_folder
from gpuproc.io.sources.entries import Entry
from gpuproc.io.sources.entry_file import EntryFile
from gpuproc.io.sources.source import Source

if TYPE_CHECKING:
    from gpuproc.io.archives.parquet_index import Table

# Files with these extensions are not opened to see whether they are images.
_NOT_IMAGES = frozenset({".txt", ".json", ".cls", ".xml", ".csv", ".yml", ".yaml", ".npz", ".pth", ".pyd"})
_START_BYTES = 32
_MAX_THREADS = 16


class Catalog:
    """Lists folders on disk and in archives, without their hidden files. Each archive is read once.

    A folder's path is empty or ends in a slash, such as `train/` or `train.tar/cats/`. `extensions` are those
    of images, and `is_image` recognises an image by its first bytes. `tables` are the Parquet files. With
    `abridges`, each lists only one or two rows of every sort, and the caller adds the others afterwards.
    """

    def __init__(
        self,
        extensions: Container[str] = (),
        is_image: Callable[[bytes], bool] = lambda _: False,
        abridges: bool = False,
    ) -> None:
        self.tables: dict[str, Table] = {}
        self._abridges = abridges
        self.extensions, self._is_image = extensions, is_image
        self._archives: dict[str, Contents | None] = {}
        self.inside = lru_cache(1024)(self._find_archive)
        self._listing = lru_cache(64)(lambda folder: list_folder(folder, extensions))
        self.images_in = lru_cache(256)(self._images_in)

    @property
    def archive_paths(self) -> list[str]:
        return [path for path, contents in self._archives.items() if contents]

    def archive(self, path: str) -> Contents | None:
        if path not in self._archives:
            self.open_archives([path])
        return self._archives.setdefault(path, None)

    def open_archives(self, paths: Iterable[str], members: Mapping[str, str] = {}) -> None:
        """List the archives among these files. Parquet files are named together, so that no rows clash.

        `members` has, for some of them, the name of a member that the user has asked for.
        """
        new = [path for path in dict.fromkeys(paths) if path not in self._archives and is_archive_name(path)]
        if tables := [path for path in new if path.lower().endswith(PARQUET)]:
            from gpuproc.io.archives.parquet_index import open_tables

            for path, table, contents in open_tables(tables, self.extensions, self._abridges, members):
                self._archives[path] = contents
                self.tables |= {path: table} if table else {}
        listed = partial(open_archive, is_image=self._is_image)
        # Listing a compressed tar inflates all of it, and the decompressors let other threads run.
        if len(slow := [path for path in new if not path.lower().endswith((".tar", ".zip", PARQUET))]) > 1:
            from concurrent.futures import ThreadPoolExecutor

            pool = ThreadPoolExecutor(min(machine.usable_cores(), _MAX_THREADS))
            try:
                self._archives.update(zip(slow, pool.map(listed, slow), strict=True))
            finally:
                pool.shutdown(cancel_futures=True)
        self._archives.update({path: listed(path) for path in new if path not in self._archives})

    def is_folder(self, path: str) -> bool:
        if os.path.isdir(path):
            return True
        if (inside := self.inside(os.path.join(path, ""))) is None:
            return False
        contents, inner = inside
        return not inner or inner in contents.folders or inner in contents.subfolders

    def files_in(self, folder: str) -> list[str]:
        """Empty if the folder cannot be read."""
        with contextlib.suppress(OSError):
            return self.names_in(folder)[0]
        return []

    def names_in(self, folder: str) -> tuple[list[str], list[str]]:
        """The files and the subfolders. Raises OSError."""
        if (inside := self.inside(folder)) is None:
            listing = self._listing(folder)
            others = sorted(name for name in listing.other_files if name[0] != ".")
            return listing.images + others, listing.folders
        contents, inner = inside
        if contents.is_flat:  # Most shards. They are listed with no table of names.
            return [] if inner else contents.names, []
        return list(contents.folders.get(inner, ())), contents.subfolders.get(inner, [])

    def entry_of(self, folder: str, name: str) -> Entry | None:
        if (inside := self.inside(folder)) is None:
            return None
        contents, inner = inside
        at = contents.folders.get(inner, {}).get(name)
        return Entry("there is no such file in the archive") if at is None else contents.entries[at]

    def source_at(self, path: str) -> Source:
        return Source(path, self.entry_of(*split(path)))

    def is_file(self, path: str) -> bool:
        entry = self.source_at(path).entry
        return os.path.isfile(path) if entry is None else entry.refusal is None

    def is_image_name(self, name: str) -> bool:
        return extension_of(name) in self.extensions

    def holds_image(self, name: str, contents: Contents, at: int) -> bool:
        """A file of an archive is an image by its extension, or else by its first bytes."""
        ending = extension_of(name)
        if ending in self.extensions or ending in _NOT_IMAGES or contents.archive.path in self.tables:
            return ending in self.extensions
        entry = contents.entries[at]
        assert entry is not None
        with contextlib.suppress(InputError), EntryFile(entry) as file:
            return self._is_image(file.read(0, _START_BYTES))
        return False

    def _images_in(self, folder: str) -> set[str]:
        if (inside := self.inside(folder)) is None:
            return set(filter(self.is_image_name, self.files_in(folder)))
        contents, inner = inside
        files = contents.folders.get(inner, {})
        return {name for name, at in files.items() if self.holds_image(name, contents, at)}

    def _find_archive(self, folder: str) -> tuple[Contents, str] | None:
        """The archive that this folder lies in, and the folder's path inside it."""
        for match in re.finditer(ARCHIVE_ENDING + "(?=/)", folder):
            if contents := self.archive(folder[: match.end()]):
                return contents, folder[match.end() + 1 :]
        return None
