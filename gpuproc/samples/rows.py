"""Samples that are the rows of Parquet files: planning them as columns, and reading a whole column."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import Cause, InputError, UsageError
from gpuproc.core.spec import Array
from gpuproc.io.archives.parquet_fields import CLASS_FIELD, Field, class_names
from gpuproc.io.archives.parquet_index import Table
from gpuproc.io.find.columns import InputGroup, OutputGroup, PathColumn
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.output.naming import Naming
from gpuproc.io.sources.cells import parquet_file
from gpuproc.io.sources.entries import OFFSET, ORIGIN, Archive, Chunk, Entries
from gpuproc.samples.classes import FILE_NAME
from gpuproc.samples.table import MAIN, Member, Role, Sample, Samples


def cell_of(member: Member) -> tuple[Archive, Chunk, int] | None:
    """The member's Parquet file, its chunk and its row in the file, if it is a cell."""
    entry = member.entry
    if entry is None or isinstance(entry.origin, str) or not isinstance(chunk := entry.origin.part, Chunk):
        return None
    return entry.origin, chunk, chunk.first + entry.offset


class _Part(NamedTuple):
    """Consecutive samples. A path is `folder` and a name, and an output is the run's root and a name."""

    folder: str
    names: list[str]
    relatives: list[str]
    outputs: list[Any]
    entries: Entries | int
    roles: list[Role]
    sizes: Array


def with_all_rows(
    samples: Samples, tables: Mapping[str, Table], root: str, passed_over: PassedOver
) -> Samples:
    """Add the rows that the catalog has left out. Each is planned like the first row of its sort.

    Planning 100,000 rows one by one would take longer than processing them on a GPU. `root` is what all
    outputs start with.
    """
    parts, number = [], max(samples.entries.origins if samples.entries else [0]) + 1
    for path, run in groupby(samples, lambda sample: (cell := cell_of(sample[0])) and cell[0].path):
        if path is None or len(tables[path].listed) == tables[path].rows:
            parts.append(_as_planned(list(run), root, number))
        else:
            for repeat in _repeats(list(run)):
                parts.append(_all_rows(tables[path], repeat, root, number, passed_over))
        if isinstance(entries := parts[-1].entries, Entries):
            number = max(entries.origins) + 1
    outputs: Sequence[str | None] | None = None
    if samples.outputs is not None and any(None in part.outputs for part in parts):
        outputs = [name and root + name for part in parts for name in part.outputs]
    elif samples.outputs is not None:
        outputs = PathColumn((root, part.outputs) for part in parts)
    sizes = np.concatenate([[0], *(part.sizes for part in parts)])
    return Samples(
        PathColumn((part.folder, part.names) for part in parts),
        PathColumn(("", part.relatives) for part in parts),
        outputs,
        Entries.joined([part.entries for part in parts]),
        roles=samples.roles and [role for part in parts for role in part.roles],
        starts=None if samples.starts is None else sizes.cumsum(),
    )


def _repeats(samples: list[Sample]) -> list[list[Sample]]:
    """A loader may be given one file several times."""
    starts = [at for at, sample in enumerate(samples) if sample == samples[0]]
    return [samples[start:end] for start, end in zip(starts, [*starts[1:], len(samples)], strict=True)]


def _as_planned(samples: list[Sample], root: str, number: int) -> _Part:
    own = Samples.of(samples)
    entries: Entries | int = len(own.paths)
    if own.entries is not None:
        table = own.entries.table.copy()
        table[table[:, ORIGIN] > 0, ORIGIN] += number
        entries = Entries(table, {each + number: origin for each, origin in own.entries.origins.items()})
    outputs = [each.output and each.output[len(root) :] for each in own.members()]
    roles, sizes = list(own.roles or [MAIN] * len(outputs)), np.array(list(map(len, samples)))
    return _Part("", list(own.paths), list(own.relatives), outputs, entries, roles, sizes)


