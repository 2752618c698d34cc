"""The CUDA TIFF encoder, against tifffile, libtiff, Pillow and zlib."""

import io
import zlib

import cv2
import numpy as np
import pytest
import skimage.data
import tifffile

from gpuproc.codecs import format_for
from gpuproc.codecs.base import WriteOptions
from gpuproc.codecs.tiff.encode_cuda import TiffEncoder
from gpuproc.core.spec import Spec
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import spread
from tests.codecs.files import assert_same, encoded, in_pillow, noise, photograph, srgb_profile, write_options
from tests.support import by_type, separate_allocations, upload_table

TIFF, ENCODER = format_for("tif"), TiffEncoder()
STRIP_TAGS = {"StripOffsets", "StripByteCounts"}


def encode(lane, images, **options):
    """Each image's file. Those of one type go in one batch."""
    options = write_options(**options)

    def files_of(rows):
        table = upload_table([images[row] for row in rows])
        with separate_allocations(lane):
            payloads = ENCODER.encode(lane, table, TIFF, options)
        columns = [spread(column, len(rows)).tolist() for column in payloads.rows]
        for row, ptr, pitch, row_bytes, height in zip(rows, *columns, strict=True):
            stored = lane.download(Buffer(ptr, (pitch or row_bytes) * height, table), np.uint8)
            payload = memoryview(stored.reshape(height, -1)[:, :row_bytes].tobytes())
            yield b"".join(ENCODER.frame(payload, Spec.of(images[row]), TIFF, options))

    return by_type([[image] for image in images], files_of)


def page_of(file):
    (page,) = tifffile.TiffFile(io.BytesIO(file)).pages
    return page


def tags_of(file):
    return [(tag.name, tag.dtype, tag.value) for tag in page_of(file).tags if tag.name not in STRIP_TAGS]


def assert_holds(file, image):
    page = page_of(file)
    assert_same(page.asarray(), image)
    if page.compression != 1:
        for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True):
            inflater = zlib.decompressobj()
            inflater.decompress(file[offset : offset + size])
            assert inflater.eof and not inflater.unused_data


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"])
def test_every_type_has_the_hosts_tags(lane, dtype):
    shapes = (13, 19), (1, 1), (40, 1), (1, 5), (3, 64)
    images = [noise(channels, dtype, *shape) for channels in (1, 2, 3, 4) for shape in shapes]
    for file, image in zip(encode(lane, images), images, strict=True):
        assert_holds(file, image)
        assert tags_of(file) == tags_of(encoded("tif", image))


def test_strips_of_noise_and_runs(lane):
    rng = np.random.default_rng(0)
    steps = np.repeat(rng.integers(0, 3, 900), rng.integers(1, 400, 900))[:70000]
    # Counts that grow as Fibonacci's numbers ask for codes longer than are allowed.
    skewed = rng.permutation(np.repeat(np.arange(21), (1.62 ** np.arange(21)).astype(int)))
    images = [
        noise(1, "u1", 140, 1001),
        noise(3, "u2", 2, 11000),
        np.zeros((300, 256), "u1"),
        np.full((9, 777, 4), 300, "u2"),
        steps.cumsum().astype("u1").reshape(70, -1),
        steps.astype("u2").reshape(-1, 7),
        skewed.cumsum().astype("u1")[None],
    ]
    for file, image in zip(encode(lane, images), images, strict=True):
        assert_holds(file, image)


def test_the_longest_row(lane):
    image = np.full((1, (1 << 19) - 2), 255, "u1").cumsum(axis=1, dtype="u1")
    image[0, ::8] = 0
    assert ENCODER.takes(TIFF, Spec.of(image))
    assert not ENCODER.takes(TIFF, Spec(image.shape[1] + 1, 1, 1, image.dtype))
    assert_holds(encode(lane, [image])[0], image)


def test_libtiff_and_pillow_read_it_and_find_the_profile(lane):
    rgb, profile = photograph(90, 300), srgb_profile()
    images = [rgb, rgb[..., 1].astype("u2") * 200, rgb[..., 0] / np.float32(3)]
    for file, image in zip(encode(lane, images, icc_profile=profile), images, strict=True):
        by_opencv = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_UNCHANGED)
        assert_same(by_opencv[..., ::-1] if image.ndim == 3 else by_opencv, image)
        assert_same(np.asarray(in_pillow(file)), image)
        assert in_pillow(file).info.get("icc_profile") == (profile if image.ndim == 3 else None)


def test_files_are_no_larger_than_opencvs(lane):
    photo = skimage.data.astronaut()
    counts = cv2.pyrDown(np.random.default_rng(0).poisson(photo[..., 1] * 8.0).astype("u2"))
    images = [counts, photo[:128], skimage.data.horse().astype("u1") * 255, np.zeros((256, 512), "u1")]
    for file, image in zip(encode(lane, images), images, strict=True):
        assert len(file) <= len(cv2.imencode(".tif", image)[1])


def test_it_keeps_to_the_memory_that_it_declares(gpu):
    images = [noise(1, "u1", 70, 1000), noise(1, "u1", 1, 1)]
    arena = gpu.allocate(sum(ENCODER.scratch_bytes(TIFF, Spec.of(image)) + 1024 for image in images))
    lane = Lane(gpu, gpu.new_stream(), arena)
    ptr, _, sizes, _ = ENCODER.encode(lane, upload_table(images), TIFF, WriteOptions()).rows
    assert ptr[0] + sizes[0] <= ptr[1] and ptr[1] + sizes[1] <= arena.ptr + arena.nbytes
