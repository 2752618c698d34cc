"""Finding inputs: files, folders, globs and lists, each with the relative path that its output mirrors."""

import codecs
import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from operator import attrgetter

from gpuproc.codecs import READABLE_EXTENSIONS
from gpuproc.core.errors import UsageError

# A path, and the same file relative to what the user named. The second has no `..` and no root.
Found = tuple[str, str]
Identity = tuple[int, int]

_WILDCARD = re.compile(r"[*?[]")


def find_inputs(
    arguments: Sequence[str],
    listed: Sequence[str] = (),
    recursive: bool = False,
    include: Sequence[str] = (),
    output_folder: str | None = None,
    keep_repeats: bool = False,
) -> list[Found]:
    """In the order given, each folder sorted. `listed` paths are files as they stand, never patterns.

    What is named but missing or unreadable is kept, so that it fails in its turn and is accounted for.
    """
    if any("\0" in path or not path for path in (*arguments, *listed)):
        raise UsageError("an input's path is empty or holds a NUL character")
    finder = _Finder(recursive, include, identity(output_folder) if output_folder else None)
    found: list[Found] = []
    missing: list[str] = []
    for argument in arguments:
        if os.path.isdir(argument):
            found += finder.in_folder(argument, "", frozenset())
        elif os.path.lexists(argument):
            found += finder.if_included(argument, os.path.basename(argument))
        elif matches := finder.matching(argument):
            found += matches
        else:
            missing.append(argument)
            found.append((argument, os.path.basename(_confined(argument))))
    for path in listed:
        found += finder.if_included(path, _confined(path))
    if len(found) == len(missing):
        raise UsageError(f"no input found: {_why_none(arguments, missing, recursive, include)}")
    return found if keep_repeats or (len(arguments) == 1 and not listed) else _without_repeats(found)


def parse_list(data: bytes, nul_separated: bool) -> list[str]:
    """The paths in a --files-from list."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell and Excel save text.
        data = data.decode("utf-16", "replace").encode()
    if nul_separated:
        return [os.fsdecode(line) for line in data.split(b"\0") if line]
    if b"\0" in data:
        raise UsageError("the list of files holds NUL bytes: give -0 if they separate its names")
    return [os.fsdecode(line) for line in data.removeprefix(codecs.BOM_UTF8).splitlines() if line]


def identity(path: str) -> Identity | None:
    """What is the same for every path that leads to one file or folder; None if there is none."""
    try:
        status = os.stat(path or ".")
    except OSError:
        return None
    return status.st_dev, status.st_ino


class _Finder:
    def __init__(self, recursive: bool, include: Sequence[str], output_folder: Identity | None) -> None:
        self._recursive = recursive
        self._output_folder = output_folder
        self._by_name = _any_of([glob for glob in include if "/" not in glob])
        self._by_path = _any_of(
            ["*/" + glob.removeprefix("./").removeprefix("**/") for glob in include if "/" in glob]
        )
        self._takes_all = not include

    def if_included(self, path: str, relative: str) -> tuple[Found, ...]:
        included = (
            self._takes_all
            or self._by_name.match(os.path.basename(relative))
            or self._by_path.match("/" + relative)
        )
        return ((path, relative),) if included else ()

    def in_folder(self, folder: str, prefix: str, ancestors: frozenset[Identity | None]) -> Iterator[Found]:
        try:
            entries = _entries(folder)
        except OSError:
            yield folder, prefix.rstrip(os.sep) or os.path.basename(_confined(folder))
            return
        ancestors |= {identity(folder)}
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if _is_folder(entry):
                if self._recursive and self._may_enter(entry.path, ancestors):
                    yield from self.in_folder(entry.path, prefix + entry.name + os.sep, ancestors)
            elif _has_image_extension(entry.name) and _is_file(entry):
                yield from self.if_included(entry.path, prefix + entry.name)

    def matching(self, glob: str) -> list[Found]:
        """A glob's files, relative to its fixed part. A name that exists is fixed whatever it holds."""
        base, parts = glob.rstrip(os.sep), list[str]()
        while base and not os.path.isdir(base) and base != os.path.dirname(base):
            base, last = os.path.split(base)
            parts.insert(0, last)
        if not any(map(_WILDCARD.search, parts)):
            return []
        if parts[-1] == "**":
            parts.append("*")
        return _without_repeats(list(self._expand(base, "", parts, frozenset())))

    def _expand(
        self, folder: str, prefix: str, parts: list[str], ancestors: frozenset[Identity | None]
    ) -> Iterator[Found]:
        part, rest = parts[0], parts[1:]
        if part == "**":
            yield from self._expand(folder, prefix, rest, ancestors)
            rest = parts
        try:
            entries = _entries(folder or ".")
        except OSError:
            if prefix:
                yield folder, prefix.rstrip(os.sep)
            return
        ancestors |= {identity(folder)}
        pattern = _any_of([part])
        names_a_type = not _WILDCARD.search(os.path.splitext(part)[1] or "*")
        for entry in entries:
            name = entry.name
            if not (name == part or pattern.match(name)) or (name[0] == "." and part[0] != "."):
                continue
            path = os.path.join(folder, name)
            if not _is_folder(entry):
                if not rest and (names_a_type or _has_image_extension(name)) and _is_file(entry):
                    yield from self.if_included(path, prefix + name)
            elif self._may_enter(path, ancestors):
                if rest:
                    yield from self._expand(path, prefix + name + os.sep, rest, ancestors)
                else:
                    yield from self.in_folder(path, prefix + name + os.sep, ancestors)

    def _may_enter(self, folder: str, ancestors: frozenset[Identity | None]) -> bool:
        """Links are followed, except round a loop or into the run's own outputs."""
        found = identity(folder)
        return found is None or (found not in ancestors and found != self._output_folder)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=attrgetter("name"))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _is_file(entry: os.DirEntry[str]) -> bool:
    """Pipes and devices are no images. A broken link counts, since an image was meant to be there."""
    if entry.is_symlink():
        return os.path.isfile(entry.path) or not os.path.exists(entry.path)
    return entry.is_file()


def _has_image_extension(name: str) -> bool:
    return name[name.rfind(".") :].lower() in READABLE_EXTENSIONS


def _any_of(globs: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")


def _confined(path: str) -> str:
    """The path without its root and its leading `..`, as tar stores it."""
    parts = os.path.normpath(path).split(os.sep)
    return os.sep.join(part for part in parts if part not in ("", ".", "..")) or "_"


def _without_repeats(found: list[Found]) -> list[Found]:
    first: dict[str, Found] = {}
    for item in found:
        # Through a link, `a/../b` need not be `b`.
        first.setdefault(item[0] if ".." in item[0] else os.path.normpath(item[0]), item)
    return list(first.values())


def _why_none(arguments: Sequence[str], missing: list[str], recursive: bool, include: Sequence[str]) -> str:
    if missing[:1] == ["-"]:
        return "images are not read from standard input, but --files-from - reads a list of them"
    if missing:
        return f"{missing[0]} {'matches no image' if _WILDCARD.search(missing[0]) else 'does not exist'}"
    hint = " (-r looks in subfolders)" if not recursive and any(map(os.path.isdir, arguments)) else ""
    if include:
        return f"no image matches --include {' or '.join(include)}{hint}"
    return f"{arguments[0]} holds no images{hint}" if arguments else "the list of files is empty"
