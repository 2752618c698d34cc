"""Kernels in NumPy's files. They are untrusted: no pickle, and sizes are checked before taps are read."""

import io
import math
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_BANK_KERNELS
from gpuproc.core.spec import Array
from gpuproc.ops.filter.taps import as_kernel, check_layout, collect_bank

_MAX_HEADER_BYTES = 4096
_ZIP_ENTRY, _ZIP_END = b"PK\x01\x02", b"PK\x05\x06"
# The errors that zipfile raises for a damaged or encrypted archive.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError, RuntimeError, ValueError)


def format_npz(bank: Mapping[str, Array]) -> bytes:
    """Entries carry no date, so one bank always gives the same bytes."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, kernel in bank.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as entry:
                npy.write_array(entry, kernel, allow_pickle=False)
    return file.getvalue()


def parse_npy(file: IO[bytes]) -> Array:
    start = io.BytesIO(file.read(_MAX_HEADER_BYTES))
    try:
        major, _ = npy.read_magic(start)
        with warnings.catch_warnings(action="ignore"):
            read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(start)
    except (
        ValueError,
        TypeError,
        SyntaxError,
        TokenError,
        RecursionError,
        MemoryError,
        LookupError,
    ) as error:
        raise InputError("the .npy header is damaged") from error
    check_layout(shape, dtype)
    size = math.prod(shape) * dtype.itemsize
    payload = start.read()
    # Reaching the end is what makes zipfile verify its checksum.
    payload += file.read(max(size + 1 - len(payload), 0))
    if len(payload) != size:
        fault = "is cut short" if len(payload) < size else "goes on after its array"
        raise InputError(f"the .npy data {fault}")
    taps = np.frombuffer(payload, dtype).reshape(
        [int(side) for side in shape], order="F" if fortran_order else "C"
    )
    return as_kernel(taps)


def parse_npz(data: bytes) -> dict[str, Array]:
    # zipfile makes an object for every entry before it can be asked how many there are.
    if data.count(_ZIP_ENTRY) > 4 * MAX_BANK_KERNELS:
        raise InputError(f"the bank has more kernels than the limit of {MAX_BANK_KERNELS}")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # A damaged length in the directory makes zipfile skip entries silently.
            count_at = data.rindex(_ZIP_END) + 10
            if int.from_bytes(data[count_at : count_at + 2], "little") != len(archive.infolist()):
                raise zipfile.BadZipFile
            return _read_bank(archive)
    except InputError:
        raise
    except _ZIP_ERRORS as error:
        raise InputError("the .npz archive is damaged, cut short or encrypted") from error


def _read_bank(archive: zipfile.ZipFile) -> dict[str, Array]:
    entries = archive.infolist()
    for entry in entries:
        if not entry.filename.endswith(".npy"):
            raise InputError(
                f"not a bank of kernels: the archive holds {entry.filename!r:.60}, not only .npy files"
            )
        # zipfile bounds what it unpacks at once for these two methods only.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("the archive uses a compression method that NumPy does not write")

    def read(name: str) -> Array:
        with archive.open(f"{name}.npy") as file:
            return parse_npy(file)

    return collect_bank([entry.filename.removesuffix(".npy") for entry in entries], read)
