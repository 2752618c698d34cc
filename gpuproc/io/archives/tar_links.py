"""Hard links in a tar. The `tar` program stores a file once, and each further name of it as a link."""

from bisect import bisect_left
from collections.abc import Mapping
from posixpath import normpath

import numpy as np

from gpuproc.core.errors import Cause
from gpuproc.io.sources.entries import Index


def follow_hard_links(index: Index, targets: Mapping[int, str]) -> Index:
    """Give each link the bytes of its target. `targets` has the name that each link points to, by row."""
    latest, repeats = dict[str, int](), []
    for row, name in enumerate(map(normpath, index.names)):
        if row in targets:
            target = normpath(targets[row])
            if target not in latest:
                why = f"it is a hard link to {target[:200]}, which is not in the archive before it"
                index.refusals[row] = Cause(why, "damaged")
            elif latest[target] in index.refusals:
                index.refusals[row] = index.refusals[latest[target]]
            elif name in latest and (index.table[latest[name]] == index.table[latest[target]]).all():
                repeats.append(row)  # The same file was given to `tar` twice.
                continue
            else:
                index.table[row] = index.table[latest[target]]
        latest[name] = row
    return _without(index, repeats) if repeats else index


def _without(index: Index, rows: list[int]) -> Index:
    def renumbered(notes: dict[int, str]) -> dict[int, str]:
        return {row - bisect_left(rows, row): note for row, note in notes.items()}

    dropped = set(rows)
    names = [name for row, name in enumerate(index.names) if row not in dropped]
    return Index(names, np.delete(index.table, rows, 0), renumbered(index.refusals), renumbered(index.losses))
