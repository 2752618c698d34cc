"""Writing a Parquet file from the workers' spools, in the form that Hugging Face's `datasets` reads."""

import io
import json
import os
import tarfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuproc.core.errors import FatalError, InputError
from gpuproc.core.spec import Array
from gpuproc.io.archives.parquet_fields import SIZE_COLUMNS, holds_bytes, pa
from gpuproc.io.output.spool import Spools
from gpuproc.io.output.writing import StagedFile
from gpuproc.io.sources.cells import row_group
from gpuproc.io.sources.open_archives import close_archives
from gpuproc.resume.archive_record import Record, table_metadata
from gpuproc.samples.rows import cell_of
from gpuproc.samples.table import Sample, Samples
from gpuproc.samples.table_layout import BYTES, CLASS, IMAGE, OBJECTS, SIZES, TEXT, TableLayout

_GROUP_BYTES, _GROUP_ROWS = 100 << 20, 1000
_GATHERED_SAMPLES = 32


class _Row(NamedTuple):
    """`cells` are made from members. `copied` is a table of one row, with the input's other columns."""

    cells: dict[str, Any]
    copied: Any


class _Sink:
    """What pyarrow needs of a file. Once closed it drops all bytes, since a writer always adds a footer."""

    closed = False

    def __init__(self, file: StagedFile) -> None:
        self.file: StagedFile | None = file

    def write(self, data: bytes) -> None:
        if self.file is not None:
            self.file.write(data)


class TableWriter:
    """Is used like a TarWriter. Its methods raise OSError."""

    def __init__(self, file: StagedFile, spools: Spools, layout: TableLayout) -> None:
        self._file, self._spools, self._layout, self._sink = file, spools, layout, _Sink(file)
        self._rows: list[_Row] = []
        self._names: list[str] = []
        self._bytes = 0
        # Images are compressed already. Stored as they are, each can be read without its neighbours.
        self._writer = pa.parquet.ParquetWriter(
            self._sink,
            layout.schema,
            compression="none",
            use_dictionary=False,
            write_statistics=[each.name for each in layout.schema if pa.types.is_primitive(each.type)],
            write_batch_size=64,
        )

    def add(self, samples: Samples, pieces: Array) -> dict[int, InputError]:
        """Add a row for each output of each sample. Return the failures, by position."""
        failures = {}
        for at, (sample, files) in enumerate(zip(samples, self._spooled(pieces), strict=True)):
            try:
                self._rows += self._rows_of(sample, files)
            except InputError as error:
                failures[at] = error
                continue
            self._names += files
            self._bytes += sum(map(len, files.values()))
            if self._bytes >= _GROUP_BYTES or len(self._rows) >= _GROUP_ROWS:
                self._flush()
        return failures

    def finish(self, record: Record, is_empty: bool) -> None:
        self._flush()
        self._writer.add_key_value_metadata(table_metadata(record, self._names))
        self._writer.close()
        self._file.write_all(())

    def close(self) -> None:
        self._sink.file = None
        self._writer.close()
        close_archives()

    def _spooled(self, pieces: Array) -> Iterator[dict[str, bytes]]:
        """Each sample's files. A piece is a run of tar records."""
        for start in range(0, len(pieces), _GATHERED_SAMPLES):
            some, records = pieces[start : start + _GATHERED_SAMPLES], io.BytesIO()
            self._spools.gather(some, records.write)  # type: ignore[arg-type]
            records.seek(0)
            for size in some[:, 2].tolist():
                data = records.read(size)
                members = tarfile.TarFile(fileobj=io.BytesIO(data))
                yield {each.name: data[each.offset_data : each.offset_data + each.size] for each in members}

    def _rows_of(self, sample: Sample, files: dict[str, bytes]) -> list[_Row]:
        columns, copied, rows = (
            self._layout.columns_of(sample),
            self._copied(sample),
            dict[str, dict[str, Any]](),
        )
        for name, data in files.items():
            field = next(filter(name.endswith, columns))
            (column, form), cells = columns[field], rows.setdefault(name.removesuffix(field), {})
            if form == OBJECTS:
                cells[column] = _as_type(json.loads(data), self._layout.schema.field(column).type, column)
            try:
                if form == IMAGE:
                    cells[column] = {"bytes": data, "path": os.fsencode(name).decode(errors="replace")}
                elif form == SIZES:
                    stated = json.loads(data)
                    cells |= {each: stated[each] for each in SIZE_COLUMNS}
                elif form in (CLASS, TEXT, BYTES):
                    value = int(data) if form == CLASS else data.decode() if form == TEXT else data
                    cells[column] = pa.scalar(value, pa.int64()).as_py() if form == CLASS else value
            except (ValueError, OverflowError):
                needed = "one whole number" if form == CLASS else "UTF-8 text"
                why = f"the column {column} needs {needed}, and {name} is not: correct it, or write a tar"
                raise InputError(why, kind="mismatch") from None
        if copied is not None and self._layout.keeps_paths and len(rows) == 1:
            _restore_paths(next(iter(rows.values())), copied)
        return [_Row(cells, copied) for cells in rows.values()]

    def _copied(self, sample: Sample) -> Any:
        if (cell := cell_of(sample[0])) is None:
            return None
        archive, chunk, row = cell
        chunk = self._layout.copied_chunk(archive.path, chunk)
        return row_group(archive, chunk).slice(row - chunk.first, 1) if chunk.leaves else None

    def _flush(self) -> None:
        rows, self._rows, self._bytes = self._rows, [], 0
        if not rows:
            return
        copied = (
            pa.concat_tables([row.copied for row in rows]) if rows[0].copied is not None else pa.table({})
        )
        made, columns = {name for row in rows for name in row.cells}, []
        for field in self._layout.schema:
            if (
                field.name not in made
                and field.name in copied.schema.names
                and copied[field.name].type == field.type
            ):
                columns.append(copied[field.name])
                continue
            cells = [row.cells.get(field.name) for row in rows]
            if holds_bytes(field.type) and not pa.types.is_struct(field.type):
                cells = [cell["bytes"] if isinstance(cell, dict) else cell for cell in cells]
            try:
                columns.append(pa.array(cells, field.type))
            except (ValueError, OverflowError) as error:
                raise FatalError(
                    f"cannot write the column {field.name} of {self._file.path}: {error}"
                ) from None
        self._writer.write_table(pa.Table.from_arrays(columns, schema=self._layout.schema).combine_chunks())


def _as_type(value: Any, kind: Any, column: str) -> Any:
    """Moved coordinates are rounded where the column has whole numbers. Raises InputError."""
    if isinstance(value, dict):
        return {each.name: _as_type(value.get(each.name), each.type, column) for each in kind}
    if isinstance(value, list) and not pa.types.is_map(kind):
        return [_as_type(each, kind.value_type, column) for each in value]
    if isinstance(value, str | list) and kind not in (pa.string(), pa.large_string()):
        why = f"the column {column} has {kind} beside its boxes, which cannot be written back: write a tar"
        raise InputError(why, kind="mismatch")
    return round(value) if isinstance(value, float) and pa.types.is_integer(kind) else value


def _restore_paths(cells: dict[str, Any], copied: Any) -> None:
    """Give each image the path that it had, with the extension of its new type."""
    for column, cell in cells.items():
        if isinstance(cell, dict) and column in copied.schema.names:
            path = (copied[column][0].as_py() or {}).get("path")
            stem, extension = os.path.splitext(path or "")
            cell["path"] = stem + os.path.splitext(cell["path"])[1] if extension else path
