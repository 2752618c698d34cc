"""Inputs that name one member of an archive, such as `train.tar/cats/1.jpg`."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby

from gpuproc.io.archives.contents import ARCHIVE_ENDING, PARQUET, Contents
from gpuproc.io.find.archived import by_folder
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.find.columns import InputGroup

_INSIDE = re.compile(ARCHIVE_ENDING + "(?=/)")


def leads_into_a_table(paths: Iterable[str]) -> bool:
    return f"{PARQUET}/" in "\0".join(paths).lower()


class Members:
    """Finds them for one plan."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.archive_of = lru_cache(None)(_archive_of)

    def located(self, groups: list[InputGroup]) -> Iterator[InputGroup]:
        """The same inputs. A member gets its entry, and the relative path that it has in its archive."""
        archives = [self.archive_of(group.folder) if group.links is None else None for group in groups]
        examples = {path: group.names[0] for path, group in zip(archives, groups, strict=True) if path}
        self._catalog.open_archives(examples, examples)
        for path, run in groupby(zip(archives, groups, strict=True), lambda pair: pair[0]):
            own = [group for _, group in run]
            if path and (contents := self._catalog.archive(path)):
                yield from _located_in(contents, own)
            else:
                yield from own


def _archive_of(folder: str) -> str | None:
    paths = (folder[: match.end()] for match in _INSIDE.finditer(folder))
    return next(filter(os.path.isfile, paths), None)


def _located_in(contents: Contents, groups: list[InputGroup]) -> Iterator[InputGroup]:
    positions: list[int] = []
    for group in groups:
        known = contents.folders.get(group.folder[len(contents.archive.path) + 1 :], {})
        for at, name in enumerate(group.names):
            if name in known:
                positions.append(known[name])
            else:  # It is reported as a missing file, in its place.
                yield from by_folder(contents, positions)
                yield group.keeping([at])
                positions = []
    yield from by_folder(contents, positions)
