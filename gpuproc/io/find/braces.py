"""Expand brace patterns, such as `shard-{000..127}.tar` and `{train,val}.tar`, as a shell does."""

import os
import re
from collections.abc import Iterable
from math import prod

from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_MEMBER_NAME, MAX_PATTERN_NAMES

_INNERMOST = re.compile(r"\{([^{}]*)\}")
_NUMBERS = re.compile(r"(-?\d+)\.\.(-?\d+)(?:\.\.-?(\d+))?")
_LETTERS = re.compile(r"([A-Za-z])\.\.([A-Za-z])(?:\.\.-?(\d+))?")
# While names are counted, this stands for a group that gives so many.
_COUNTED = re.compile("\0(\\d+)\0")
_MAX_GROUPS = 100


def with_braces_expanded(arguments: Iterable[str]) -> list[str]:
    """A path that exists is never a pattern, and neither is a folder at its start. Raises UsageError."""
    return [name for each in arguments for name in (_expanded(each) if "{" in each else [each])]


def _expanded(argument: str) -> list[str]:
    if os.path.lexists(argument) or "\0" in argument or len(argument) > MAX_MEMBER_NAME:
        return [argument]
    from braceexpand import braceexpand

    cut = argument.rfind("/")
    while cut > 0 and not os.path.isdir(argument[:cut]):
        cut = argument.rfind("/", 0, cut)
    folder, pattern = argument[: cut + 1], argument[cut + 1 :]
    if pattern.count("{") > _MAX_GROUPS or _count(pattern) > MAX_PATTERN_NAMES:
        raise UsageError(
            f"{argument} stands for more than {MAX_PATTERN_NAMES:,} names, which is the limit:"
            " use a glob, or --files-from"
        )
    try:
        return [folder + name for name in braceexpand(pattern, escape=False)]
    except ValueError:  # The braces are not balanced.
        return [argument]


def _count(pattern: str) -> int:
    """Count the names first, because the library builds each range whole before it gives any name."""

    def product(text: str) -> int:
        return prod(map(int, _COUNTED.findall(text)))

    def counted(group: re.Match[str]) -> str:
        if found := _NUMBERS.fullmatch(group[1]) or _LETTERS.fullmatch(group[1]):
            first, last = map(int if found.re is _NUMBERS else ord, found.groups()[:2])  # type: ignore[arg-type]
            count = abs(last - first) // (int(found[3] or 1) or 1) + 1
        else:
            count = sum(map(product, group[1].split(",")))
        return f"\0{min(count, MAX_PATTERN_NAMES + 1)}\0"

    while _INNERMOST.search(pattern):
        pattern = _INNERMOST.sub(counted, pattern)
    return product(pattern)
