"""Read the cells of a Parquet file. pyarrow is imported only for those that cannot be read in place."""

import base64
import contextlib
import json
from collections.abc import Iterator
from typing import Any

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_ROW_GROUP_BYTES
from gpuproc.io.sources.entries import HELD, Archive, Chunk, Entry
from gpuproc.io.sources.open_archives import MAX_OPEN_ARCHIVES, FileRange, kept, opened, remember
from gpuproc.io.sources.pages import cell_places

# A thread keeps the row groups that fit in this, and always the last two.
ROW_GROUP_BYTES = 128 << 20
# The positions of a row group's cells take 16 bytes a row.
_MAX_KEPT_PLACES = 1 << 14
_NO_BYTES = "this cell holds no bytes: it is null, or it has only the path of a file"


def import_pyarrow() -> Any:
    """Raises UsageError if it is not installed."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise UsageError("Parquet files need pyarrow: python -m pip install pyarrow") from None
    return pyarrow


@contextlib.contextmanager
def parquet_file(archive: Archive) -> Iterator[Any]:
    """A context with pyarrow's ParquetFile, in which every failure to read is an InputError."""
    pyarrow = import_pyarrow()
    with opened(archive) as file:
        try:
            if (reader := kept.footers.get(file.version)) is None:
                whole = FileRange(file, 0, archive.size)
                reader = pyarrow.parquet.ParquetFile(
                    whole, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
                )
            remember(kept.footers, file.version, reader, MAX_OPEN_ARCHIVES)
            yield reader
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"the Parquet file is damaged or cut short: {cause}", kind="damaged") from None


def located_cell(archive: Archive, row: int) -> Entry:
    """Return a BARE or a HELD entry for this row of the archive's chunk. Raises InputError."""
    chunk = archive.part
    assert isinstance(chunk, Chunk)
    if chunk.pages and (places := _places(archive, chunk)) is not None:
        offset, size = places[row].tolist()
        if size < 0:
            raise InputError(_NO_BYTES)
        return Entry(archive, offset, size)
    data = _as_bytes(row_group(archive, chunk), row, chunk.form)
    return Entry(archive, row, len(data), HELD, data=data)


def _places(archive: Archive, chunk: Chunk) -> Any:
    assert chunk.pages is not None
    if (key := (_version_of(archive), chunk.pages)) not in kept.places:
        with opened(archive) as file:
            places = cell_places(file.descriptor, *chunk.pages, chunk.rows)
        remember(kept.places, key := (file.version, chunk.pages), places, _MAX_KEPT_PLACES)
    return kept.places[key]


def _version_of(archive: Archive) -> tuple[int, ...]:
    """The identity of the open file, without a system call if it is the one that was listed."""
    file = kept.files.get(archive.path)
    return (file if file and file.version[:2] == archive[1:3] else opened(archive)).version


def row_group(archive: Archive, chunk: Chunk) -> Any:
    """Return the chunk's columns as a pyarrow Table. Raises InputError."""
    groups, key = (
        kept.row_groups,
        (_version_of(archive) if chunk.form == "text" else opened(archive).version, chunk.group),
    )
    if (group := groups.get(key)) is None:
        group = groups[key] = _RowGroup()
    groups.move_to_end(key)
    if (table := group.tables.get(chunk.leaves)) is None:
        group.nbytes += chunk.nbytes + (1 << 16)
        held = sum(each.nbytes for each in groups.values())
        while len(groups) > 2 and held > ROW_GROUP_BYTES:
            held -= groups.popitem(last=False)[1].nbytes
        try:
            table = _read(archive, chunk)
        except InputError as error:
            table = InputError(str(error), kind=error.kind)  # Kept, so that it is not read for each row.
        group.tables[chunk.leaves] = table
    if isinstance(table, InputError):
        raise InputError(str(table), kind=table.kind)
    return table


class _RowGroup:
    """The fields of a row group that have been read, by their leaves."""

    def __init__(self) -> None:
        self.tables: dict[tuple[int, ...], Any] = {}
        self.nbytes = 0


def _read(archive: Archive, chunk: Chunk) -> Any:
    if chunk.nbytes > MAX_ROW_GROUP_BYTES:
        raise InputError(
            f"its row group has {chunk.nbytes:,} bytes, and the limit is {MAX_ROW_GROUP_BYTES:,}:"
            " write the file with smaller row groups",
            kind="limit",
        )
    with parquet_file(archive) as file:
        table = file.reader.read_row_group(chunk.group, column_indices=chunk.leaves, use_threads=False)
    if table.num_rows != chunk.rows:
        raise InputError("the Parquet file is damaged: a row group lacks some rows", kind="damaged")
    return table


def _as_bytes(table: Any, row: int, form: str) -> bytes:
    try:
        if form == "object":
            return _as_json(table.slice(row, 1).to_pylist()[0])
        value = table.column(0)[row].as_py()
    except (ValueError, OverflowError) as error:
        raise InputError(f"this cell cannot be read: {error}", kind="damaged") from None
    if form == "json":
        return _as_json(value)
    if (value := value["bytes"] if isinstance(value, dict) else value) is None:
        raise InputError(_NO_BYTES)
    return value if form == "bytes" else str(value).encode()


def _as_json(value: Any) -> bytes:
    """Bytes become Base64. Dates, decimals and the like become their usual text."""

    def as_text(other: Any) -> str:
        return base64.b64encode(other).decode() if isinstance(other, bytes) else str(other)

    return json.dumps(value, ensure_ascii=False, default=as_text).encode()
