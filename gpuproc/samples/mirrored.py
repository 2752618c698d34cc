"""The usual layout, planned as columns: folders that hold the same stems, each with one extension.

Planning 100,000 such samples one by one takes longer than processing them on a GPU.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from gpuproc.codecs import READABLE_EXTENSIONS
from gpuproc.io.find.columns import InputGroup, OutputGroup, PathColumn
from gpuproc.io.find.listing import list_folder
from gpuproc.io.find.places import Places
from gpuproc.io.output.naming import Naming
from gpuproc.samples.kinds import PICTURE, Kind
from gpuproc.samples.requests import PICTURES_FOLDER, MemberRequest
from gpuproc.samples.table import MAIN, Role, Samples


def mirrored_samples(
    groups: list[InputGroup], requests: Sequence[MemberRequest], naming: Naming, made: Kind, places: Places
) -> tuple[Samples, list[OutputGroup]] | None:
    """The samples and their outputs, as pairing and naming would give them. None for any other layout."""
    if naming.is_packed or "{ext}" in (naming.name or ""):
        return None
    taken = {places.place(group.folder) for group in groups}
    members = [groups]
    outputs = [
        naming.outputs_in(PICTURES_FOLDER, groups, naming.extension or made.extension, made.takes_nearest)
    ]
    for request in requests:
        found = [each for group in groups if (each := _mirror_of(group, request))]
        if len(found) < len(groups) or any(places.place(each.folder) in taken for each in found):
            return None
        members.append(found)
        outputs.append(naming.outputs_in(request.folder or "", found, None, request.kind.takes_nearest))
    naming.check_count(count := sum(len(group.names) for group in groups))
    relatives = PathColumn((group.relative_folder, group.relative_names) for group in groups)
    samples = Samples(
        _interleaved([PathColumn((each.folder, each.names) for each in column) for column in members]),
        _interleaved([relatives, *[[""] * count] * len(requests)]),
        _interleaved([PathColumn((each.folder, each.names) for each in column) for column in outputs]),
        roles=[MAIN, *(Role(request.kind) for request in requests)] * count,
        starts=np.arange(count + 1) * len(members),
    )
    return samples, [each for column in outputs for each in column]


def _mirror_of(group: InputGroup, request: MemberRequest) -> InputGroup | None:
    """The group's members of one kind, if each lies at its picture's relative path."""
    is_plain = request.kind.is_image and request.kind.name != PICTURE and request.pairing.is_folder
    if not is_plain or group.extension is None or group.entries is not None:
        return None
    folder, cut = os.path.join(request.pairing.location, group.relative_folder), -len(group.extension)
    with suppress(OSError):
        listing = list_folder(folder, READABLE_EXTENSIONS)
        if listing.extension is not None:
            names = [name[:cut] + listing.extension for name in group.names]
            if names == listing.images or set(listing.images).issuperset(names):
                links, extension, distinct = listing.links, listing.extension, listing.distinct
                return InputGroup(folder, names, group.relative_folder, names, links, extension, distinct)
    return None


def _interleaved(columns: Sequence[Sequence[str]]) -> list[str]:
    rows = [""] * (len(columns) * len(columns[0]))
    for at, column in enumerate(columns):
        rows[at :: len(columns)] = list(column)
    return rows
