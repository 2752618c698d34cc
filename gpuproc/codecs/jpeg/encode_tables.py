"""The example tables of T.81's Annex K, which libjpeg uses: as a file's header, and for the kernel."""

import struct
from collections.abc import Iterator
from functools import cache

import numpy as np

from gpuproc.codecs.base import WriteOptions
from gpuproc.codecs.jpeg import markers
from gpuproc.codecs.jpeg.writing import tag_segments
from gpuproc.core.spec import Array, Spec

END = bytes((0xFF, markers.EOI))
# `Coding` of encode.cu.
CODING = np.dtype([("reciprocals", "u4", (64,)), ("ac", "u4", (256,)), ("dc", "u4", (13,))])

_SOF0, _DHT, _DQT = 0xC0, 0xC4, 0xDB
_START = bytes((0xFF, markers.SOI))
_LUMA_SAMPLINGS = {"420": 0x22, "444": 0x11}

# Each pair below is luma's and chroma's. The steps are those of quality 50.
_STEPS = (
    (
        (16, 11, 10, 16, 24, 40, 51, 61),
        (12, 12, 14, 19, 26, 58, 60, 55),
        (14, 13, 16, 24, 40, 57, 69, 56),
        (14, 17, 22, 29, 51, 87, 80, 62),
        (18, 22, 37, 56, 68, 109, 103, 77),
        (24, 35, 55, 64, 81, 104, 113, 92),
        (49, 64, 78, 87, 103, 121, 120, 101),
        (72, 92, 95, 98, 112, 100, 103, 99),
    ),
    (
        (17, 18, 24, 47, 99, 99, 99, 99),
        (18, 21, 26, 66, 99, 99, 99, 99),
        (24, 26, 56, 99, 99, 99, 99, 99),
        (47, 66, 99, 99, 99, 99, 99, 99),
        *[(99,) * 8] * 4,
    ),
)
# The symbols whose codes have 1 bit, 2 bits and so on. All other AC symbols have 16.
_DC_SYMBOLS = ",00,0102030405,06,07,08,09,0a,0b", ",000102,03,04,05,06,07,08,09,0a,0b"
_AC_SYMBOLS = (
    ",0102,03,000411,051221,3141,06135161,072271,14328191a1,082342b1c1,1552d1f0,24336272,,,82",
    ",0001,02,0311,04052131,06124151,076171,13223281,08144291a1b1c1,09233352f0,156272d1,0a162434,,e1,25f1",
)
_ALL_AC_SYMBOLS = {0x00, 0xF0} | {zeros << 4 | size for zeros in range(16) for size in range(1, 11)}


def header(spec: Spec, options: WriteOptions) -> bytes:
    """Return everything that comes before the scan's bytes."""
    before, after = _around_the_size(spec.channels, options.lossy_quality, options.subsampling)
    tags = tag_segments(options.tags, spec.channels)
    return b"".join((_START, tags, before, struct.pack(">HH", spec.height, spec.width), after))


@cache
def codings(quality: int) -> Array:
    table = np.zeros(2, CODING)
    for number in range(2):
        # The DCT leaves a factor of 8, so half a step is 4 of these.
        table["reciprocals"][number] = [-(-(1 << 32) // (4 * step)) for step in _steps(number, quality)]
        for name, by_length in zip(("dc", "ac"), _huffman_tables(number), strict=True):
            for symbol, code, length in _codes(by_length):
                size = symbol & 15
                table[name][number, symbol] = code << size << 5 | length + size
    return table


@cache
def _around_the_size(channels: int, quality: int, subsampling: str) -> tuple[bytes, bytes]:
    quantizers = huffman = b""
    for number in range(min(channels, 2)):
        quantizers += markers.segment(_DQT, bytes((number, *_steps(number, quality))))
        for kind, by_length in enumerate(_huffman_tables(number)):
            counts = bytes((kind << 4 | number, *map(len, by_length)))
            huffman += markers.segment(_DHT, counts + b"".join(by_length))
    luma = _LUMA_SAMPLINGS[subsampling] if channels == 3 else 0x11
    components = bytes((channels, 1, luma, 0, 2, 0x11, 1, 3, 0x11, 1))[: 1 + 3 * channels]
    frame = markers.segment(_SOF0, bytes((8, 0, 0, 0, 0)) + components)
    selectors = bytes((channels, 1, 0x00, 2, 0x11, 3, 0x11))[: 1 + 2 * channels]
    scan = markers.segment(markers.SOS, selectors + bytes((0, 63, 0)))
    return quantizers + frame[:5], components + huffman + scan


def _steps(number: int, quality: int) -> list[int]:
    """Return the quantization steps in zigzag order, for libjpeg's scale of quality."""
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    places = sorted((y + x, y if (y + x) % 2 else x, y, x) for y in range(8) for x in range(8))
    return [min(max((_STEPS[number][y][x] * percent + 50) // 100, 1), 255) for _, _, y, x in places]


def _huffman_tables(number: int) -> tuple[list[bytes], list[bytes]]:
    """Return the DC and AC tables, each as the symbols of the 16 code lengths."""
    dc, ac = ([*map(bytes.fromhex, each[number].split(","))] for each in (_DC_SYMBOLS, _AC_SYMBOLS))
    return dc + [b""] * (16 - len(dc)), [*ac, bytes(sorted(_ALL_AC_SYMBOLS.difference(*ac)))]


def _codes(by_length: list[bytes]) -> Iterator[tuple[int, int, int]]:
    """Each symbol, its code and the code's length."""
    code = 0
    for length, symbols in enumerate(by_length, 1):
        for symbol in symbols:
            yield symbol, code, length
            code += 1
        code *= 2
