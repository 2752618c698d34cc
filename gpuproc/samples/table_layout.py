"""The columns of a Parquet output, and which member of a sample goes into which."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from gpuproc.core.errors import UsageError
from gpuproc.io.archives.parquet_fields import (
    CLASS_FIELD,
    SIZE_COLUMNS,
    TEXT_FIELD,
    class_names,
    features_of,
    pa,
)
from gpuproc.io.archives.parquet_index import Table
from gpuproc.io.sources.entries import Chunk
from gpuproc.samples.kinds import BOXES
from gpuproc.samples.rows import cell_of, table_rows
from gpuproc.samples.table import Member, Sample, Samples, shared_key

# How a member's bytes become a cell. SIZES is a JSON object with the new width and height. OBJECTS is the
# JSON of a nested cell. A member that is UNUSED stands for columns that are copied from the input.
IMAGE, CLASS, TEXT, BYTES, SIZES, UNUSED = "image", "class", "text", "bytes", "sizes", "unused"
OBJECTS = "objects"

_TEXT_EXTENSIONS = TEXT_FIELD, ".json", ".xml", ".yml", ".yaml", ".csv"
# `datasets` decodes images with Pillow, which does not read these.
_UNDECODED = ".npy", ".npz", ".ply", ".csv", ".exr", ".pfm", ".jxl"
_IMAGE_TYPE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_TYPES = {IMAGE: _IMAGE_TYPE, CLASS: pa.int64(), TEXT: pa.string(), BYTES: pa.binary()}
_VALUES = {CLASS: "int64", TEXT: "string", BYTES: "binary"}


class Column(NamedTuple):
    name: str
    form: str


class TableLayout:
    """Making one raises UsageError if the samples do not fit one schema.

    `tables` are the Parquet inputs. Their schema is kept, and any other members add columns to it. `classes`
    are the names of `--classes`. `keeps_paths` says that the images' paths did not name the rows, and so
    are copied.
    """

    def __init__(self, samples: Samples, tables: Mapping[str, Table], classes: list[str]) -> None:
        self._tables = {path: table for path, table in tables.items() if table.rows}
        self._of_cells: dict[tuple[int, ...], Column] = {}
        self.schema, self.keeps_paths = pa.schema([]), False
        if self._tables:
            self._take_schema(samples)
        if not self._tables or any(not role.is_input for role in samples.roles or ()):
            self._add_columns(samples, classes)

    def columns_of(self, sample: Sample) -> dict[str, Column]:
        """By the ending of each member's outputs, the longest first."""
        members = [member for member in sample if member.output]
        names = [os.path.basename(member.output or "") for member in members]
        cut = len(shared_key(names))
        columns = {
            name[cut:]: self._column(each, name[cut:]) for each, name in zip(members, names, strict=True)
        }
        return dict(sorted(columns.items(), key=lambda each: -len(each[0])))

    def copied_chunk(self, path: str, chunk: Chunk) -> Chunk:
        """The columns of this chunk's row group that are copied: all but the images' bytes."""
        table = self._tables[path]
        others = [
            own[chunk.group]
            for each, own in zip(table.fields, table.chunks, strict=True)
            if not each.is_image
        ]
        images = {
            own[0].leaves[0] for each, own in zip(table.fields, table.chunks, strict=True) if each.is_image
        }
        leaves = tuple(leaf for leaf in range(len(table.leaves)) if leaf not in images)
        return chunk._replace(leaves=leaves, nbytes=sum(each.nbytes for each in others), pages=None)

    def _take_schema(self, samples: Samples) -> None:
        first, *others = self._tables.values()
        cure = "give each a run and an -o of its own"
        if ((table_rows(samples)[1] < 0) & ~samples.refused()).any():
            raise UsageError(f"the other inputs do not have the columns of {first.archive.path}: {cure}")
        for other in others:
            if (
                not other.schema.equals(first.schema)
                or other.fields != first.fields
                or _classes(other) != _classes(first)
            ):
                raise UsageError(
                    f"{first.archive.path} and {other.archive.path} have other columns or classes: {cure}"
                )
        self.schema, self.keeps_paths = first.schema, not first.has_own_keys
        for field, chunks in zip(first.fields, first.chunks, strict=True):
            # A text may be an annotation, which follows the pixels.
            is_text = field.form == "text" and field.ending != CLASS_FIELD
            form = IMAGE if field.is_image else TEXT if is_text else UNUSED
            form = SIZES if set(SIZE_COLUMNS) <= set(field.columns) else form
            self._of_cells[chunks[0].leaves] = Column(field.columns[0], form)

    def _column(self, member: Member, field: str) -> Column:
        if (cell := cell_of(member)) and cell[0].path in self._tables:
            column, kind = self._of_cells[cell[1].leaves], member.role.kind
            is_moved = cell[1].form == "json" and kind and kind.name == BOXES
            return column._replace(form=OBJECTS) if is_moved else column
        kind, (word, _, extension) = member.role.kind, field.lower().rpartition(".")
        if kind is None or kind.is_image:
            return Column(word[1:].replace(".", "_") or (kind.name if kind else "image"), IMAGE)
        if field.lower() in (CLASS_FIELD, TEXT_FIELD):
            return Column("label", CLASS) if field.lower() == CLASS_FIELD else Column("text", TEXT)
        form = TEXT if f".{extension}" in _TEXT_EXTENSIONS else BYTES
        return Column(field.lower().lstrip(".").replace(".", "_") or "file", form)

    def _add_columns(self, samples: Samples, classes: list[str]) -> None:
        forms, undecoded = dict[str, str](), set[str]()
        for sample in samples:
            added = {
                field: each
                for field, each in self.columns_of(sample).items()
                if each not in self._of_cells.values() and each.form != OBJECTS
            }
            for field, (name, form) in added.items():
                is_twice = sum(name == each.name for each in added.values()) > 1
                if is_twice or name in self.schema.names or forms.setdefault(name, form) != form:
                    raise UsageError(
                        f"the field {field} of {sample[0].path} would be the column {name}, and so would"
                        " another: rename one, or write a tar"
                    )
                if field.lower().endswith(_UNDECODED):
                    undecoded.add(name)
        features: dict[str, Any] = {}
        for name, form in sorted(
            forms.items(), key=lambda each: (each[1] != IMAGE, each[0] != "image", each[0])
        ):
            self.schema = self.schema.append(pa.field(name, _TYPES[form]))
            if form == IMAGE:
                features[name] = {"_type": "Image"} | ({"decode": False} if name in undecoded else {})
            elif form == CLASS and classes:
                features[name] = {"names": classes, "_type": "ClassLabel"}
            else:
                features[name] = {"dtype": _VALUES[form], "_type": "Value"}
        described = {"info": {"features": features_of(self.schema) | features}}
        self.schema = self.schema.with_metadata(
            (self.schema.metadata or {}) | {b"huggingface": json.dumps(described)}
        )


def _classes(table: Table) -> list[list[str]]:
    return [class_names(table.schema, name) for name in table.schema.names]
