"""Reserved names of outputs, in which a number may be left open until a header has been read."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

# Stands for any whole number. No file's name holds a NUL.
NUMBER = "\0"
_DIGITS = re.compile("[0-9\0]+")


def is_open(names: Iterable[str]) -> bool:
    return any(NUMBER in name for name in names)


def shown(name: str) -> str:
    return name.replace(NUMBER, "*")


def finder(names_in: Callable[[str], Iterable[str]] | None = None) -> Callable[[Iterable[str]], list[str]]:
    """Gives a function that replaces each reserved path by the paths that exist for it, if any do.

    Each folder is listed once, by `names_in` or else from the disk.
    """

    @cache
    def by_outline(folder: str) -> dict[str, list[str]]:
        found = defaultdict(list)
        with suppress(OSError):
            for name in names_in(folder) if names_in else os.listdir(folder or "."):
                found[_DIGITS.sub("#", name)].append(name)
        return found

    def matching(reserved: str) -> list[str]:
        cut = reserved.rfind("/") + 1
        folder, pattern = reserved[:cut], "[0-9]+".join(map(re.escape, reserved[cut:].split(NUMBER)))
        alike = by_outline(folder).get(_DIGITS.sub("#", reserved[cut:]), ())
        return [folder + name for name in alike if re.fullmatch(pattern, name)] or [shown(reserved)]

    return lambda paths: [each for path in paths for each in (matching(path) if NUMBER in path else (path,))]
