"""List a Parquet file as an archive: a row is a sample, and its cells are files that share the row's key.

Only the footer, the images' paths and a few first bytes are read here.
"""

import contextlib
import io
import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from gpuproc.core.errors import Cause, InputError
from gpuproc.core.limits import MAX_PARQUET_ROWS, MAX_ROW_GROUP_BYTES
from gpuproc.core.spec import Array
from gpuproc.io.archives.contents import Contents, lost, without_archive_ending
from gpuproc.io.archives.parquet_fields import Field, fields_of, pa
from gpuproc.io.find.columns import extension_of
from gpuproc.io.find.listing import common_extension
from gpuproc.io.find.spelling import are_distinct
from gpuproc.io.sources.cells import located_cell, parquet_file
from gpuproc.io.sources.entries import CELL, METHOD, OFFSET, ORIGIN, SIZE, Archive, Chunk, Index, new_table
from gpuproc.io.sources.entry_file import EntryFile
from gpuproc.io.sources.files import open_regular
from gpuproc.io.sources.open_archives import opened
from gpuproc.io.sources.pages import cell_places

# The extension for an image that has no path, by its first bytes.
_MARKS = {
    ".jpg": rb"\xff\xd8\xff",
    ".png": rb"\x89PNG",
    ".tif": rb"II[*+]\0|MM\0[*+]",
    ".webp": rb"RIFF....WEBP",
    ".gif": rb"GIF8[79]a",
    ".bmp": rb"BM....\0\0\0\0",
    ".avif": rb"....ftypavi[fs]",
    ".heic": rb"....ftyp(hei[cx]|mif1)",
    ".jxl": rb"\xff\x0a|\0\0\0\x0cJXL ",
    ".jp2": rb"\0\0\0\x0cjP  ",
    ".exr": rb"v/1\x01",
    ".ppm": rb"P6\s",
    ".pgm": rb"P5\s",
    ".pfm": rb"P[Ff]\s",
}
_USUAL_EXTENSIONS = {*_MARKS, ".jpeg", ".tiff"}
_DEFAULT_EXTENSION = ".png"
_SAMPLED_CELLS = 8
# A chunk of nulls is about this small, and no image is.
_NULL_CHUNK_BYTES = 64
# In keys that are joined by line ends: what would lead outside the output, or is no good in a file's name.
_UNSAFE = "\n\n", "\n/", "/\n", "//", ":", "\\", "\0", "\r"
_MAX_KEY_BYTES = 160


