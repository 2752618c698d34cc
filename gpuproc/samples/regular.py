"""Planning the usual WebDataset shards as columns, for a run that writes nothing.

In such a shard every picture is `KEY.EXT`, and has the fields that were asked for. Planning a million of them
one by one would take longer than an epoch on a GPU.
"""

from collections.abc import Sequence

import numpy as np

from gpuproc.io.find.catalog import Catalog
from gpuproc.io.find.columns import InputGroup, PathColumn
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.sources.entries import Entries
from gpuproc.samples.keys import are_lone
from gpuproc.samples.requests import MemberRequest
from gpuproc.samples.table import MAIN, Role, Samples


def regular_samples(
    groups: Sequence[InputGroup], requests: Sequence[MemberRequest], catalog: Catalog, passed_over: PassedOver
) -> Samples | None:
    """The samples that the general plan would give. None if any input is not of the usual form."""
    fields = [each.pairing.field for each in requests if each.pairing.field]
    if len(fields) < len(requests) or catalog.tables or not groups:
        return None
    paths, relatives, entries = [], [], list[Entries | int]()
    extensions: dict[str, str] = {}
    for group in groups:
        if (found := _members_of(group, fields, catalog)) is None:
            return None
        names, own = found
        # Another run of the same folder may have a second picture for a key.
        if extensions.setdefault(group.folder, extension := names[0].partition(".")[2]) != extension:
            return None
        relative_names = [""] * len(names)
        relative_names[:: 1 + len(fields)] = [
            group.relative_folder + name for name in names[:: 1 + len(fields)]
        ]
        paths.append((group.folder, names))
        relatives.append(("", relative_names))
        entries.append(own)
    column, roles = PathColumn(paths), [MAIN, *(Role(each.kind) for each in requests)]
    count = len(column) // len(roles)
    passed_over.count([f"_{field}" for field in fields if not catalog.is_image_name(f"_{field}")], -count)
    starts = np.arange(0, len(column) + 1, len(roles)) if fields else None
    all_roles = roles * count if fields else None
    return Samples(column, PathColumn(relatives), None, Entries.joined(entries), None, all_roles, starts)


def _members_of(group: InputGroup, fields: list[str], catalog: Catalog) -> tuple[list[str], Entries] | None:
    """The names and the entries of each picture and then of its fields."""
    if group.is_refused or group.entries is None:
        return None
    inner = group.relative_folder
    if (contents := catalog.archive(group.folder.removesuffix(inner)[:-1])) is None:
        return None
    endings = tuple(fields)
    pictures = [name for name in group.names if not name.endswith(endings)] if fields else group.names
    if contents.refusals or contents.losses or not pictures or not are_lone(pictures):
        return None
    extension = pictures[0][pictures[0].rfind(".") :]
    if extension.lower() in (".npy", *fields) or not catalog.is_image_name(pictures[0]):
        return None
    keys = [name[: -len(extension)] for name in pictures]
    # A sample comes where its first image is, and that may be a field.
    if len(pictures) < len(group.names) and keys != [
        *dict.fromkeys(name.partition(".")[0] for name in group.names)
    ]:
        return None
    names = [key + ending for key in keys for ending in (extension, *fields)]
    try:
        rows = list(map(contents.folders[inner].__getitem__, names))
    except KeyError:
        return None
    return names, contents.entries.take(rows)
