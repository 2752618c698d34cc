"""The header and the one directory that come before the strips of a TIFF that the GPU encoded."""

import numpy as np

from gpuproc.codecs.tiff.entries import LONG, SHORT, Field, directory_bytes
from gpuproc.codecs.tiff.fields import COLORMAP_TAG, extra_sample, fields_of
from gpuproc.codecs.tiff.segments import DEFLATE, HORIZONTAL, STORED
from gpuproc.core.spec import Array, Spec, round_up
from gpuproc.core.tags import Tags

_SAMPLE_FORMATS = {"u": 1, "i": 2, "f": 3}
_STRIP_OFFSETS = 273
_ALIGNMENT = 16


def is_deflated(dtype: np.dtype[np.generic]) -> bool:
    """Wider samples are mostly noise in their low bytes: deflate would be slow and save little."""
    return dtype.kind in "ui" and dtype.itemsize <= 2


def preamble(spec: Spec, strip_rows: int, starts: Array, sizes: Array, tags: Tags) -> bytes:
    """Return the header and the directory. The strips' `starts` are counted from their end."""
    fields = _fields(spec, strip_rows, sizes, tags)
    values_start = 8 + 2 + 12 * len(fields) + 4
    apart = sum(round_up(len(value), 2) for _, value in fields.values() if len(value) > 4)
    size = round_up(values_start + apart, _ALIGNMENT)
    fields[_STRIP_OFFSETS] = LONG, (starts + size).astype("<u4").tobytes()
    return (b"II*\0\x08\0\0\0" + directory_bytes(fields, 8)).ljust(size, b"\0")


def _fields(spec: Spec, strip_rows: int, sizes: Array, tags: Tags) -> dict[int, Field]:
    deflated = is_deflated(spec.dtype)
    fields = {
        256: _long(spec.width),
        257: _long(spec.height),
        258: _shorts(8 * spec.dtype.itemsize, spec.channels),  # BitsPerSample
        259: _shorts(DEFLATE if deflated else STORED),
        262: _shorts(2 if spec.channels >= 3 else 1),  # RGB, or black is zero
        _STRIP_OFFSETS: (LONG, bytes(4 * len(sizes))),
        277: _shorts(spec.channels),
        278: _long(strip_rows),
        279: (LONG, sizes.astype("<u4").tobytes()),
    }
    if spec.channels > 1:
        fields[284] = _shorts(1)  # PlanarConfiguration: interleaved
    if deflated:
        fields[317] = _shorts(HORIZONTAL)
    if spec.channels in (2, 4):
        fields[338] = _shorts(extra_sample(tags))
    if spec.dtype.kind != "u":
        fields[339] = _shorts(_SAMPLE_FORMATS[spec.dtype.kind], spec.channels)
    fields |= fields_of(tags, spec)
    if COLORMAP_TAG in fields:
        fields[262] = _shorts(3)  # Palette
    return fields


def _shorts(value: int, count: int = 1) -> Field:
    return SHORT, value.to_bytes(2, "little") * count


def _long(value: int) -> Field:
    return LONG, value.to_bytes(4, "little")
