"""Files made by other libraries or by hand, and the shortest way through our readers and writers."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageCms

from gpuproc import codecs
from gpuproc.codecs.base import ReadOptions, WriteOptions
from gpuproc.codecs.reading import from_memory
from gpuproc.core.tags import Tags


def header_of(data, **options):
    return codecs.read_header(from_memory(data), len(data), ReadOptions(**options))


def read(data, **options):
    """The pixels and the warnings."""
    return codecs.decode(data, header_of(data, **options), ReadOptions(**options))


def decoded(data, **options):
    """The pixels of a file that draws no warning."""
    return read(data, strict=True, **options).image


def write_options(**given):
    tags = Tags(**{name: given.pop(name) for name in Tags._fields if name in given})
    return WriteOptions(**{"tags": tags} | given)


def encoded(extension, image, **options):
    return b"".join(codecs.format_for(extension).encode(image, write_options(**options)))


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def noise(channels=3, dtype="u1", height=13, width=19):
    rng, dtype = np.random.default_rng(channels), np.dtype(dtype)
    shape = (height, width) if channels == 1 else (height, width, channels)
    if dtype.kind == "f":
        return rng.normal(0, 100, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def photograph(height=48, width=64):
    from skimage import data

    return np.ascontiguousarray(data.astronaut()[90 : 90 + height, 180 : 180 + width])


def flat_pictures():
    y, x = np.ogrid[:270, :960]
    disc = ((x - 400) ** 2 + (y - 130) ** 2 < 10_000).astype("u1")
    colored = np.full((270, 960, 3), (200, 30, 90), "u1")
    return [colored, disc, disc * 0, disc * 0 + np.uint16(7777), np.zeros((111, 111, 3), "u1")]


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def written_by(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def by_pillow(image, plugin, **options):
    picture = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    return written_by(picture.save, plugin, **options)


def by_openexr(channels, **header):
    import OpenEXR

    planes = {name: np.ascontiguousarray(plane) for name, plane in channels.items()}
    return written_by(OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, **header}, planes).write)


def in_pillow(data):
    return Image.open(io.BytesIO(data))


def exif_block(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif.tobytes()


def chunk(kind, body):
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def png_of(*chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(kind, body) for kind, body in chunks)


def ihdr(width, height, depth=8, color_type=0, interlace=0):
    return b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlace)


IEND = (b"IEND", b"")


def by_pypng(data):
    """pypng's pixels, with 1, 2 and 4 bits scaled to 8."""
    import png

    reader = png.Reader(bytes=data)
    reader.preamble()
    # pypng would drop the low bits that an sBIT chunk calls insignificant.
    reader.sbit = None
    width, height, rows, info = reader.asDirect()
    depth = info["bitdepth"]
    image = np.array([list(row) for row in rows], "u2" if depth == 16 else "u1").reshape(height, width, -1)
    image *= 255 // (2**depth - 1) if depth < 8 else 1
    return image[..., 0] if image.shape[2] == 1 else image
