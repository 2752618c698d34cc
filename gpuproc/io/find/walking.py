"""Find the files in folders and globs, to any depth."""

import fnmatch
import os
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple, TypeAlias

from gpuproc.core.errors import UsageError
from gpuproc.io.find.columns import InputGroup, extension_of, split
from gpuproc.io.find.listing import Listing, list_folder
from gpuproc.io.find.loops import Loops
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.find.places import Places

WILDCARD = re.compile(r"[*?[]")
# Links that fork and join again double the paths at each level. Up to this many are accepted.
_MOST_PATHS_TO_A_LINK = 1000

# A walk yields inputs, and the walks of its subfolders for `_flatten` to run.
_Walk: TypeAlias = Iterator["InputGroup | _Walk"]


class _Descent(NamedTuple):
    """One `-r` or `**`: where it starts, and the one link by which it enters each folder of a loop."""

    root: str
    entrances: dict[str, tuple[str, str]]


class _Visit(NamedTuple):
    """A folder on the way down. `folder` and `relative` are empty or end in a slash."""

    folder: str
    relative: str
    ancestors: frozenset[str]


class Walker:
    """Finds the inputs in folders and globs. It caches the listings, and does not follow links in a loop."""

    def __init__(
        self,
        extensions: Container[str],
        recursive: bool,
        output_folder: str | None,
        places: Places,
        passed_over: PassedOver,
    ) -> None:
        self._passed_over = passed_over
        self._extensions = extensions
        self._recursive = recursive
        self._places = places
        self._output = places.place(output_folder) if output_folder else None
        self._listings: dict[str, Listing] = {}
        self._loops = Loops(self._children)
        self._followed: Counter[tuple[str, str]] = Counter()

    def in_folder(self, folder: str) -> list[InputGroup]:
        return self._flatten(self._walk(self._start(folder), None))

    def matching(self, glob: str) -> list[InputGroup]:
        """Find a glob's files, relative to its fixed part. A folder that exists is never a pattern."""
        base, parts = glob.rstrip("/"), list[str]()
        while base and not os.path.isdir(base) and base != os.path.dirname(base):
            base, last = os.path.split(base)
            parts.insert(0, last)
        if not any(map(WILDCARD.search, parts)):
            return []
        if parts[-1] == "**":
            parts.append("*")
        return self._flatten(self._expand(self._start(base), parts, None))

    def _start(self, folder: str) -> _Visit:
        return _Visit(os.path.join(folder, ""), "", frozenset([self._places.place(folder)]))

    def _flatten(self, walk: _Walk) -> list[InputGroup]:
        self._followed.clear()
        groups, stack = [], [walk]
        while stack:
            item = next(stack[-1], None)
            if item is None:
                stack.pop()
            elif not isinstance(item, InputGroup):
                stack.append(item)
            elif item.names:
                groups.append(item)
        return groups

    def _walk(self, visit: _Visit, descent: _Descent | None) -> _Walk:
        listing = self._list(visit.folder)
        if listing is None:
            yield _unreadable(visit)
            return
        self._passed_over.add(self._places.place(visit.folder), listing.other_files)
        descent = descent or _Descent(self._places.place(visit.folder), {})
        names = [name for name in listing.folders if name[0] != "."] if self._recursive else []
        below = [(name, self._walk(each, descent)) for name, each in self._enter(visit, names, descent)]
        yield from _in_order(_group(visit, listing, listing.images), below)

    def _expand(self, visit: _Visit, parts: list[str], descent: _Descent | None) -> _Walk:
        part, rest = parts[0], parts[1:]
        if part == "**":
            descent = descent or _Descent(self._places.place(visit.folder), {})
            # A part that picks folders by name may pick a link that `**` skips.
            yield self._expand(visit, rest, descent if rest[0] in ("*", "**") else None)
            rest = parts
        listing = self._list(visit.folder)
        if listing is None:
            if visit.relative:
                yield _unreadable(visit)
            return
        entered = self._enter(visit, _matches(part, listing.folders), descent)
        if rest:
            onward = descent if part == "**" else None
            yield from (self._expand(each, rest, onward) for _, each in entered)
            return
        group = _group(visit, listing, _matches(part, listing.images))
        names_a_type = not WILDCARD.search(os.path.splitext(part)[1] or "*")
        if names_a_type or part[0] == ".":
            others = [
                name
                for name in _matches(part, listing.other_files)
                if names_a_type or extension_of(name) in self._extensions
            ]
            if others:
                names = sorted(group.names + others)
                group = InputGroup(visit.folder, names, visit.relative, names, listing.links)
        else:
            self._passed_over.add(
                (self._places.place(visit.folder), part), _matches(part, listing.other_files)
            )
        yield from _in_order(group, [(name, self._walk(each, descent)) for name, each in entered])

    def _enter(self, visit: _Visit, names: list[str], descent: _Descent | None) -> list[tuple[str, _Visit]]:
        """Return the subfolders to read, without the run's output folder and links that close a loop."""
        entered = []
        parent = self._places.place(visit.folder)
        for name in names:
            folder = f"{visit.folder}{name}/"
            place = self._places.place(folder)
            if place in visit.ancestors or place == self._output:
                continue
            if name in self._listings[parent].links:
                if descent is not None and self._is_detour(descent, parent, name, place):
                    continue
                self._count(parent, name)
            entered.append((name, _Visit(folder, f"{visit.relative}{name}/", visit.ancestors | {place})))
        return entered

    def _is_detour(self, descent: _Descent, parent: str, name: str, target: str) -> bool:
        """True if this link is part of a loop, and its target is read by another path."""
        root = os.path.join(descent.root, "")
        in_output = self._output is not None and target.startswith(self._output + "/")
        in_tree = target.startswith(root) and "/." not in target[len(root) - 1 :]
        if in_output and self._output != descent.root and f"{self._output}/".startswith(root):
            in_tree = False
        is_first = not in_tree and descent.entrances.setdefault(target, (parent, name)) == (parent, name)
        return not is_first and self._loops.leads_back(parent, target)

    def _count(self, parent: str, name: str) -> None:
        self._followed[parent, name] += 1
        if self._followed[parent, name] > _MOST_PATHS_TO_A_LINK + len(self._followed):
            raise UsageError(
                f"links lead to {os.path.join(parent, name)} by over {_MOST_PATHS_TO_A_LINK:,} paths:"
                " list the files with --files-from"
            )

    def _children(self, place: str) -> list[str]:
        listing = self._list(place)
        names = [name for name in listing.folders if name[0] != "."] if listing else []
        children = [self._places.place(os.path.join(place, name)) for name in names]
        return [child for child in children if child != self._output]

    def _list(self, folder: str) -> Listing | None:
        place = self._places.place(folder)
        if place not in self._listings:
            try:
                self._listings[place] = list_folder(folder, self._extensions)
            except OSError:
                return None
        return self._listings[place]


