"""Find the inputs in files, folders, globs and lists. Each gets a relative path, which its output keeps."""

import fnmatch
import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial

from gpuproc.core.errors import UsageError
from gpuproc.io.archives.contents import is_archive_name
from gpuproc.io.find.archived import Included, in_archived_folder, with_archives_opened
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.find.columns import InputGroup, split
from gpuproc.io.find.members import Members
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.find.places import Places
from gpuproc.io.find.walking import WILDCARD, Walker, confined, single


def find_inputs(
    arguments: Sequence[str],
    catalog: Catalog,
    places: Places,
    passed_over: PassedOver,
    *,
    listed: Sequence[str] = (),
    recursive: bool = False,
    include: Sequence[str] = (),
    output_folder: str | None = None,
    keep_repeats: bool = False,
    takes_all: bool = False,
) -> list[InputGroup]:
    """Return the inputs in the order given. A folder gives its images, sorted by name.

    `listed` paths are never patterns. A named file that is missing or unreadable is kept, so that it is
    reported as a failure. A named archive gives its images, or with `takes_all` all its files, in its order.
    A path may also lead through an archive, to one of its members or folders.
    """
    if any("\0" in path or not path for path in (*arguments, *listed)):
        raise UsageError("an input's path is empty or holds a NUL character")
    walker = Walker(catalog.extensions, recursive, output_folder, places, passed_over)
    included = _matcher(include) if include else None
    groups: list[InputGroup] = []
    missing: list[str] = []
    members = Members(catalog)

    def is_archived_folder(path: str) -> bool:
        return bool(members.archive_of(split(path)[0])) and catalog.is_folder(path)

    for argument in arguments:
        if os.path.isdir(argument):
            groups += _narrowed(walker.in_folder(argument), included)
        elif is_archived_folder(argument):
            groups += in_archived_folder(argument, catalog, recursive, included, takes_all)
        elif os.path.lexists(argument) or members.archive_of(split(argument)[0]):
            groups += _narrowed([single(argument, os.path.basename(argument))], included)
        elif matches := _narrowed(walker.matching(argument), included):
            groups += _without_repeats(matches, places)
        else:
            missing.append(argument)
            groups.append(single(argument, os.path.basename(confined(argument))))
    groups += _narrowed(_grouped(listed), included)
    absent = set(missing)
    if not keep_repeats and (len(arguments) > 1 or listed):
        groups = _without_repeats(groups, places)
    groups = list(members.located(groups))
    groups = list(with_archives_opened(groups, catalog, included, takes_all, passed_over))
    if all(len(group.names) == 1 and group.folder + group.names[0] in absent for group in groups):
        could_recurse = not recursive and any(os.path.isdir(at) or is_archived_folder(at) for at in arguments)
        why = _why_none([*arguments, *catalog.archive_paths], missing, could_recurse, include)
        raise UsageError(f"no input found: {why}{_archives_hint(arguments, passed_over)}")
    return groups


def _grouped(listed: Sequence[str]) -> list[InputGroup]:
    groups: list[InputGroup] = []
    relative_folder = cache(lambda folder: os.path.join(confined(folder), ""))
    current = None
    names: list[str] = []
    for path in listed:
        folder, name = split(path)
        if name in ("", ".", ".."):
            groups.append(single(path, confined(path)))
            current = None
        elif folder == current:
            names.append(name)
        else:
            current, names = folder, [name]
            groups.append(InputGroup(folder, names, relative_folder(folder), names))
    return groups


def _matcher(globs: Sequence[str]) -> Included:
    """A glob matches a file's name, or if it has a slash, the end of its path. Letter case is ignored."""
    patterns = [
        fnmatch.translate("*/" + glob.removeprefix("./").removeprefix("**/"))
        if "/" in glob
        else "(?>.*/)" + fnmatch.translate(glob)  # This skips to the last slash, and never goes back.
        for glob in globs
    ]
    return re.compile("|".join(patterns), re.IGNORECASE | re.DOTALL).match


def _narrowed(groups: list[InputGroup], included: Included) -> list[InputGroup]:
    """Apply --include. An archive is always kept, because it is its members that must match."""
    if included is None:
        return groups
    kept = []
    for group in groups:
        folder, may_be_archive = "/" + group.relative_folder, group.extension is None
        indices = [
            at
            for at, name in enumerate(group.relative_names)
            if included(folder + name) or (may_be_archive and is_archive_name(name))
        ]
        if indices:
            kept.append(group.keeping(indices))
    return kept


def _without_repeats(groups: list[InputGroup], places: Places) -> list[InputGroup]:
    """Drop a file whose path came before, or that came before by another path with the same relative one.

    A link that gives a file another relative path is no repeat: the output is wanted there too.
    """
    absolute = cache(partial(_absolute, places=places))
    keys = [((absolute(each.folder),), (places.place(each.folder), each.relative_folder)) for each in groups]
    uses = Counter(key for pair in keys for key in pair)
    seen: dict[tuple[str, ...], set[str]] = {key: set() for key in uses}
    kept = []
    for group, (path_key, place_key) in zip(groups, keys, strict=True):
        # A folder's listing has no repeats within itself.
        if group.links is None or uses[path_key] > 1 or uses[place_key] > 1:
            by_path, by_place, indices = seen[path_key], seen[place_key], []
            for index, name in enumerate(group.names):
                if name not in by_path and name not in by_place:
                    indices.append(index)
                by_path.add(name)
                by_place.add(name)
            group = group.keeping(indices)
        if group.names:
            kept.append(group)
    return kept


def _absolute(folder: str, places: Places) -> str:
    """The folder's absolute path. Links are resolved only on the way to the working folder or to a `..`."""
    here = places.real("")
    head, dots, tail = f"/{folder}".rpartition("/../")
    if dots:
        return os.path.normpath(os.path.join(places.real((head + dots)[1:]), tail.lstrip("/")))
    if not os.path.isabs(folder):
        return os.path.normpath(os.path.join(here, folder))
    path = above = os.path.normpath("/" + folder.lstrip("/"))
    while above != "/" and places.real(above) != here:
        above = os.path.dirname(above)
    return path if above == "/" else os.path.normpath(here + path[len(above) :])


def _archives_hint(arguments: Sequence[str], passed_over: PassedOver) -> str:
    found = [ending for ending in (".tar", ".zip", ".parquet") if ending in passed_over.counts()]
    if not found or not os.path.isdir(arguments[0]):
        return ""
    glob = shlex.quote(os.path.join(arguments[0], "**", "*" + found[0]))
    return f"; archives are read only when named, as by {glob}"


def _why_none(
    arguments: Sequence[str], missing: list[str], could_recurse: bool, include: Sequence[str]
) -> str:
    if missing[:1] == ["-"]:
        return "images are not read from standard input, but --files-from - reads a list of them"
    if missing:
        return f"{missing[0]} {'matches no image' if WILDCARD.search(missing[0]) else 'does not exist'}"
    hint = " (-r looks in subfolders; in Python, recursive=True)" if could_recurse else ""
    if include:
        return f"no image matches --include {' or '.join(include)}{hint}"
    return f"{arguments[0]} holds no images{hint}" if arguments else "the list of files is empty"
