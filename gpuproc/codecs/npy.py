"""NumPy's NPY. The header is matched, not evaluated, and objects are never unpickled."""

import re
from typing import NamedTuple

import numpy as np

from gpuproc.codecs.base import Header, RawLayout, ReadAt
from gpuproc.codecs.raw import RawFormat, payload
from gpuproc.codecs.reading import from_memory, several_images
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Bytes, Spec, round_up

_MAGIC = b"\x93NUMPY"
_MAX_TEXT_BYTES = 65535
_DESCR = re.compile(rb"""['"]descr['"]\s*+:\s*+(?:['"]([<>|=]?)(\w{1,8})[^'"]{0,16}['"]|\[)""")
_ORDER = re.compile(rb"""['"]fortran_order['"]\s*+:\s*+(True|False)""")
_SHAPE = re.compile(rb"""['"]shape['"]\s*+:\s*+\(((?:\s*+\d{1,18}+L?\s*+(?:,|(?=\)))){0,64})\s*+\)""")
_NUMBERS = {
    code.encode(): np.dtype(code)
    for code in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")
}
# Masks are often saved as booleans, which are delivered as 0 and 1.
_READABLE = _NUMBERS | {b"b1": np.dtype(np.uint8)}
NUMERIC_TYPES = frozenset(_NUMBERS.values())


class _Fields(NamedTuple):
    spec: Spec
    layout: RawLayout
    fortran_order: bool
    boolean: bool


class Npy(RawFormat):
    name = "npy"
    extensions = (".npy",)

    def matches(self, start: bytes) -> bool:
        return start.startswith(_MAGIC)

    def read_header(self, read: ReadAt, file_size: int) -> Header:
        spec, layout, fortran_order, boolean = _parse(read)
        end = layout.offset + spec.nbytes
        if file_size > end and spec.nbytes:
            if read(end, len(_MAGIC)) == _MAGIC:
                raise several_images("arrays, one after another")
            raise InputError(f"the file is {file_size - end:,} bytes longer than its NPY header says")
        return Header(self, spec, raw=None if fortran_order or boolean else layout)

    def decode(self, data: Bytes, header: Header) -> Array:
        if header.raw is not None:
            return super().decode(data, header)
        spec, layout, fortran_order, boolean = _parse(from_memory(data))
        stored = spec.dtype.newbyteorder(">" if layout.big_endian else "<")
        values = payload(data, layout.offset, spec.nbytes).view(stored)
        if boolean:
            # True is any byte but zero: in masks that came from Pillow it is 255.
            values = values != 0
        return values.reshape(spec.shape, order="F" if fortran_order else "C").astype(spec.dtype, order="C")

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in NUMERIC_TYPES

    def raw_prefix(self, spec: Spec) -> tuple[bytes, RawLayout]:
        text = f"{{'descr': '{spec.dtype.str}', 'fortran_order': False, 'shape': {spec.shape}, }}"
        length = round_up(10 + len(text) + 1, 64) - 10
        prefix = _MAGIC + b"\1\0" + length.to_bytes(2, "little") + text.ljust(length - 1).encode() + b"\n"
        return prefix, RawLayout(len(prefix))


def _parse(read: ReadAt) -> _Fields:
    start = read(0, 12)
    if start[6:8] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise InputError("damaged NPY header: unknown version")
    text_offset = 10 if start[6] == 1 else 12
    length = int.from_bytes(start[8:text_offset], "little")
    text = read(text_offset, min(length, _MAX_TEXT_BYTES))
    descr, order, shape = _DESCR.search(text), _ORDER.search(text), _SHAPE.search(text)
    if not (descr and order and shape and len(text) == length and text.rstrip().endswith(b"}")):
        raise InputError("damaged NPY header: expected a type, an order and a shape")
    dtype = _READABLE.get(descr[2])
    if dtype is None:
        kind = "records" if descr[2] is None else "objects" if descr[2][:1] == b"O" else descr[2].decode()
        raise InputError(f"the array holds {kind}; an image holds integers or floats")
    sides = tuple(map(int, shape[1].replace(b",", b" ").replace(b"L", b"").split()))
    channels = sides[2] if len(sides) == 3 else 1
    if len(sides) not in (2, 3) or not 1 <= channels <= 4:
        raise InputError(
            f"the array's shape is {sides}; an image is (height, width) or (height, width, 1 to 4 channels)"
        )
    layout = RawLayout(text_offset + length, big_endian=descr[1] == b">" and dtype.itemsize > 1)
    return _Fields(Spec(sides[1], sides[0], channels, dtype), layout, order[1] == b"True", descr[2] == b"b1")
