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


class Use(NamedTuple):
    """The kernels of a package, such as `gpuproc.ops.resize`, are to run on pixels of this type."""

    package: str
    channels: int
    dtype: np.dtype[Any]


# A run uses few variants of a kernel that has more than this.
_FEW_VARIANTS = 3
_kernels: list["Kernel"] = []


class Kernel:
    """A kernel and all its instantiations, so that a test can compile each. `kernel[dtype, 3]` picks one."""

    def __init__(self, file: str, name: str, variants: Iterable[tuple[TemplateArgument, ...]] = ((),)):
        self.instances = {variant: Instance(file, name + _spell(variant)) for variant in variants}
        self.package = _package_of(file)
        _kernels.append(self)

    def __getitem__(self, variant: TemplateArgument | tuple[TemplateArgument, ...]) -> Instance:
        return self.instances[variant if isinstance(variant, tuple) else (variant,)]


def likely(instance: Instance, uses: Iterable[Use]) -> list[Instance]:
    """The other kernels that a run will probably need: those of this one's folder, and those of its uses."""
    variants: dict[str, set[tuple[TemplateArgument, ...]]] = {_package_of(instance.file): set()}
    for package, channels, dtype in uses:
        variants.setdefault(package, set()).update([(dtype, channels), (dtype,), (channels,)])
    return [
        other
        for kernel in _kernels
        if (wanted := variants.get(kernel.package)) is not None
        for variant, other in kernel.instances.items()
        if other != instance and (len(kernel.instances) <= _FEW_VARIANTS or variant in wanted)
    ]


def _package_of(file: str) -> str:
    return ".".join(["gpuproc", *file.split("/")[:-1]])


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
