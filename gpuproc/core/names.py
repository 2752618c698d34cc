"""Reserved names of outputs, in which a number may be left open until a header has been read."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

# Stands for any whole number, and follows no digit. No file's name holds a NUL.
NUMBER = "\0"


def is_open(names: Iterable[str]) -> bool:
    return any(NUMBER in name for name in names)


def shown(name: str) -> str:
    return name.replace(NUMBER, "*")


def finder(names_in: Callable[[str], Iterable[str]] | None = None) -> Callable[[Iterable[str]], list[str]]:
    """Gives a function that replaces each reserved path by the paths that exist for it, if any do.

    Each folder is listed once, by `names_in` or else from the disk.
    """

    @cache
    def listed(folder: str) -> list[str]:
        with suppress(OSError):
            return list(names_in(folder) if names_in else os.listdir(folder or "."))
        return []

    @cache
    def by_start(folder: str, ending: str) -> dict[str, list[str]]:
        """The names with such an ending, by what comes before its first number."""
        found, numbers = defaultdict(list), "[0-9]+".join(map(re.escape, ending.split(NUMBER)))
        pattern = re.compile(f"(?s)(.*)(?<![0-9])[0-9]+{numbers}")
        for name in listed(folder):
            if match := pattern.fullmatch(name):
                found[match[1]].append(name)
        return found

    def matching(reserved: str) -> list[str]:
        cut = reserved.rfind("/") + 1
        folder, (start, _, ending) = reserved[:cut], reserved[cut:].partition(NUMBER)
        return [folder + name for name in by_start(folder, ending).get(start, ())] or [shown(reserved)]

    return lambda paths: [each for path in paths for each in (matching(path) if NUMBER in path else (path,))]
