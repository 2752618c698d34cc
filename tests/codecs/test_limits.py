"""Headers that ask for too much are refused in a process that could not have given it."""

import io
import json
import os
import struct
import subprocess
import sys
import zlib

import pytest
import tifffile

from gpuproc.core.errors import InputError
from tests.codecs.files import IEND, by_pillow, decoded, encoded, ihdr, noise, png_of
from tests.support import ROOT

READ_ALL = """
import json, os, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
import gpuproc
from gpuproc.core.errors import InputError
said = {}
for name in os.listdir(sys.argv[1]):
    try:
        said[name] = f"read as {gpuproc.imread(os.path.join(sys.argv[1], name)).shape}"
    except InputError as error:
        said[name] = str(error).partition(": ")[2]
print(json.dumps(said))
"""
JPEG = by_pillow(noise(), "JPEG")
DATA = (b"IDAT", zlib.compress(bytes(100)))


def patched(data, offset, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, *values)
    return bytes(data)


def jpeg(side):
    return patched(JPEG, JPEG.index(b"\xff\xc0") + 5, ">HH", side, side)


def tiff(**tags):
    file = io.BytesIO()
    tifffile.imwrite(file, noise(), tile=(16, 32), compression="zlib", metadata=None)
    file.seek(0)
    with tifffile.TiffFile(file) as opened:
        for name, value in tags.items():
            opened.pages[0].tags[name].overwrite(value)
    return file.getvalue()


def exr(side):
    data = encoded("exr", noise(3, "f4"))
    return patched(data, data.index(b"dataWindow") + 21, "<4i", 0, 0, side - 1, side - 1)


def npy(side):
    text = b"{'descr': '<f8', 'fortran_order': True, 'shape': (%d, %d), }\n" % (side, side)
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text


def many_scans():
    data = by_pillow(noise(), "JPEG", progressive=True)
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * 256 + data[-2:]


PIXELS = "60000 x 60000 pixels, over the limit of 268,435,456 (--max-pixels)"
# Pillow refuses these as it opens them, and does not say their size.
MANY = "pixels over the limit of 268,435,456 (--max-pixels)"
AVIF, J2K = encoded("avif", noise()), encoded("j2k", noise())
CASES = {
    "avif pixels": (patched(AVIF, AVIF.index(b"ispe") + 8, ">II", 60000, 60000), PIXELS),
    "jpeg 2000 pixels": (patched(J2K, 8, ">6I", 60000, 60000, 0, 0, 60000, 60000), PIXELS),
    # Not small, a height of 18 bits, square, and the default for all else.
    "jpeg xl pixels": (b"\xff\x0a" + (2 << 1 | 59999 << 3 | 1 << 21 | 1 << 24).to_bytes(4, "little"), PIXELS),
    "tiff channels": (tiff(ImageWidth=9000, ImageLength=9000, SamplesPerPixel=900), "900 channels"),
    "png pixels": (png_of(ihdr(60000, 60000, 8, 2), DATA, IEND), PIXELS),
    "jpeg pixels": (jpeg(60000), PIXELS),
    "tiff pixels": (tiff(ImageWidth=60000, ImageLength=60000), PIXELS),
    "exr pixels": (exr(60000), PIXELS),
    "npy pixels": (npy(60000), PIXELS),
    "pfm pixels": (b"PF\n60000 60000\n-1\n", PIXELS),
    "ppm pixels": (b"P6\n60000 60000\n255\n", PIXELS),
    "bmp pixels": (patched(by_pillow(noise(), "BMP"), 18, "<ii", 60000, 60000), MANY),
    "gif pixels": (patched(by_pillow(noise(), "GIF"), 6, "<HH", 60000, 60000), MANY),
    "tga pixels": (patched(by_pillow(noise(), "TGA"), 12, "<HH", 60000, 60000), MANY),
    "qoi pixels": (patched(by_pillow(noise(), "QOI"), 4, ">II", 60000, 60000), MANY),
    "png side": (png_of(ihdr((1 << 20) + 1, 1), DATA, IEND), "a side must be 1 to 1,048,576"),
    "pfm side": (b"Pf\n1 999999999999999999\n-1\n", "a side must be 1 to 1,048,576"),
    "png with too little data": (png_of(ihdr(16384, 16384, 16, 6), DATA, IEND), "ends before the last row"),
    "jpeg with too little data": (jpeg(16384), "truncated"),
    "pfm with too little data": (b"PF\n16384 16384\n-1\n", "truncated"),
    "npy with too little data": (npy(16384), "truncated"),
    "ascii with too little data": (b"P3\n16384 16384\n65535\n1 2 3", "the file has 3"),
    "tiff tile": (tiff(TileWidth=1 << 16, TileLength=1 << 16), "tiles are far larger"),
    "png chunk": (png_of(ihdr(1, 1)) + b"\x7f\0\0\0iCCP", "over the limit of 16,777,216 bytes"),
    "png profile": (
        png_of(ihdr(1, 1), (b"iCCP", b"a\0\0" + zlib.compress(bytes(17 << 20), 1)), DATA, IEND),
        "ICC profile is over the limit",
    ),
    "png chunks": (png_of(ihdr(1, 1), *[(b"tEXt", b"")] * 65536, DATA, IEND), "over 65,536 chunks"),
    "webp chunks": (b"RIFF" + struct.pack("<I4s", 4 + 8 * 65537, b"WEBP") + bytes(8 * 65537), "over 65,536"),
    "jpeg segments": (JPEG[:2] + b"\xff\xfe\0\2" * 65536 + JPEG[2:], "over 65,536 segments"),
    "jpeg stray bytes": (JPEG[:20] + bytes(17 << 20) + JPEG[20:], "stray bytes"),
    "jpeg scans": (many_scans(), "over 256 scans"),
    "npy header": (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "damaged NPY header"),
    "pgm header": (b"P5\n#" + b"a" * (17 << 20) + b"\n1 1 255\na", "damaged PGM"),
}


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (data, _) in CASES.items():
        (folder / name).write_bytes(data)
    # Each BLAS thread reserves address space.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", READ_ALL, folder], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", CASES)
def test_refused_within_two_gigabytes(messages, name):
    assert CASES[name][1] in messages[name]


@pytest.mark.parametrize(
    "extension", ["png", "jpg", "tif", "npy", "ppm", "webp", "bmp", "avif", "jp2", "jxl"]
)
def test_the_pixel_limit_is_exact(extension):
    data = encoded(extension, noise(height=10, width=20))
    assert decoded(data, max_pixels=200).shape == (10, 20, 3)
    with pytest.raises(InputError, match="over the limit of 199"):
        decoded(data, max_pixels=199)
