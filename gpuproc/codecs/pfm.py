"""PFM: float32 rows, bottom-up. The scale's sign is the byte order; its size means nothing in practice."""

import re

import numpy as np

from gpuproc.codecs.base import Header, RawLayout, ReadAt, ReadOptions
from gpuproc.codecs.raw import RawFormat, find_payload
from gpuproc.codecs.reading import BLOCK, damaged
from gpuproc.core.spec import Spec

_GAP = rb"(?:\s|#[^\r\n]*+)++"
_HEADER = re.compile(
    rb"P([Ff])%s(\d{1,18})%s(\d{1,18})%s([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)\s"
    % (_GAP, _GAP, _GAP)
)
_FLOAT32 = np.dtype(np.float32)


class Pfm(RawFormat):
    name = "pfm"
    extensions = (".pfm",)

    def matches(self, start: bytes) -> bool:
        return start[:2] in (b"Pf", b"PF") and start[2:3].isspace()

    def read_one(self, read: ReadAt, size: int, options: ReadOptions) -> tuple[Header, int]:
        match = _HEADER.match(read(0, BLOCK))
        if match is None:
            raise damaged("damaged PFM header: expected a width, a height and a scale")
        kind, width, height, scale = match.groups()
        if float(scale) == 0:
            raise damaged("damaged PFM header: a scale of 0 gives no byte order")
        spec = Spec(int(width), int(height), 3 if kind == b"F" else 1, _FLOAT32)
        offset, following, warnings = find_payload(read, size, match.end(), spec)
        layout = RawLayout(offset, True, not scale.startswith(b"-"))
        return Header(self, spec, raw=layout, warnings=warnings), following

    def holds(self, spec: Spec) -> bool:
        return spec.dtype == _FLOAT32 and spec.channels in (1, 3)

    def raw_prefix(self, spec: Spec) -> tuple[bytes, RawLayout]:
        prefix = b"%s\n%d %d\n-1.0\n" % (b"PF" if spec.channels == 3 else b"Pf", spec.width, spec.height)
        return prefix, RawLayout(len(prefix), bottom_up=True)


FORMATS = (Pfm(),)