class Table:
    """One Parquet file. Making one raises InputError.

    keys: what the names of each row's members start with. `has_own_keys` says that they come from the paths.
    chunks: for each field, a Chunk for each row group. `starts` has each group's first row, and the end.
    sorts: for each row, a position in `endings`. That has each field's ending, or None for a null cell.
    listed: the rows that the Contents has. `leaves` has the path of each column of the flattened schema.
    `guesses` has the extension found in each compressed column of the run's earlier files.
    """

    def __init__(self, archive: Archive, extensions: Container[str], guesses: dict[str, str]) -> None:
        self.archive, self._extensions, self._guesses = archive, extensions, guesses
        with parquet_file(archive) as file:
            self._file, self.schema = file, file.schema_arrow
            _check_footer(file, archive.size)
            self._groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            self.leaves: list[list[str]] = file.reader.column_paths
            sizes = [group.num_rows for group in self._groups]
            if min(sizes, default=0) < 0 or sum(sizes) > MAX_PARQUET_ROWS:
                raise InputError(
                    f"it has {sum(sizes):,} rows, and the limit is {MAX_PARQUET_ROWS:,}", kind="limit"
                )
            if len(set(self.schema.names)) < len(self.schema):
                raise InputError("two of its columns have the same name")
            self.starts, self.rows = np.cumsum([0, *sizes]), sum(sizes)
            self._sniffed = cache(self._sniff)
            is_ours = b"gpuproc" in (file.metadata.metadata or {})
            self.fields = fields_of(self.schema, lambda column: bool(self._sniffed(column)), is_ours)
            if self.rows and not any(field.is_image for field in self.fields):
                names = ", ".join(self.schema.names)[:200]
                raise InputError(f"none of its columns ({names}) holds the bytes of one image in each row")
            self.chunks = [self._chunks(field.columns, field.form) for field in self.fields]
            self._sort_rows()
        del self._file, self._groups, self._sniffed

    @property
    def _stem(self) -> str:
        return without_archive_ending(os.path.basename(self.archive.path)).replace(".", "_")

    def number_keys(self) -> None:
        stem = self._stem
        self.keys, self.has_own_keys = [f"{stem}-{row:06}" for row in range(self.rows)], False

    def has_numbered_row(self, name: str) -> bool:
        """True if only `number_keys` could give a member this name."""
        key = name.partition(".")[0]
        return bool(re.fullmatch(re.escape(self._stem) + r"-\d{6,}", key)) and key not in self.keys

    def contents(self, abridged: bool) -> Contents:
        """If `abridged`, it has only the first two rows of each sort. Two show that a field recurs."""
        self.listed = np.arange(self.rows)
        if abridged and "/" not in "".join(self.keys):
            firsts = [np.flatnonzero(self.sorts == sort)[:2] for sort in range(len(self.endings))]
            self.listed = np.sort(np.concatenate([self.listed[:0], *firsts]))
        endings = np.array(self.endings, object).reshape(-1, len(self.fields))[self.sorts[self.listed]]
        at, fields = np.nonzero(endings)
        rows = self.listed[at]
        names = (np.array(self.keys, object)[rows] + endings[at, fields]).tolist()
        parts: list[Any] = [chunk for own in self.chunks for chunk in own] or [None]
        return Contents(self.archive, Index(names, self.entries_of(rows, fields), {}, {}, parts))

    def entries_of(self, rows: Array, fields: Array) -> Array:
        """The table of these cells. An origin is a position among the chunks of all fields."""
        table, groups = new_table(len(rows)), self.starts.searchsorted(rows, "right") - 1
        table[:, ORIGIN] = fields * (len(self.starts) - 1) + groups
        sizes = np.array(
            [chunk.nbytes // max(chunk.rows, 1) for own in self.chunks for chunk in own], np.int64
        )
        table[:, OFFSET], table[:, SIZE] = rows - self.starts[groups], sizes[table[:, ORIGIN]]
        table[:, METHOD] = CELL
        return table

    def _chunks(self, columns: Sequence[str], form: str) -> list[Chunk]:
        leaves = tuple(
            at
            for at, path in enumerate(self.leaves)
            if path[0] in columns and not (form == "bytes" and path[1:] == ["path"])
        )
        chunks, depth = [], self._file.schema.column(leaves[0]).max_definition_level
        for number, (group, row) in enumerate(zip(self._groups, self.starts.tolist(), strict=False)):
            stored, pages = [group.column(leaf) for leaf in leaves], None
            one = stored[0]
            if form == "bytes" and one.total_compressed_size == one.total_uncompressed_size:
                start = one.dictionary_page_offset or one.data_page_offset
                pages = start, start + one.total_compressed_size, depth
            nbytes = sum(each.total_uncompressed_size for each in stored)
            chunks.append(Chunk(form, leaves, number, row, group.num_rows, nbytes, pages))
        # A writer uses the same encodings and checksums throughout, so the first chunk shows if any will do.
        if (first := next((chunk for chunk in chunks if chunk.pages and chunk.rows), None)) and first.pages:
            with opened(self.archive) as file:
                if cell_places(file.descriptor, *first.pages, first.rows) is None:
                    return [chunk._replace(pages=None) for chunk in chunks]
        return chunks

    def _sniff(self, column: str) -> str | None:
        """The extension of the first image among the column's first cells."""
        chunks = self._chunks([column], "bytes")
        # To see a compressed cell, its whole row group is unpacked. That is too slow for each file of a set.
        guesses = {} if all(chunk.pages for chunk in chunks) else self._guesses
        if column in guesses:
            return guesses[column]
        for start in self._first_bytes(chunks):
            for extension, mark in _MARKS.items():
                if re.match(mark, start, re.DOTALL):
                    return guesses.setdefault(column, extension)
        return None

    def _first_bytes(self, chunks: list[Chunk]) -> Iterator[bytes]:
        """Null cells are passed over, since a column may start with any number of them."""
        left = _SAMPLED_CELLS
        for chunk in chunks:
            if chunk.nbytes < _NULL_CHUNK_BYTES + chunk.rows // 256 or chunk.nbytes > MAX_ROW_GROUP_BYTES:
                continue
            for row in range(chunk.rows):
                with contextlib.suppress(InputError):
                    with EntryFile(located_cell(self.archive._replace(part=chunk), row)) as cell:
                        start = cell.read(0, 16)
                    yield start
                    if not (left := left - 1):
                        return

    def _pieces(self, path: list[str]) -> Iterator[Any]:
        """A column's array in each row group, or none if it does not exist."""
        leaves = [at for at, leaf in enumerate(self.leaves) if leaf[: len(path)] == path]
        for number, group in enumerate(self._groups if leaves else ()):
            table = self._file.reader.read_row_group(number, column_indices=leaves, use_threads=False)
            if table.num_rows != group.num_rows:
                raise InputError("the Parquet file is damaged: a row group lacks some rows", kind="damaged")
            yield from table.column(0).chunks

    def _nulls_and_paths(self, field: Field) -> tuple[Array, list[Any]]:
        """The null cells of plain binary are not found, because its bytes would have to be read."""
        is_null, paths, start = np.zeros(self.rows, bool), [], 0
        path = {"bytes": [*field.columns, "path"], "text": [*field.columns]}.get(field.form)
        for piece in self._pieces(path) if path else ():
            if piece.null_count:
                is_null[start : start + len(piece)] = piece.is_null().to_pylist()
            if field.is_image:
                paths += piece.flatten()[0].to_pylist()
            start += len(piece)
        return is_null, paths if str in map(type, paths) else [None] * self.rows

    def _sort_rows(self) -> None:
        """Find the keys, and which cells each row has with which endings."""
        images = [field for field in self.fields if field.is_image]
        main = min(images, key=lambda field: field.ending != "", default=None)
        self.keys, self.has_own_keys = [], False
        self.sorts, self.endings = np.zeros(self.rows, np.int64), [tuple[str | None, ...]()]
        for field in self.fields:
            own: list[str | None] = [field.ending]
            codes, (is_null, paths) = np.zeros(self.rows, np.int64), self._nulls_and_paths(field)
            if field.is_image:
                extensions, codes = self._extensions_of(paths, field.columns[0])
                own = [field.ending + extension for extension in extensions]
                if field is main and None not in paths:
                    self._take_keys(paths)
            # A row without its main image is listed, so that it fails and is reported.
            if is_null.any() and field is not main:
                codes[is_null] = len(own)
                own.append(None)
            pairs = np.zeros(1, np.int64)
            if len(own) * len(self.endings) > 1:
                pairs, self.sorts = np.unique(self.sorts * len(own) + codes, return_inverse=True)
            self.endings = [
                (*self.endings[pair // len(own)], own[pair % len(own)]) for pair in pairs.tolist()
            ]

    def _extensions_of(self, paths: list[Any], column: str) -> tuple[list[str], Array]:
        """The extensions that occur, and each row's position among them."""

        def usable(extension: str) -> str:
            is_known = extension.lower() in self._extensions or extension.lower() in _USUAL_EXTENSIONS
            return extension if is_known else self._sniffed(column) or _DEFAULT_EXTENSION

        if not any(paths) or (None not in paths and common_extension(paths)):
            return [usable(_extension(paths[0]) if paths else "")], np.zeros(self.rows, np.int64)
        numbers: dict[str, int] = {}
        number_of = cache(lambda extension: numbers.setdefault(usable(extension), len(numbers)))
        codes = np.array([number_of(_extension(path)) for path in paths])
        return list(numbers), codes

    def _take_keys(self, paths: list[str]) -> None:
        """A key has no dot, because in a shard the first dot would end it."""
        text = "\n".join(["", *paths, ""])
        if text.count("\n") != self.rows + 1 or "\n." in text or "/." in text:
            return
        if extension := common_extension(paths):
            text = text.replace(extension + "\n", "\n")
        else:
            text = re.sub(r"\.[^./\n]*\n", "\n", text)
        if not any(mark in text for mark in _UNSAFE):
            keys = text.replace(".", "_").split("\n")[1:-1]
            longest = max(map(len, keys if text.isascii() else map(str.encode, keys)), default=0)
            if longest <= _MAX_KEY_BYTES:
                self.keys, self.has_own_keys = keys, True


class _NoPages(io.BytesIO):
    """A file that has a size, and cannot be read."""

    def __init__(self, size: int) -> None:
        self._size = size

    def tell(self) -> int:
        return self._size

    def read(self, size: int | None = -1) -> bytes:
        raise EOFError


def _check_footer(file: Any, size: int) -> None:
    """Let pyarrow look at each column chunk's metadata, as it does before it reads ahead.

    There, damage raises an exception. In `RowGroupMetaData.column` it ends the process.
    """
    try:
        ahead = pa.parquet.ParquetFile(_NoPages(size), metadata=file.metadata, pre_buffer=True)
        next(ahead.iter_batches(use_threads=False), None)
    except EOFError as error:
        error.__traceback__ = None  # pyarrow keeps the error, whose frames would keep the file open.


def _extension(path: str | None) -> str:
    return path[-len(extension) :] if path and (extension := extension_of(path)) else ""


def open_tables(
    paths: Sequence[str], extensions: Container[str], abridged: bool, members: Mapping[str, str]
) -> Iterator[tuple[str, Table | None, Contents | None]]:
    """Yield each path with its table, unless it is damaged, and its contents, unless it cannot be opened.

    Rows are named by their images' paths if every row of every file has a safe one of its own. Otherwise
    they are numbered. They are also if `members` names a row so, as an earlier run of more files did.
    """
    tables, guesses = list[Table](), dict[str, str]()
    for path in paths:
        try:
            with open_regular(path) as (_, status):
                archive = Archive(path, status.st_size, status.st_mtime_ns)
        except InputError:
            yield path, None, None
            continue
        try:
            tables.append(Table(archive, extensions, guesses))
        except InputError as error:
            yield path, None, Contents(archive, lost(Cause.of(error)))
    keys = [key for table in tables for key in table.keys]
    is_named = all(table.has_own_keys for table in tables if table.rows) and are_distinct(keys)
    is_named &= not any(table.has_numbered_row(members.get(table.archive.path, "")) for table in tables)
    for table in tables:
        if not is_named:
            table.number_keys()
        yield table.archive.path, table, table.contents(abridged)
