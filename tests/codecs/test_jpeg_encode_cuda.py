"""The GPU's JPEG encoder, byte for byte against the host's, Pillow and OpenCV."""

import io

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageCms

from gpuproc.codecs import format_for
from gpuproc.codecs.base import WriteOptions
from gpuproc.codecs.jpeg import encode_tables
from gpuproc.codecs.jpeg.encode_cuda import JpegEncoder
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.lane import Lane
from tests.support import separate_allocations, upload_table

JPEG, ENCODER = format_for(".jpg"), JpegEncoder()
GUARD = 256
each_layout = pytest.mark.parametrize("layout", ["grey", "420", "444"])


def in_layout(images, layout, quality, profile=None):
    arrays = [np.ascontiguousarray(image[..., 1] if layout == "grey" else image) for image in images]
    return arrays, WriteOptions(quality, "420" if layout == "grey" else layout, Tags(profile))


def encode(lane, arrays, options):
    """The files, or None if they are left to the host."""
    images = upload_table(arrays)
    if (made := ENCODER.encode(lane, images, JPEG, options)) is None:
        return None
    places = zip(made.rows.ptr.tolist(), made.rows.row_bytes.tolist(), strict=True)
    scans = [memoryview(lane.download(Buffer(*place, None), np.uint8)) for place in places]
    return [
        b"".join(ENCODER.frame(scan, Spec.of(array), JPEG, options))
        for scan, array in zip(scans, arrays, strict=True)
    ]


def by_pillow(array, options):
    file, sampling = io.BytesIO(), {"subsampling": ":".join(options.subsampling)} if array.ndim == 3 else {}
    Image.fromarray(array).save(
        file, "JPEG", quality=options.lossy_quality, icc_profile=options.tags.icc_profile, **sampling
    )
    return file.getvalue()


def assert_as_libjpeg(lane, images, layout, quality, profile=None):
    arrays, options = in_layout(images, layout, quality, profile)
    with separate_allocations(lane):
        files = encode(lane, arrays, options)
    for array, file in zip(arrays, files, strict=True):
        assert file == b"".join(JPEG.encode(array, options)), array.shape
        assert file == by_pillow(array, options), array.shape
    return files


def noise(height, width, seed=0):
    return np.random.default_rng([height, width, seed]).integers(0, 256, (height, width, 3), np.uint8)


def flat(height, width, colour=128):
    return np.full((height, width, 3), colour, np.uint8)


@each_layout
def test_every_remainder_of_the_sides(lane, layout):
    sizes = [(side, side * 7 % 34 + 1) for side in range(1, 35)] + [
        (1, 1),
        (8, 8),
        (16, 16),
        (24, 8),
        (4, 43),
    ]
    assert_as_libjpeg(lane, [noise(*size) for size in sizes], layout, 90)


@each_layout
def test_strips_that_end_anywhere(lane, layout):
    side, strip = {"grey": (8, 191), "420": (16, 31), "444": (8, 63)}[layout]
    images = [noise(3, side * count) for count in (strip - 1, strip, strip + 1, 2 * strip)]
    images += [noise(side * (strip + 2) - 9, 5), skimage.data.chelsea()[:190, :250]]
    # A last strip of one flat MCU is as short as any, and these begin at various bits of a byte.
    for seed in range(8):
        images.append(flat(side, side * (strip + 1)))
        images[-1][:, :side] = noise(side, side, seed)
    assert_as_libjpeg(lane, images, layout, 95)


def test_more_strips_than_a_warp_adds_at_once(lane):
    assert_as_libjpeg(lane, [skimage.data.coffee()[:380, :370], noise(9, 9)], "444", 75)


