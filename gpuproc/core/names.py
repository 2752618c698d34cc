"""Reserved names of outputs, in which a number may be left open until a header has been read."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

# Stands for any whole number. No file's name holds a NUL.
NUMBER = "\0"
_DIGITS = re.compile("[0-9\0]+")


def is_open(names: Iterable[str]) -> bool:
    return any(NUMBER in name for name in names)


def outline(name: str) -> str:
    """Equal for a reserved name and every name that it stands for."""
    return _DIGITS.sub("#", name)


def shown(name: str) -> str:
    return name.replace(NUMBER, "*")


def finder(names_in: Callable[[str], Iterable[str]]) -> Callable[[str], list[str]]:
    """Gives a function from a reserved path to the paths that exist for it. Each folder is listed once."""

    @cache
    def by_outline(folder: str) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in names_in(folder):
            found[outline(name)].append(name)
        return found

    def matching(reserved: str) -> list[str]:
        cut = reserved.rfind("/") + 1
        folder, pattern = reserved[:cut], "[0-9]+".join(map(re.escape, reserved[cut:].split(NUMBER)))
        alike = by_outline(folder).get(outline(reserved[cut:]), ())
        return [folder + name for name in alike if re.fullmatch(pattern, name)]

    return matching
