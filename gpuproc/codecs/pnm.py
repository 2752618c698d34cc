"""PBM, PGM and PPM, binary and ASCII. Values are delivered as stored, whatever the maxval."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuproc.codecs.base import Header, RawLayout, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.raw import RawFormat, bytes_of, find_payload, payload
from gpuproc.codecs.reading import BLOCK, damaged, from_memory, unsupported
from gpuproc.core.limits import MAX_HEADER_BYTES
from gpuproc.core.spec import Array, Bytes, Spec, ceil_div
from gpuproc.core.tags import BLACK_AND_WHITE, NO_TAGS

_NUMBER = rb"(?:\s++|#[^\r\n]*+)++(\d{1,18}+)"
_HEADER = re.compile(rb"P(?:([14])|([2356]))%s%s(?(2)%s)(?:#[^\r\n]*+)?\s" % (_NUMBER, _NUMBER, _NUMBER))
_WHITESPACE = b" \t\n\r\v\f"
_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)


class _Fields(NamedTuple):
    kind: int
    spec: Spec
    maxval: int
    end: int


class Pnm(RawFormat):
    name = "pnm"
    carries = frozenset(("bits", "white"))

    def __init__(self, extension: str, channels: tuple[int, ...]) -> None:
        self.extensions = (extension,)
        self._channels, self.is_written = channels, bool(channels)

    def matches(self, start: bytes) -> bool:
        return start[:1] == b"P" and len(start) > 2 and start[1] in b"123456" and start[2] in b"# \t\n\r"

    def read_one(self, read: ReadAt, size: int, options: ReadOptions) -> tuple[Header, int]:
        kind, spec, maxval, end = _parse(read(0, BLOCK), read if size > BLOCK else None)
        bitmap = NO_TAGS._replace(palette=BLACK_AND_WHITE) if options.palette_ids else NO_TAGS
        tags = bitmap if kind in (1, 4) else NO_TAGS.with_white(maxval, spec.dtype)
        if kind < 4:
            return Header(self, spec, tags=tags), 0
        offset, following, warnings = find_payload(read, size, end, _packed(spec) if kind == 4 else spec)
        # Samples with a non-standard maxval are checked against it, on the host.
        raw = None if kind == 4 or tags.bits else RawLayout(offset, big_endian=spec.dtype == _UINT16)
        return Header(self, spec, tags=tags, raw=raw, warnings=warnings), following

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        if header.raw is not None:
            return super().decode(data, header, options, warn)
        content = bytes(self.own_bytes(data, header, options))
        kind, spec, maxval, end = _parse(content, None)
        if kind > 4:
            offset = find_payload(from_memory(content), len(content), end, spec).offset
            values = payload(content, offset, spec.nbytes).view(spec.dtype.newbyteorder(">"))
            if (greatest := values.max()) > maxval:
                warn(f"the maxval is {maxval}, and samples go up to {greatest}; outputs may clamp them to it")
        elif kind == 4:
            offset = find_payload(from_memory(content), len(content), end, _packed(spec)).offset
            packed = payload(content, offset, _packed(spec).nbytes).reshape(spec.height, -1)
            values = np.unpackbits(packed, axis=1, count=spec.width)
        else:
            values = _parse_samples(content[end:], kind, spec.pixels * spec.channels, maxval, warn)
        image = values.astype(spec.dtype).reshape(spec.shape)
        # In a bitmap 1 is black.
        return (1 - image) * np.uint8(1 if options.palette_ids else 255) if kind in (1, 4) else image

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in (_UINT8, _UINT16) and spec.channels in self._channels

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        if not (white := options.tags.white):
            return super().encode(image, options)
        # A sharp filter overshoots white, and no sample may be above the maxval.
        samples = np.minimum(image, white).astype(">u2" if white > 255 else "u1")
        return [_prefix(Spec.of(image), white), bytes_of(samples)]

    def raw_prefix(self, spec: Spec) -> tuple[bytes, RawLayout]:
        wide = spec.dtype == _UINT16
        prefix = _prefix(spec, 65535 if wide else 255)
        return prefix, RawLayout(len(prefix), big_endian=wide)


def _prefix(spec: Spec, maxval: int) -> bytes:
    return b"P%d\n%d %d\n%d\n" % (6 if spec.channels == 3 else 5, spec.width, spec.height, maxval)


def _parse(start: bytes, read_more: ReadAt | None) -> _Fields:
    match = _HEADER.match(start)
    if match is None and read_more is not None:
        match = _HEADER.match(read_more(0, MAX_HEADER_BYTES))
    if match is None:
        raise damaged("damaged PGM or PPM header: expected a width, a height and a maxval")
    kind, maxval = int(match[1] or match[2]), int(match[5] or 1)
    if not 1 <= maxval <= 65535:
        raise damaged(f"damaged PGM or PPM header: the maxval is {maxval}, not 1 to 65535")
    spec = Spec(int(match[3]), int(match[4]), 3 if kind in (3, 6) else 1, _UINT16 if maxval > 255 else _UINT8)
    return _Fields(kind, spec, maxval, match.end())


def _packed(bitmap: Spec) -> Spec:
    return Spec(ceil_div(bitmap.width, 8), bitmap.height, 1, _UINT8)


def _parse_samples(text: bytes, kind: int, count: int, maxval: int, warn: Warn) -> Array:
    text = re.sub(rb"#[^\r\n]*", b"", text)
    digits = text.translate(None, _WHITESPACE)
    if not digits.isdigit():
        if re.search(rb"P[1-6]\s", text):
            raise unsupported("the file holds several images as text, one after another; split it first")
        # Words or a DOS end-of-file mark may follow the last sample, so long as no number does.
        if trailer := re.search(rb"(?<=\d)[\s\0\x1a]\D*+\Z", text):
            warn("the file goes on after its last sample")
            text = text[: trailer.start()]
            digits = text.translate(None, _WHITESPACE)
    if not digits.isdigit():
        raise damaged("the samples of this ASCII image are missing, or are not all whole numbers")
    # A bitmap's digits need no space between them. Floats take any run of digits without wrapping round.
    values = np.frombuffer(digits, np.uint8) - ord("0") if kind == 1 else np.fromstring(text, float, sep=" ")
    if len(values) != count:
        raise damaged(f"the header promises {count:,} samples, and the file has {len(values):,}")
    if values.max() > maxval:
        raise damaged(f"a sample is above the header's maxval of {maxval}")
    return values


# Readers of PPM take grey files too, but not the other way round. Bitmaps are only read.
FORMATS = (Pnm(".pnm", (1, 3)), Pnm(".ppm", (1, 3)), Pnm(".pgm", (1,)), Pnm(".pbm", ()))