def _all_rows(table: Table, samples: list[Sample], root: str, number: int, passed_over: PassedOver) -> _Part:
    field_of = {chunks[0].leaves: field for field, chunks in enumerate(table.chunks)}
    # For each sort of row: the row that stands for it, and what is known of each of that row's members.
    models, members = dict[int, int](), defaultdict[int, list[tuple[Any, ...]]](list)
    for sample in samples:
        for at, member in enumerate(sample):
            _, chunk, row = cell_of(member)  # type: ignore[misc]
            if models.setdefault(sort := int(table.sorts[row]), row) == row:
                field, cut = field_of[chunk.leaves], len(root) + len(table.keys[row])
                output = member.output and member.output[cut:]
                known = field, not at, table.endings[sort][field], bool(member.relative), output, member.role
                members[sort].append(known)
    unlisted = np.bincount(np.delete(table.sorts, table.listed), minlength=len(table.endings))
    for sort, endings in enumerate(table.endings):
        left_out = set(endings) - {None, *(each[2] for each in members[sort])}
        passed_over.count([f"_{ending}" for ending in left_out], int(unlisted[sort]))
    # Now every member of every row: its row, and its position among the members of all the sorts.
    counts = np.array([len(members[sort]) for sort in range(len(table.endings))])
    in_each = counts[table.sorts]
    rows = np.repeat(np.arange(table.rows), in_each)
    like = np.repeat(counts.cumsum()[table.sorts] - in_each.cumsum(), in_each) + np.arange(len(rows))
    flat = [each for sort in range(len(table.endings)) for each in members[sort]]
    fields, is_first, endings, is_found, outputs, roles = (
        np.fromiter(column, kind)[like]
        for column, kind in zip(
            zip(*flat, strict=True), (int, bool, object, bool, object, object), strict=True
        )
    )
    keys = np.array(table.keys, object)[rows]
    names = keys + endings
    is_renamed = outputs.astype(bool) & (outputs != endings)
    outputs = np.where(outputs.astype(bool), names, outputs)
    outputs[is_renamed] = keys[is_renamed] + np.array([each[4] for each in flat], object)[like[is_renamed]]
    for at in np.flatnonzero(np.array([bool(each[5].refusal) for each in flat])[like]).tolist():
        why, model = roles[at].refusal, table.keys[models[int(table.sorts[rows[at]])]]
        roles[at] = roles[at]._replace(refusal=Cause(why.replace(f" {model}.", f" {keys[at]}."), why.kind))
    cells = table.entries_of(rows, fields)
    cells[:, ORIGIN] += number
    chunks = (chunk for own in table.chunks for chunk in own)
    entries = Entries(
        cells, {at: table.archive._replace(part=each) for at, each in enumerate(chunks, number)}
    )
    return _Part(
        f"{table.archive.path}/",
        names.tolist(),
        np.where(is_found, names, "").tolist(),
        outputs.tolist(),
        entries,
        roles.tolist(),
        np.diff(np.flatnonzero(is_first), append=len(rows)),
    )


def flat_outputs(samples: Samples) -> list[OutputGroup] | None:
    """The outputs of `with_all_rows`, for the guards. None unless they all lie directly in one folder."""
    columns = samples.paths, samples.outputs
    if not (isinstance(columns[0], PathColumn) and isinstance(columns[1], PathColumn)):
        return None
    return (
        None
        if any("/" in "".join(names) for _, names in columns[1].runs)
        else [
            OutputGroup(InputGroup(folder, names, "", names), root, outputs, in_archive=True)
            for (folder, names), (root, outputs) in zip(columns[0].runs, columns[1].runs, strict=True)
        ]
    )


def refuse_stale_columns(samples: Samples, tables: Mapping[str, Table]) -> None:
    """For a run that moves pixels. A column does not say whether its boxes are corners or sizes."""
    tied = {
        (path, chunks[0].leaves): field
        for path, table in tables.items()
        for field, chunks in zip(table.fields, table.chunks, strict=True)
        if field.is_tied and chunks
    }
    stale = {
        tied[key]: key[0]
        for member in (samples.members() if tied else ())
        if member.output and member.role.is_input and (cell := cell_of(member))
        if (key := (cell[0].path, cell[1].leaves)) in tied
    }
    if stale:
        raise UsageError(
            f"in {min(stale.values())}, the column {' and '.join(field.columns[0] for field in stale)} seems"
            " to hold positions, sizes or images, which cannot move with the pixels. To keep it as it is,"
            f" give {' '.join(f'--with copy={field.ending}' for field in stale)}; --json then prints the"
            " transform that leads from its coordinates to those of each output"
            + "".join(_how_to_move(field, tables[path]) for field, path in stale.items())
        )


