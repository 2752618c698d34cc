"""Annotations and world files that lie beside the pictures of a folder, and go along with them unasked."""

import contextlib
import heapq
from collections.abc import Sequence

from gpuproc.core.errors import InputError
from gpuproc.io.sources.source import Source
from gpuproc.samples.annotations import EXTENSIONS, WORLD_FILES
from gpuproc.samples.annotations.recognizing import is_annotation

# So many files that are not empty show what a folder's files of one type are, even if some are damaged.
_TRIED = 4
_MOST_BYTES = 64 << 20


def sidecars_of(
    folder: str, stems: set[str], others: Sequence[str], named: tuple[str, ...]
) -> dict[str, list[str]]:
    """The names of the annotations beside the pictures that have these stems, by the folder and the stem.

    `others` are names in the folder that are not images, and `named` the fields that the user has named.
    """
    found: dict[str, list[str]] = {}
    for extension in EXTENSIONS + WORLD_FILES:
        cut, endings = -len(extension), (extension, extension.upper())
        names = [name for name in others if name.endswith(endings) and name[:cut] in stems]
        if extension not in named and (
            extension in WORLD_FILES or _are_annotations(folder, names, extension)
        ):
            for name in names:
                found.setdefault(folder + name[:cut], []).append(name)
    return found


def _are_annotations(folder: str, names: list[str], extension: str) -> bool:
    """Captions have the same extensions. The files are tried in the order of their names."""
    waiting, tried = list(names), 0
    heapq.heapify(waiting)
    while waiting and tried < _TRIED:
        with contextlib.suppress(InputError):
            data = Source(folder + heapq.heappop(waiting)).read(_MOST_BYTES)
            if is_annotation(data, extension):
                return True
            tried += bool(data.strip())
    return False
