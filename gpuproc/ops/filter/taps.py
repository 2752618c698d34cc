"""What counts as a kernel or a bank, and how a kernel splits into a row and a column."""

import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_BANK_KERNELS, MAX_BANK_TAPS, MAX_KERNEL_SIDE
from gpuproc.core.spec import FLOAT32_MAX, Array

# A name becomes part of a file's name, so it can hold no separator and no control character.
_NAME = re.compile(r"\w[\w .,=+-]*")
_MAX_NAME_BYTES = 200
# Leaves room for the rounding of a float32 outer product, and little more.
_RANK_ONE_TOLERANCE = 5e-7


def check_layout(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Check the shape and the type, before the taps are read."""
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise InputError(f"a kernel holds real numbers of up to 64 bits, not {dtype.name}")
    if len(shape) not in (1, 2) or min(shape) < 1:
        raise InputError(f"a kernel has one or two axes and at least one tap; got shape {shape}")
    if max(shape) > MAX_KERNEL_SIDE:
        raise InputError(f"the kernel has a side of {max(shape)}; the limit is {MAX_KERNEL_SIDE}")


def check_names(names: Collection[Any]) -> None:
    if not 1 <= len(names) <= MAX_BANK_KERNELS:
        raise InputError(f"a bank holds 1 to {MAX_BANK_KERNELS} kernels; got {len(names)}")
    seen = set()
    for name in names:
        if not (isinstance(name, str) and _NAME.fullmatch(name) and len(name.encode()) <= _MAX_NAME_BYTES):
            raise InputError(
                f"{name!r:.60} cannot name a kernel: use up to {_MAX_NAME_BYTES} letters, digits, spaces "
                "and _ . , = + -, starting with a letter or digit"
            )
        if name.casefold() in seen:
            raise InputError(f"two kernels are named {name!r}, letter case aside")
        seen.add(name.casefold())


def check_bank_taps(count: int) -> None:
    if count > MAX_BANK_TAPS:
        raise InputError(f"the bank has more taps than the limit of {MAX_BANK_TAPS}")


def as_kernel(taps: Any) -> Array:
    """A checked 2-D copy: float32 if it was so, else float64. One axis is taken as a row."""
    if isinstance(taps, str | os.PathLike):
        raise InputError("give the kernel itself, such as numpy.load(path), not its file's name")
    try:
        array = np.asarray(taps)
    except (ValueError, TypeError) as error:
        raise InputError("a kernel is a rectangular array of numbers in host memory") from error
    check_layout(array.shape, array.dtype)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        kernel = np.array(array, np.float32 if array.dtype == np.float32 else np.float64, order="C", ndmin=2)
        usable = np.abs(kernel) <= FLOAT32_MAX
    if not usable.all():
        y, x = np.argwhere(~usable)[0]
        raise InputError(f"the tap at ({x}, {y}) is {kernel[y, x]}; taps must be finite and fit float32")
    return kernel


def as_bank(kernels: Mapping[str, Any]) -> dict[str, Array]:
    return collect_bank(kernels, lambda name: as_kernel(kernels[name]))


def collect_bank(names: Collection[str], read: Callable[[str], Array]) -> dict[str, Array]:
    """Check the names, then read one kernel at a time, stopping as soon as the bank is too large."""
    check_names(names)
    bank, taps = {}, 0
    for name in names:
        try:
            bank[name] = read(name)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        taps += bank[name].size
        check_bank_taps(taps)
    return bank


def factors(kernel: Array) -> tuple[Array, Array] | None:
    """The row and the column whose product a kernel is, if any. A 1-D kernel is both."""
    kernel = kernel.astype(np.float64)
    if 1 in kernel.shape:
        return kernel.reshape(1, -1), kernel.reshape(-1, 1)
    y, x = np.unravel_index(np.abs(kernel).argmax(), kernel.shape)
    peak = kernel[y, x]
    # With the row's magnitudes summing to at most 1, the image between the passes cannot overflow.
    # A power of two scales exactly.
    scale = math.ldexp(1, math.frexp(np.abs(kernel[y]).sum())[1])
    row, column = kernel[y, None] / scale, kernel[:, x, None] / (peak or 1) * scale
    allowed = _RANK_ONE_TOLERANCE * np.abs(kernel) + 1e-12 * abs(peak)
    return (row, column) if (np.abs(column * row - kernel) <= allowed).all() else None
