"""Mutated files give pixels or our own one-line error. GPUPROC_FUZZ_CASES sets the count for each parser."""

import io
import os
import random
import re
import zlib
from contextlib import suppress

import numpy as np
import png
import pytest
from PIL import Image

from gpuproc import codecs
from gpuproc.core.errors import InputError
from tests.codecs.files import (
    assert_same,
    by_openexr,
    by_pillow,
    by_pypng,
    encoded,
    exif_block,
    header_of,
    noise,
    photograph,
    png_of,
    srgb_profile,
    written_by,
)

CASES = int(os.environ.get("GPUPROC_FUZZ_CASES", "600"))
TOKENS = [
    *b"# - . e , ( ) ' L 0 1 255 65536 1e999 nan P5 Pf <f4 >u2 |O True".split(),
    *[b" ", b"\n", b"\r\n", b"9" * 30, bytes(4), b"\xff" * 4, b"\x7f\xff\xff\xff", b"\xff\xd9", b"\xff\xda"],
]
CHUNK_KINDS = b"IHDR PLTE tRNS IDAT IEND iCCP eXIf acTL fcTL tEXt".split()
SMALL = noise(3, height=4, width=5)


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        # Half of the changes fall near the start, where the headers are.
        at = rng.randint(0, min(len(data), rng.choice((len(data), 96))))
        span = rng.choice((1, 1, 2, 4, 32))
        match rng.randrange(7):
            case 0 | 1 if at < len(data):
                data[at] ^= 1 << rng.randrange(8)
            case 2:
                data[at : at + span] = rng.randbytes(span)
            case 3:
                token = rng.choice(TOKENS)
                data[at : at + rng.choice((0, len(token)))] = token
            case 4:
                del data[at : at + span]
            case 5:
                data[at:at] = data[rng.randint(0, len(data)) :][:span]
            case _:
                del data[rng.randint(0, len(data)) :]
    return bytes(data)


def mutate_png(data, rng):
    """Mostly with the checksums repaired, or few cases would get past them."""
    chunks = list(png.Reader(bytes=data).chunks())
    at = rng.randrange(len(chunks))
    kind, body = chunks[at]
    match rng.randrange(8):
        case 0:
            return mutate(data, rng)
        case 1:
            chunks.insert(rng.randrange(len(chunks)), chunks[at] if rng.random() < 0.5 else chunks.pop(at))
        case 2:
            chunks.insert(at, (rng.choice(CHUNK_KINDS), rng.randbytes(rng.choice((0, 2, 6, 8, 13)))))
        case 3 | 4:
            chunks = [
                (k, zlib.compress(mutate(zlib.decompress(b), rng)) if k == b"IDAT" else b) for k, b in chunks
            ]
        case _:
            chunks[at] = kind, mutate(body, rng)
    return png_of(*chunks)


def metadata():
    return {"exif": exif_block(6), "icc_profile": srgb_profile()}


def png_seeds():
    palette = Image.fromarray(SMALL).quantize(7)
    return [
        *(encoded("png", noise(channels, dtype, 4, 5)) for channels in (1, 4) for dtype in ("u1", "u2")),
        by_pillow(SMALL, "PNG", **metadata()),
        by_pillow(SMALL, "PNG", transparency=tuple(SMALL[0, 0].tolist())),
        by_pillow(palette, "PNG", transparency=2),
        written_by(png.Writer(19, 13, bitdepth=2, interlace=True).write, (noise(1) >> 6).tolist()),
    ]


def jpeg_seeds():
    image = photograph(17, 24)
    return [
        by_pillow(image[..., 0], "JPEG", optimize=True),
        by_pillow(image, "JPEG", optimize=True, restart_marker_blocks=1),
        by_pillow(image, "JPEG", progressive=True),
        by_pillow(image, "JPEG", optimize=True, **metadata()),
        by_pillow(Image.fromarray(image).convert("CMYK"), "JPEG", optimize=True),
        by_pillow(image, "MPO", optimize=True, save_all=True, append_images=[Image.fromarray(SMALL)]),
    ]


def exr_seeds():
    pytest.importorskip("OpenEXR")
    return [by_openexr({"Z": noise(1, "f4", 20, 3)}), by_openexr(dict.fromkeys("RGB", noise(1, "f2", 4, 5)))]


SEEDS = {
    "png": png_seeds,
    "jpeg": jpeg_seeds,
    "exr": exr_seeds,
    "pfm": lambda: [encoded("pfm", noise(3, "f4", 2, 2)), b"Pf \r\n#c\n2 1 \r\n0.5e1\r\n" + bytes(8)],
    "pnm": lambda: [
        encoded("ppm", SMALL),
        encoded("pgm", noise(1, "u2", 2, 3)),
        *[b"P1 3 2 101 010", b"P2\n#c\n2 2\n1023\n1 2 300 4\n", b"P3 1 1 9 1 2 3", b"P4 9 2\nabcd"],
    ],
    "npy": lambda: [written_by(np.save, array) for array in (SMALL, SMALL > 9, noise(1, ">f4", 2, 3).T)],
    "webp": lambda: [
        by_pillow(noise(4, height=4), "WEBP", lossless=way, **metadata()) for way in (True, False)
    ],
    "tiff": lambda: [encoded("tif", SMALL), by_pillow(Image.fromarray(SMALL).quantize(4), "TIFF")],
    "avif": lambda: [encoded("avif", noise(4, height=4)), by_pillow(SMALL, "AVIF", exif=exif_block(6))],
    "jpeg 2000": lambda: [encoded("jp2", SMALL), encoded("j2k", noise(1, "u2", 4, 5))],
    "jpeg xl": lambda: [encoded("jxl", SMALL, quality=80), encoded("jxl", noise(2, "u2", 4, 5))],
    "pillow": lambda: [
        by_pillow(SMALL, plugin) for plugin in ("BMP", "GIF", "TGA", "QOI", "PCX", "SGI", "DDS")
    ],
}


def second_opinion(data, header):
    """Another reader's pixels, for the formats in which it and we mean the same by them."""
    with suppress(Exception):
        if header.format.name == "npy":
            return np.load(io.BytesIO(data)).reshape(header.spec.shape).astype(header.spec.dtype)
        if header.format.name == "png" and header.plain and header.orientation == 1:
            return by_pypng(data)
    return None


def is_read(data):
    try:
        header = header_of(data, max_pixels=1 << 16)
        image, warnings = codecs.decode(data, header)
    except InputError as error:
        assert re.fullmatch(r"[^\0-\x1f\x7f]{10,600}", str(error))
        assert error.kind in ("damaged", "unsupported", "limit")
        return False
    assert all(re.fullmatch(r"[^\0-\x1f\x7f]{10,200}", warning) for warning in warnings)
    assert (image.shape, image.dtype) == (header.spec.shape, header.spec.dtype)
    if (expected := second_opinion(data, header)) is not None:
        assert_same(image, expected)
    return True


# pypng remarks on odd chunks, and Pillow on a GIF frame that claims a huge size.
@pytest.mark.filterwarnings("error", "ignore:::png", "ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("parser", SEEDS)
def test_mutated_files(parser):
    seeds = SEEDS[parser]()
    assert all(map(is_read, seeds))
    read = 0
    for case in range(CASES):
        rng = random.Random(f"{parser} {case}")
        data = (mutate_png if parser == "png" else mutate)(rng.choice(seeds), rng)
        try:
            read += is_read(data)
        except Exception as error:
            error.add_note(f"case {case}: {data!r}")
            raise
    assert 0 < read < CASES
