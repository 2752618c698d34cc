"""Kernels by name: a `__global__` function or template in a .cu file, and the instantiations we use."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PACKAGE = Path(__file__).parent.parent

# The aliases of common.cuh.
C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype(code): name
    for code, name in zip("BbHhIifd", ("u8", "s8", "u16", "s16", "u32", "s32", "f32", "f64"), strict=True)
}

TemplateArgument = np.dtype[Any] | bool | int | str


class Instance(NamedTuple):
    """One compilable function, such as `pyrdown<u8, 3>` of `ops/pyrdown/pyrdown.cu`."""

    file: str
    expression: str


# A kernel with more variants than this is not compiled in advance, since a run uses few of them.
_FEW_VARIANTS = 3
_likely: list[Instance] = []


class Kernel:
    """A kernel and all its instantiations, so that a test can compile each. `kernel[dtype, 3]` picks one."""

    def __init__(self, file: str, name: str, variants: Iterable[tuple[TemplateArgument, ...]] = ((),)):
        self.instances = {variant: Instance(file, name + _spell(variant)) for variant in variants}
        if len(self.instances) <= _FEW_VARIANTS:
            _likely.extend(self.instances.values())

    def __getitem__(self, variant: TemplateArgument | tuple[TemplateArgument, ...]) -> Instance:
        return self.instances[variant if isinstance(variant, tuple) else (variant,)]


def neighbours(instance: Instance) -> list[Instance]:
    """The other kernels of its folder, which a run that needs it will probably need too."""
    folder = Path(instance.file).parent
    return [other for other in _likely if other != instance and Path(other.file).parent == folder]


def _spell(variant: tuple[TemplateArgument, ...]) -> str:
    words = [
        C_TYPES[item]
        if isinstance(item, np.dtype)
        else str(item).lower()
        if isinstance(item, bool)
        else str(item)
        for item in variant
    ]
    return f"<{', '.join(words)}>" if words else ""


@cache
def sources(file: str) -> dict[str, str]:
    """The text of a file and of all that it includes, by path within the package."""
    found = {file: (PACKAGE / file).read_text(encoding="utf-8")}
    for included in re.findall(r'^#include "(.+)"', found[file], re.MULTILINE):
        found |= sources(included)
    return found
