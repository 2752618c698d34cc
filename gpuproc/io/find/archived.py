"""Archives among the inputs: each is replaced by groups of its files, as a folder is."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np

from gpuproc.io.archives.contents import Contents
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.find.columns import InputGroup, split
from gpuproc.io.find.listing import common_extension
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.find.spelling import folds_apart

# --include, for a path inside an archive.
Wanted = Callable[[str], bool] | None


def with_archives_opened(
    groups: list[InputGroup], catalog: Catalog, wanted: Wanted, takes_all: bool, passed_over: PassedOver
) -> Iterator[InputGroup]:
    """Only images are taken from an archive, unless `takes_all` is set."""
    for group in groups:
        start = 0
        if group.extension is None and re.search(r"\.(?i:t[abgx]|zip)", "\0".join(group.names)):
            for at, name in enumerate(group.names):
                if contents := catalog.archive(group.folder + name):
                    if start < at:
                        yield group.keeping(range(start, at))
                    yield from _groups(contents, _chosen(contents, catalog, wanted, takes_all, passed_over))
                    start = at + 1
        if start < len(group.names):
            yield group.keeping(range(start, len(group.names)))


def _chosen(
    contents: Contents, catalog: Catalog, wanted: Wanted, takes_all: bool, passed_over: PassedOver
) -> Sequence[int]:
    names, hidden = contents.names, contents.hidden
    taken: Sequence[int] = range(len(names))
    others = [names[at] for at in sorted(hidden)]
    if hidden or (common_extension(names, contents.text) or "").lower() not in catalog.extensions:
        taken = []
        for at, name in enumerate(names):
            if at in hidden:
                continue
            is_image = at in contents.refusals or catalog.holds_image(name, contents, at)
            if is_image or (takes_all and (wanted is None or wanted(name))):
                taken.append(at)
            else:
                others.append(name)
    passed_over.add(contents.archive, list(map(_shown, others)))
    return taken if wanted is None else [at for at in taken if wanted(names[at])]


def _groups(contents: Contents, taken: Sequence[int]) -> list[InputGroup]:
    """Damage and bad names are inputs too, so that each fails in its turn."""
    path, names, misnamed = contents.archive.path, contents.names, contents.misnamed

    def refused(row: int, shown: str, relative: str) -> InputGroup:
        return InputGroup(
            "", [shown], "", [relative], frozenset(), entries=contents.entries.view([row]), is_refused=True
        )

    # A relative path from the root belongs to no sample, so that no good member is left out with it.
    placed = [
        (at - 0.5, refused(row, path, "/" + os.path.basename(path)))
        for row, at in enumerate(contents.losses, len(names))
    ]
    if misnamed:
        placed += [
            (at, refused(at, f"{path}/{names[at]}", "/" + names[at])) for at in misnamed.intersection(taken)
        ]
        taken = [at for at in taken if at not in misnamed]
    breaks = sorted(at for at, _ in placed)
    for run in np.split(taken, np.searchsorted(taken, breaks)) if breaks else [taken]:
        placed += _by_folder(contents, run.tolist() if isinstance(run, np.ndarray) else run)
    return [group for _, group in sorted(placed, key=lambda each: each[0])]


def _by_folder(contents: Contents, positions: Sequence[int]) -> Iterator[tuple[float, InputGroup]]:
    """A group for each run of files in one folder, with the position of its first."""
    names, text = contents.names, contents.text
    if len(positions) < len(names):
        names = [names[at] for at in positions]
        text = "\0".join(names) + "\0"
    facts = frozenset[str](), common_extension(names, text), folds_apart(text)
    rows, start = np.array(positions, np.int64), 0
    for folder, run in groupby(names, lambda name: split(name)[0]) if "/" in text else [("", names)]:
        cut = len(folder)
        if own := [name[cut:] for name in run] if cut else list(run):
            entries = contents.entries.view(rows[start : start + len(own)])
            yield (
                positions[start],
                InputGroup(f"{contents.archive.path}/{folder}", own, folder, own, *facts, entries),
            )
            start += len(own)


def _shown(name: str) -> str:
    """The name by which a file is counted. One in a hidden folder is hidden."""
    return "." if name[0] == "." or "/." in name else split(name)[1]
