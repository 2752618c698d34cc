"""NumPy's NPY. The header is matched, not evaluated, and objects are never unpickled."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuproc.codecs.base import Header, RawLayout, ReadAt, ReadOptions, Warn
from gpuproc.codecs.raw import RawFormat, payload
from gpuproc.codecs.reading import damaged, from_memory, unsupported
from gpuproc.core.spec import Array, Bytes, Spec, round_up
from gpuproc.core.tags import Tags, array_tags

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
_UNREADABLE = {b"O": "objects", b"c": "complex numbers", b"U": "text", b"S": "text"}
NUMERIC_TYPES = frozenset(_NUMBERS.values())


class _Fields(NamedTuple):
    spec: Spec
    layout: RawLayout
    fortran_order: bool
    code: bytes


class Npy(RawFormat):
    name = "npy"
    extensions = (".npy",)

    def matches(self, start: bytes) -> bool:
        return start.startswith(_MAGIC)

    def read_one(self, read: ReadAt, size: int, options: ReadOptions) -> tuple[Header, int]:
        spec, layout, fortran_order, code = _parse(read)
        if spec.channels > 4 and options.bands is None:
            raise unsupported(
                f"the array's shape is {spec.shape}; if it has {spec.channels} channels, choose up to 4 with "
                "--bands (in Python, bands=), and if it is a stack of images, save each by itself"
            )
        end, following, warnings = layout.offset + spec.nbytes, 0, tuple[str, ...]()
        if size > end and spec.nbytes:
            if read(end, len(_MAGIC)) == _MAGIC:
                following = end
            else:
                warnings = (f"the file is {size - end:,} bytes longer than its NPY header says",)
        if code == b"f2":
            spec = replace(spec, dtype=np.dtype(np.float32))
        raw = None if fortran_order or code in (b"b1", b"f2") else layout
        return Header(self, spec, 1, array_tags(spec.channels), raw, warnings=warnings), following

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        if header.raw is not None:
            return super().decode(data, header, options, warn)
        data = self.own_bytes(data, header, options)
        spec, layout, fortran_order, code = _parse(from_memory(data))
        stored = spec.dtype.newbyteorder(">" if layout.big_endian else "<")
        values = payload(data, layout.offset, spec.nbytes).view(stored)
        if code == b"b1":
            # True is any byte but zero: in masks that came from Pillow it is 255.
            values = values != 0
        return values.reshape(spec.shape, order="F" if fortran_order else "C").astype(
            header.spec.dtype, order="C"
        )

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in NUMERIC_TYPES

    def lost(self, tags: Tags, spec: Spec) -> tuple[str, ...]:
        is_implied = tags.last_channel == array_tags(spec.channels).last_channel
        return super().lost(tags._replace(last_channel="alpha") if is_implied else tags, spec)

    def raw_prefix(self, spec: Spec) -> tuple[bytes, RawLayout]:
        text = f"{{'descr': '{spec.dtype.str}', 'fortran_order': False, 'shape': {spec.shape}, }}"
        length = round_up(10 + len(text) + 1, 64) - 10
        prefix = _MAGIC + b"\1\0" + length.to_bytes(2, "little") + text.ljust(length - 1).encode() + b"\n"
        return prefix, RawLayout(len(prefix))


def _parse(read: ReadAt) -> _Fields:
    start = read(0, 12)
    if start[6:8] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise damaged("damaged NPY header: unknown version")
    text_offset = 10 if start[6] == 1 else 12
    length = int.from_bytes(start[8:text_offset], "little")
    text = read(text_offset, min(length, _MAX_TEXT_BYTES))
    descr, order, shape = _DESCR.search(text), _ORDER.search(text), _SHAPE.search(text)
    if not (descr and order and shape and len(text) == length and text.rstrip().endswith(b"}")):
        raise damaged("damaged NPY header: expected a type, an order and a shape")
    dtype = _READABLE.get(descr[2])
    if dtype is None:
        kind = (
            "records" if descr[2] is None else _UNREADABLE.get(descr[2][:1], f"the type {descr[2].decode()}")
        )
        raise unsupported(f"the array holds {kind}; an image holds integers or floats")
    sides = tuple(map(int, shape[1].replace(b",", b" ").replace(b"L", b"").split()))
    height, width, channels = _image_sides(sides)
    layout = RawLayout(text_offset + length, big_endian=descr[1] == b">" and dtype.itemsize > 1)
    return _Fields(Spec(width, height, channels, dtype), layout, order[1] == b"True", descr[2])


def _image_sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return (height, width, channels), without leading batch and channel axes of length 1."""
    sides = shape
    if len(shape) > 3 or (len(shape) == 3 and shape[2] > 4):
        while len(sides) > 2 and sides[0] == 1:
            sides = sides[1:]
    if len(sides) == 3 and sides[0] <= 4 < sides[2]:
        raise unsupported(
            f"the array's shape is {shape}, and channels must come last; save np.moveaxis(array, -3, -1)"
        )
    if len(sides) not in (2, 3) or 0 in sides:
        raise unsupported(
            f"the array's shape is {shape}; an image is (height, width) or (height, width, channels)"
        )
    return (*sides, 1)[:3]


FORMATS = (Npy(),)