def confined(path: str) -> str:
    """The path without its root and its leading `..`, as tar stores it. It may be empty."""
    return "/".join([part for part in os.path.normpath(path).split("/") if part not in ("", ".", "..")])


def single(path: str, relative: str) -> InputGroup:
    folder, name = split(path)
    relative_folder, relative_name = split(relative or "_")
    return InputGroup(folder, [name], relative_folder, [relative_name])


def _unreadable(visit: _Visit) -> InputGroup:
    """Return the folder as an input, so that it is reported as a failure in input order."""
    path = visit.folder.rstrip("/") or visit.folder
    return single(path, visit.relative.rstrip("/") or os.path.basename(confined(path)))


def _group(visit: _Visit, listing: Listing, names: list[str]) -> InputGroup:
    details = listing.links, listing.extension, listing.distinct
    return InputGroup(visit.folder, names, visit.relative, names, *details)


def _matches(part: str, names: list[str]) -> list[str]:
    match, hidden_too = re.compile(fnmatch.translate(part)).match, part[0] == "."
    return [name for name in names if (match(name) or name == part) and (hidden_too or name[0] != ".")]


def _in_order(group: InputGroup, subfolders: list[tuple[str, _Walk]]) -> _Walk:
    """The files, with each subfolder's walk at its name's place among them."""
    if not subfolders:
        yield group
        return
    start = 0
    for name, walk in subfolders:
        end = bisect_left(group.names, name)
        if end > start:
            names = group.names[start:end]
            yield group._replace(names=names, relative_names=names)
        yield walk
        start = end
    names = group.names[start:]
    yield group._replace(names=names, relative_names=names)
