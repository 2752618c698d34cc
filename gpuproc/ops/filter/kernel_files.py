"""Kernels and banks, from files and to bytes."""

import io
import os
import re
import stat
from collections.abc import Mapping, Sequence

from gpuproc import codecs
from gpuproc.codecs.base import ReadOptions, WriteOptions
from gpuproc.codecs.reading import from_memory
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_BANK_KERNELS, MAX_BANK_TAPS, MAX_KERNEL_SIDE
from gpuproc.core.spec import Array, Bytes
from gpuproc.ops.filter.kernel_arrays import format_npz, parse_npy, parse_npz
from gpuproc.ops.filter.kernel_text import parse_text
from gpuproc.ops.filter.taps import as_kernel, check_layout

_MAX_BANK_BYTES = 8 * MAX_BANK_TAPS + 1024 * MAX_BANK_KERNELS
_MAX_KERNEL_BYTES = 32 << 20
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_TIFF_OR_PFM = re.compile(rb"II[*+]\0|MM\0[*+]|P[fF]\s")
_EXTENSIONS = (".npy", ".csv", ".tif", ".tiff", ".pfm", ".npz")


def load_kernels(path: str | os.PathLike[str]) -> Array | dict[str, Array]:
    """The kernel in a .npy, TIFF, PFM or text file, or the bank in a .npz file, told apart by content.

    Whatever is wrong with the file raises InputError, which names it.
    """
    try:
        return parse_kernels(_read(path))
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None


def parse_kernels(data: bytes) -> Array | dict[str, Array]:
    if data.startswith(_ZIP):
        return parse_npz(data)
    if data.startswith(b"\x93NUMPY"):
        return parse_npy(io.BytesIO(data))
    if not _TIFF_OR_PFM.match(data):
        return parse_text(data)
    options = ReadOptions(strict=True)
    header = codecs.read_header(from_memory(data), len(data), options)
    check_layout(header.spec.shape, header.spec.dtype)
    return as_kernel(codecs.decode(data, header, options).image)


def kernel_extension(path: str, is_bank: bool) -> str:
    """The type of file that `path` names, or UsageError if it cannot hold what is to be written."""
    extension = os.path.splitext(path)[1].lower()
    if is_bank and extension != ".npz":
        raise UsageError(f"a bank is written to a .npz file, not {path!r}")
    if extension not in _EXTENSIONS:
        raise UsageError(f"a kernel is written to a .npy, .csv, .tif or .pfm file, not {path!r}")
    return extension


def encode_kernels(kernels: Mapping[str, Array], extension: str) -> Sequence[Bytes]:
    if extension == ".npz":
        return [format_npz(kernels)]
    (kernel,) = kernels.values()
    return codecs.format_for(extension).encode(kernel, WriteOptions())


def _read(path: str | os.PathLike[str]) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise InputError("not a regular file")
        with open(path, "rb") as file:
            limit = _MAX_BANK_BYTES if file.read(4) in _ZIP else _MAX_KERNEL_BYTES
            if status.st_size > limit:
                raise InputError(
                    f"larger than {limit >> 20} MiB, too much for kernels of side {MAX_KERNEL_SIDE}"
                )
            file.seek(0)
            return file.read(status.st_size)
    except OSError as error:
        raise InputError(error.strerror or "cannot be read") from error
