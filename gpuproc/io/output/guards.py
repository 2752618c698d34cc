"""Refuse a run that would replace an input, or write two outputs to one file."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, repeat
from typing import NamedTuple

from gpuproc.core.errors import UsageError
from gpuproc.io.find.columns import InputGroup, OutputGroup, split
from gpuproc.io.find.places import MOST_LINKS, Places
from gpuproc.io.find.spelling import are_distinct, fold, folding_in


class _Write(NamedTuple):
    """One output. `source` and `relative` are its input's, and are empty for a file such as a legend."""

    folder: str
    name: str
    source: str = ""
    relative: str = ""
    in_archive: bool = False

    @property
    def path(self) -> str:
        return self.folder + self.name


def refuse_overwriting(
    inputs: Sequence[InputGroup],
    also_read: Iterable[str],
    outputs: Sequence[OutputGroup],
    suffixes: tuple[str, ...],
    also_written: Sequence[str],
    places: Places,
) -> None:
    """Raise UsageError if an output has the name of an input, or of a link that leads to an input."""
    written: dict[str, list[Iterable[tuple[str, str]]]] = defaultdict(list)
    for each in outputs:
        written[places.place(each.folder)].append(zip(repeat(each.folder), _suffixed(each.names, suffixes)))
    for folder, name in map(split, also_written):
        written[places.place(folder)].append([(folder, name)])
    # Only an output that exists can be an input, so a run into new folders stops here.
    if not any(map(_has_entries, written)):
        return
    read: dict[str, dict[str, list[tuple[str, str]]]] = defaultdict(dict)
    may_be_links = [also_read]
    for group in inputs:
        if (place := places.place(group.folder)) in written:
            for name in group.names:
                read[place].setdefault(fold(name), []).append((name, group.folder + name))
        if group.links is None or group.links:
            links = [name for name in group.names if group.links is None or name in group.links]
            may_be_links.append(map(group.folder.__add__, links))
    for path in chain.from_iterable(may_be_links):
        for folder, name in _names_on_the_way(path):
            if (place := places.place(folder)) in written:
                read[place].setdefault(fold(name), []).append((name, path))
    for place, by_fold in read.items():
        for folder, output in chain.from_iterable(written[place]):
            for name, path in by_fold.get(fold(output), ()):
                if places.is_one_file(place, output, name):
                    raise UsageError(
                        f"writing {folder}{output} would overwrite the input {path}: choose another -o, or if"
                        " an earlier run wrote it, narrow the inputs with --include or --files-from"
                    )


def refuse_collisions(
    outputs: Sequence[OutputGroup], suffixes: tuple[str, ...], also_written: Sequence[str], places: Places
) -> None:
    """Raise UsageError if two outputs are one file: by name, through a link, or because case is ignored."""
    by_folder: dict[str, list[OutputGroup]] = defaultdict(list)
    extras: dict[str, list[_Write]] = defaultdict(list)
    folded_place = cache(lambda folder: fold(places.place(folder)))
    for each in outputs:
        by_folder[folded_place(each.folder)].append(each)
    for folder, name in map(split, also_written):
        extras[folded_place(folder)].append(_Write(folder, name))
    ambiguous = _can_collide(suffixes)
    folding = cache(folding_in)
    for key in by_folder | extras:
        together = by_folder[key]
        compared = suffixes if ambiguous or extras[key] else ("",)
        if len(together) == 1 and together[0].distinct and not ambiguous and not extras[key]:
            continue
        names = [write.name for write in extras[key]]
        for each in together:
            names += _suffixed(each.names, compared)
        if not are_distinct(names):
            shown = suffixes if compared is suffixes else suffixes[:1]
            _refuse_same_file([*_writes(together, shown), *extras[key]], places, folding)


def _refuse_same_file(
    writes: list[_Write], places: Places, folding: Callable[[str], Callable[[str], str]]
) -> None:
    """Check the outputs whose names are equal under `fold`, and refuse any that really are one file."""
    by_fold: dict[str, list[_Write]] = defaultdict(list)
    for write in writes:
        by_fold[fold(write.name)].append(write)
    for alike in by_fold.values():
        if len(alike) == 1:
            continue
        # Exact names first, because testing how a file system compares names needs a write.
        for exact in True, False:
            first: dict[tuple[str, str], _Write] = {}
            for write in alike:
                existing, rest = places.split_existing(places.place(write.folder))
                name = os.path.join(*rest, write.name)
                other = first.setdefault((existing, name if exact else folding(existing)(name)), write)
                if other is not write:
                    raise UsageError(_describe(other, write, exact))


def _describe(first: _Write, second: _Write, exact: bool) -> str:
    if not second.source:
        return f"{second.path} is also the output of {first.source or 'another step'}"
    clash = f"{first.source} and {second.source} would both be written to {first.path}"
    one, other = (os.path.splitext(write.relative) for write in (first, second))
    if not exact:
        if first.source == second.source:
            clash = f"{first.source} would be written twice to {first.path}"
        return f"{clash}, which its file system takes for {second.path}: rename one, or write to another disk"
    if first.folder != second.folder:
        return f"{clash}, which is also {second.path}: remove the link between them, or choose another -o"
    if first.source == second.source:
        return (
            f"two members of {first.source} would be written to {first.path}: give another"
            " --format, or rename one"
        )
    if first.relative == second.relative:
        if first.in_archive or second.in_archive:
            return f"{clash}: give each archive a run and an -o of its own"
        return f"{clash}: name a folder above both (with -r)"
    if one[0] == other[0]:
        return f"{clash}: tell them apart with --name '{{stem}}_{{ext}}'"
    if all(os.path.basename(stem) in first.name for stem, _ in (one, other)):
        return f"{clash}: rename one"
    return f"{clash}: put {{stem}} in --name"


def _can_collide(suffixes: tuple[str, ...]) -> bool:
    """True if one suffix ends in another, so that different stems can give the same name."""
    folded = set(map(fold, suffixes))
    tails = (suffix[start:] for suffix in folded for start in range(1, len(suffix) + 1))
    return len(folded) < len(suffixes) or not folded.isdisjoint(tails)


def _suffixed(names: list[str], suffixes: tuple[str, ...]) -> Iterable[str]:
    if suffixes == ("",):
        return names
    return (stem + suffix + ending for stem, ending in map(os.path.splitext, names) for suffix in suffixes)


def _writes(outputs: list[OutputGroup], suffixes: tuple[str, ...]) -> Iterator[_Write]:
    for group, folder, names, _, in_archive in outputs:
        for source, relative, name in zip(group.names, group.relative_names, names, strict=True):
            for output in _suffixed([name], suffixes):
                yield _Write(
                    folder, output, group.folder + source, group.relative_folder + relative, in_archive
                )


def _has_entries(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is not None
    except OSError:
        return os.path.isdir(folder)


def _names_on_the_way(path: str) -> Iterator[tuple[str, str]]:
    """The folder and name of the path, and of each that its symbolic links lead through."""
    for _ in range(MOST_LINKS + 1):
        folder, name = split(path)
        yield folder, name
        try:
            path = os.path.join(folder, os.readlink(path))
        except OSError:
            return