def _how_to_move(field: Field, table: Table) -> str:
    name = field.columns[0]
    if field.form == "text":
        return f". If {name} is COCO, YOLO or VOC, --with boxes={field.ending} moves it"
    if not any(leaf[0] == name and "bbox" in leaf[1:] for leaf in table.leaves):
        return ""
    return (
        f". To move {name}, say what its bbox is: --with boxes:xywh={field.ending} for a corner and a size,"
        f" or --with boxes:xyxy={field.ending} for two corners"
    )


def class_list(tables: Mapping[str, Table], naming: Naming) -> tuple[str, bytes] | None:
    """The path and the content of the file that names the classes in the `.cls` fields, if any has names."""
    lists = {
        tuple(names): path
        for path, table in tables.items()
        for field in table.fields
        if field.ending == CLASS_FIELD and (names := class_names(table.schema, field.columns[0]))
    }
    if not lists or naming.is_file or naming.is_table:
        return None
    if len(lists) > 1:
        first, second, *_ = lists.values()
        raise UsageError(f"{first} and {second} name other classes: give each a run and an -o of its own")
    folder = os.path.dirname(naming.location) if naming.is_packed and not naming.pack else naming.location
    lines = "".join(" ".join(name.splitlines()) + "\n" for name in next(iter(lists)))
    return os.path.join(folder, FILE_NAME), lines.encode(errors="replace")


def table_rows(samples: Samples) -> tuple[list[Archive], Array, Array]:
    """The Parquet files, each sample's position among them (-1 if it is in none), and its row there."""
    if samples.entries is None:
        return [], np.full(len(samples), -1), np.zeros(len(samples), np.int64)
    cells = samples.entries.table if samples.starts is None else samples.entries.table[samples.starts[:-1]]
    numbers, like = np.unique(cells[:, ORIGIN], return_inverse=True)
    files: dict[Archive, int] = {}
    known = [
        (files.setdefault(origin._replace(part=None), len(files)), origin.part.first)
        if isinstance(origin, Archive) and isinstance(origin.part, Chunk)
        else (-1, 0)
        for origin in map(samples.entries.origins.get, numbers.tolist())
    ]
    places, firsts = np.array(known, np.int64).reshape(-1, 2)[like].T
    return list(files), places, firsts + cells[:, OFFSET]


def column_of(samples: Samples, name: str) -> tuple[Array, list[str] | None]:
    """Return a Parquet column's value for each sample, and its class names if it has any.

    No other column is read. As in NumPy, numbers with nulls among them become floats with NaN. A sample
    that is already known to fail gets 0. Raises UsageError if any other sample lacks the column.
    """
    files, places, rows = table_rows(samples)
    if not files or ((places < 0) & ~samples.refused()).any():
        raise UsageError(f"{name} would be a column, and not all the inputs are Parquet files")
    columns, classes = [], set()
    for archive in files:
        try:
            with parquet_file(archive) as file:
                if name not in (schema := file.schema_arrow).names:
                    raise UsageError(f"{archive.path} has no column {name}: it has {', '.join(schema.names)}")
                columns.append(file.read([name], use_threads=False).column(name).to_numpy())
        except InputError as error:
            raise UsageError(f"{archive.path}: {error}") from None
        classes.add(tuple(class_names(schema, name)))
    if len(classes) > 1:
        raise UsageError(f"the Parquet files name different classes in their column {name}")
    starts = np.cumsum([0, *map(len, columns)])
    values = np.concatenate([*columns, np.zeros(1, columns[0].dtype)])
    return values[np.where(places < 0, -1, starts[places] + rows)], list(classes.pop()) or None