@each_layout
@pytest.mark.parametrize("quality", [1, 24, 50, 100])
def test_extreme_contents(lane, layout, quality):
    y, x = np.mgrid[:32, :48]
    corners = np.uint8([[255 * (number >> bit & 1) for bit in range(3)] for number in range(8)])
    # The largest steps of DC, the largest AC values, and nothing but the last coefficient.
    squares = [
        corners[np.where((y // size + x // size) % 2, colour, 7 - colour)]
        for size, colour in [(16, 4), (16, 1), (8, 0), (4, 0), (4, 4), (1, 0)]
    ]
    last = 128 + 100 * np.cos((2 * y + 1) * 7 * np.pi / 16) * np.cos((2 * x + 1) * 7 * np.pi / 16)
    images = [*squares, np.dstack([last.round().astype(np.uint8)] * 3), corners[noise(32, 48)[..., 0] % 8]]
    assert_as_libjpeg(lane, [*images, flat(9, 9, 0), flat(9, 9, 255)], layout, quality)


@each_layout
def test_stuffed_bytes_across_strips(lane, layout):
    # Long codes are mostly ones. The flat image lends its room.
    images = [noise(40, 400, seed) // 128 * 255 for seed in range(4)]
    files = assert_as_libjpeg(lane, [*images, flat(120, 400)], layout, 100)
    assert all(file.count(b"\xff\x00") > 100 for file in files[:-1])


@each_layout
def test_the_header_at_every_quality(layout):
    for quality in range(1, 101):
        (array,), options = in_layout([flat(3, 300)], layout, quality)
        assert by_pillow(array, options).startswith(encode_tables.header(Spec.of(array), options))


@pytest.mark.parametrize(("layout", "factors"), [("420", 0x221111), ("444", 0x111111)])
def test_opencv_writes_the_same_file(lane, layout, factors):
    image = skimage.data.chelsea()[100:175, 150:251]
    flags = [cv2.IMWRITE_JPEG_QUALITY, 85, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factors]
    theirs = cv2.imencode(".jpg", image[..., ::-1], flags)[1].tobytes()
    assert encode(lane, *in_layout([image], layout, 85)) == [theirs]


def test_a_long_profile_is_carried_unless_it_is_for_other_pixels(lane):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes() + bytes(70_000)
    (file,) = assert_as_libjpeg(lane, [noise(9, 9)], "420", 95, profile)
    assert Image.open(io.BytesIO(file)).info["icc_profile"] == profile
    (grey,) = encode(lane, *in_layout([noise(9, 9)], "grey", 95, profile))
    assert "icc_profile" not in Image.open(io.BytesIO(grey)).info


@each_layout
def test_photographs_at_quality_100_fit_the_memory_that_they_declare(gpu, layout):
    # Thumbnails with no smoothing are the busiest.
    grass = np.dstack([skimage.data.grass()[:96, :96]] * 3)
    for image in skimage.data.astronaut()[::8, ::8], skimage.data.coffee()[::6, ::6], grass, noise(1, 1):
        (array,), options = in_layout([image], layout, 100)
        size, stream = ENCODER.scratch_bytes(JPEG, Spec.of(array)), gpu.new_stream()
        memory = gpu.allocate(size + GUARD)
        gpu.fill(memory.ptr, 0xA5, memory.nbytes, stream)
        lane = Lane(gpu, stream, memory.part(0, size))
        assert encode(lane, [array], options) == [by_pillow(array, options)]
        assert (lane.download(memory.part(size, GUARD), np.uint8) == 0xA5).all()


@pytest.mark.parametrize("layout", ["grey", "444"])
def test_images_that_outgrow_their_room_are_left_to_the_host(lane, layout):
    images = [noise(64, 400) // 128 * 255, noise(8, 8) // 128 * 255]
    assert encode(lane, *in_layout(images, layout, 100)) is None


@pytest.mark.real_gpu
@each_layout
def test_large_batches_and_large_images(lane, layout):
    photo, random = np.tile(skimage.data.astronaut(), (8, 9, 1)), np.random.default_rng(0)
    places = random.integers(1, 300, (1500, 4)).tolist()
    crops = [photo[top : top + height, left : left + width] for top, left, height, width in places]
    assert_as_libjpeg(lane, [photo[:4001, :4503], *crops, noise(2, 65500), noise(65500, 2)], layout, 95)
