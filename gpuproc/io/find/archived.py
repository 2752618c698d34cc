"""Replace each archive among the inputs by the groups of its members."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, groupby

from gpuproc.io.archives.contents import ARCHIVE_ENDING, Contents
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.find.columns import InputGroup, split
from gpuproc.io.find.listing import common_extension
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.find.spelling import folds_apart

# The test for --include. It takes a relative path with a slash in front. None takes every file.
Included = Callable[[str], object] | None


def with_archives_opened(
    groups: list[InputGroup], catalog: Catalog, included: Included, takes_all: bool, passed_over: PassedOver
) -> Iterator[InputGroup]:
    """Only images are taken from an archive, unless `takes_all` is set."""
    has_archives = [
        group.extension is None and not group.entries and re.search(ARCHIVE_ENDING, "\0".join(group.names))
        for group in groups
    ]
    catalog.open_archives(
        each.folder + name for each in compress(groups, has_archives) for name in each.names
    )
    for group, has_archive in zip(groups, has_archives, strict=True):
        start = 0
        if has_archive:
            for at, name in enumerate(group.names):
                if contents := catalog.archive(group.folder + name):
                    if start < at:
                        yield group.keeping(range(start, at))
                    yield from _groups(contents, _chosen(contents, catalog, included, takes_all, passed_over))
                    start = at + 1
        if start < len(group.names):
            yield group.keeping(range(start, len(group.names)))


def in_archived_folder(
    path: str, catalog: Catalog, recursive: bool, included: Included, takes_all: bool
) -> list[InputGroup]:
    """The members in a folder such as `set.zip/left`. Their relative paths start there, as on a disk."""
    place = catalog.inside(os.path.join(path, ""))
    assert place is not None
    contents, inner = place

    def is_taken(name: str) -> bool:
        below = name[len(inner) :]
        is_inside = name.startswith("/" + inner) and (recursive or below.count("/") == 1)
        return is_inside and (included is None or bool(included(below)))

    groups = _groups(contents, _chosen(contents, catalog, is_taken, takes_all, PassedOver()))
    return [each._replace(relative_folder=each.relative_folder.removeprefix(inner)) for each in groups]


def _chosen(
    contents: Contents, catalog: Catalog, included: Included, takes_all: bool, passed_over: PassedOver
) -> Sequence[int]:
    names, hidden = contents.names, contents.hidden
    taken: Sequence[int] = range(len(names))
    others = [names[at] for at in sorted(hidden)]
    if hidden or (common_extension(names) or "").lower() not in catalog.extensions:
        taken = []
        for at, name in enumerate(names):
            if at in hidden:
                continue
            is_image = at in contents.refusals or catalog.holds_image(name, contents, at)
            if is_image or (takes_all and (included is None or included("/" + name))):
                taken.append(at)
            else:
                others.append(name)
    # A file in a hidden folder is counted as hidden.
    passed_over.add(contents.archive, ["." if "/." in "/" + name else split(name)[1] for name in others])
    return taken if included is None else [at for at in taken if included("/" + names[at])]


def _groups(contents: Contents, taken: Sequence[int]) -> Iterator[InputGroup]:
    """Group the members. Damage and misnamed members become inputs too, to be reported in order."""
    path, names = contents.archive.path, contents.names
    # Each has a position, a row of entries, a path and a name. A loss precedes the member at its position.
    refused = [(at, row, path, os.path.basename(path)) for row, at in enumerate(contents.losses, len(names))]
    refused += [(at, at, f"{path}/{names[at]}", names[at]) for at in contents.misnamed.intersection(taken)]
    start = 0
    for at, row, shown, name in sorted(refused, key=lambda each: each[0]):
        end = bisect_left(taken, at)
        yield from by_folder(contents, taken[start:end])
        # The leading slash keeps it out of every sample, so that no good member fails with it.
        entries = contents.entries.take([row])
        yield InputGroup("", [shown], "", ["/" + name], frozenset(), entries=entries, is_refused=True)
        start = end + 1 if row < len(names) else end
    yield from by_folder(contents, taken[start:])


def by_folder(contents: Contents, positions: Sequence[int]) -> Iterator[InputGroup]:
    """Yield a group for each run of members that are in one folder."""
    names = contents.names
    if positions != range(len(names)):
        names = [names[at] for at in positions]
    details = frozenset[str](), common_extension(names), folds_apart(names)
    start = 0
    for folder, run in (
        groupby(names, lambda name: split(name)[0]) if "/" in "".join(names) else [("", names)]
    ):
        cut = len(folder)
        if own := [name[cut:] for name in run] if cut else list(run):
            entries = contents.entries.take(positions[start : start + len(own)])
            yield InputGroup(f"{contents.archive.path}/{folder}", own, folder, own, *details, entries)
            start += len(own)
