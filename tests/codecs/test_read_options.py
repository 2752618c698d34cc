"""Frames, bands, a palette's ids, and what `imread` reads from."""

import io
import pickle

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from PIL import Image

import gpuproc
from gpuproc.codecs.gpu_registry import DECODERS
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.tags import Palette
from tests.codecs.files import (
    assert_same,
    by_openexr,
    by_pillow,
    decoded,
    encoded,
    exif_block,
    header_of,
    in_pillow,
    noise,
    srgb_profile,
    written_by,
)
from tests.support import decode_on_gpu

FRAMES = [np.roll(noise() & 0xC0, shift, axis=1) for shift in range(3)]
SEVEN = noise(7, "u2")


def animated(plugin, **options):
    rest = list(map(Image.fromarray, FRAMES[1:]))
    return by_pillow(FRAMES[0], plugin, save_all=True, append_images=rest, **options)


def pages_with_thumbnails(**options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **options) as writer:
        for frame in FRAMES:
            writer.write(frame[::2, ::2], subfiletype=1)
            writer.write(frame)
    return file.getvalue()


def on_gpu(lane, data, **options):
    header = header_of(data, **options)
    decoder = next((each for each in DECODERS if each.takes(header, len(data))), None)
    return decoder and decode_on_gpu(lane, decoder, [data], [header])[0]


SEVERAL = {
    "png": animated("PNG"),
    "gif": animated("GIF"),
    "webp": animated("WEBP", lossless=True),
    "avif": imagecodecs.avif_encode(np.stack(FRAMES), 100, speed=10),
    "tiff": pages_with_thumbnails(),
    "bigtiff": pages_with_thumbnails(bigtiff=True, byteorder=">"),
    "ppm": b"\n".join(encoded("ppm", frame) for frame in FRAMES),
    "npy": b"".join(written_by(np.save, frame) for frame in FRAMES),
    "npy in fortran order": b"".join(written_by(np.save, np.asfortranarray(frame)) for frame in FRAMES),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_each_frame_is_read_as_the_refusal_says(lane, name):
    data = SEVERAL[name]
    with pytest.raises(InputError, match=r"several.*from 0 to 2 with --frame"):
        header_of(data)
    for number, expected in enumerate(FRAMES):
        assert header_of(data, frame=number).frames == 3
        assert_same(decoded(data, frame=number)[..., :3], expected)
        if (image := on_gpu(lane, data, frame=number)) is not None:
            assert_same(image, expected)
    with pytest.raises(InputError, match=r"no frame 3.* 0 to 2") as refusal:
        header_of(data, frame=3)
    assert refusal.value.kind == "mismatch"


def test_the_frames_of_a_deep_avif():
    frames = np.stack(FRAMES).astype("u2") * 4
    data = imagecodecs.avif_encode(frames, 100, speed=10, bitspersample=10)
    assert_same(decoded(data, frame=2), frames[2])
    with pytest.raises(InputError, match="over the limit"):
        header_of(data, frame=2, max_pixels=2 * 13 * 19)


def test_the_views_of_a_stereo_camera(lane):
    data = bytearray(animated("MPO"))
    pictures = in_pillow(data)
    first = data.index(b"\0\0\3\0" + pictures.mpinfo[0xB002][0]["Size"].to_bytes(4, "little"))
    for at in range(first, first + 48, 16):
        data[at : at + 4] = b"\2\0\2\0"
    for number in range(3):
        pictures.seek(number)
        assert_same(decoded(data, frame=number), np.asarray(pictures))
    assert on_gpu(lane, data, frame=1) is None


def test_an_animation_that_begins_grey_leaves_room_for_colour():
    later = [Image.fromarray(255 - noise(1))]
    data = by_pillow(noise(1), "GIF", save_all=True, optimize=False, append_images=later)
    assert_same(decoded(data, frame=1), np.dstack([255 - noise(1)] * 3))


@pytest.mark.parametrize("extension", ["png", "jpg", "tif", "pgm", "jxl", "webp", "bmp"])
def test_a_single_image_is_frame_0(extension):
    data = encoded(extension, noise(1))
    assert_same(decoded(data, frame=0), decoded(data))
    with pytest.raises(InputError, match="no frame 1: the file holds one image"):
        header_of(data, frame=1)


@pytest.mark.parametrize(
    "data",
    [
        written_by(tifffile.imwrite, SEVEN, photometric="minisblack", planarconfig="contig"),
        written_by(
            tifffile.imwrite, np.moveaxis(SEVEN, 2, 0), photometric="minisblack", planarconfig="separate"
        ),
        written_by(np.save, SEVEN),
        imagecodecs.jpeg2k_encode(SEVEN, planar=False),
    ],
    ids=["tiff", "planar tiff", "npy", "jpeg 2000"],
)
def test_bands_are_picked_as_the_refusal_says(lane, data):
    with pytest.raises(InputError, match=r"7 channels.*--bands"):
        header_of(data)
    assert_same(decoded(data, bands=[6, 2, 1]), SEVEN[..., [6, 2, 1]])
    assert_same(decoded(data, bands=[4]), SEVEN[..., 4])
    assert on_gpu(lane, data, bands=[4]) is None
    with pytest.raises(InputError, match="no band 7: the bands are 0 to 6"):
        header_of(data, bands=[7])
    with pytest.raises(InputError, match="over the limit"):
        header_of(data, bands=[0], max_pixels=13 * 19)


@pytest.mark.parametrize("extension", ["png", "jpg", "ppm", "tif"])
def test_no_gpu_decoder_takes_a_file_whose_bands_are_reordered(lane, extension):
    data = encoded(extension, noise())
    assert_same(decoded(data, bands=[2, 1, 0]), decoded(data)[..., ::-1])
    assert on_gpu(lane, data, bands=[2, 1, 0]) is None
    assert_same(on_gpu(lane, data, bands=[0, 1, 2]), decoded(data))


@pytest.mark.parametrize(
    ("bands", "has_profile", "last"),
    [
        ([0, 1, 2], True, "alpha"),
        ([2, 1, 0, 3], False, "alpha"),
        ([0, 1, 2, 0], True, "unspecified"),
        ([0, 1], False, "unspecified"),
    ],
)
def test_tags_follow_the_bands(bands, has_profile, last):
    tags = header_of(by_pillow(noise(4), "PNG", icc_profile=srgb_profile()), bands=bands).tags
    assert (bool(tags.icc_profile), tags.last_channel) == (has_profile, last)


def test_the_parts_and_layers_of_an_exr():
    library = pytest.importorskip("OpenEXR")
    planes = [noise(1, "f4") + number for number in range(4)]
    parts = [library.Part({}, {"Y": plane}, str(number)) for number, plane in enumerate(planes)]
    assert_same(decoded(written_by(library.File(parts).write), frame=2), planes[2])
    layers = by_openexr({**dict(zip(["R", "G", "B", "depth.Z"], planes, strict=True)), "id": noise(1, "u4")})
    with pytest.raises(InputError, match=r"0 'R', 1 'G', 2 'B', 3 'id', 4 'depth.Z'"):
        header_of(layers)
    assert_same(decoded(layers, bands=[0, 1, 4]), np.dstack([*planes[:2], planes[3]]))
    assert_same(decoded(layers, bands=[3]), noise(1, "u4"))


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_a_palette_pngs_ids_on_both_codecs(lane, depth, channels):
    colors, ids = noise(channels, height=1, width=2**depth)[0], noise(1, width=70) >> (8 - depth)
    writer = png.Writer(70, 13, palette=list(map(tuple, colors.tolist())), bitdepth=depth)
    data = written_by(writer.write, ids.tolist())
    assert_same(decoded(data, palette_ids=True), ids)
    assert_same(on_gpu(lane, data, palette_ids=True), ids)
    header = header_of(data, palette_ids=True)
    assert header.tags.palette == Palette(colors[:, :3].tobytes(), colors[:, 3:].tobytes())
    assert header.plain == (depth == 8)
    assert header_of(data).tags.palette is None


def test_a_palette_tiffs_ids_on_both_codecs(lane):
    picture, colors = Image.fromarray(noise(1)), noise(3, height=1, width=256).tobytes()
    picture.putpalette(colors)
    data = by_pillow(picture, "TIFF", compression="tiff_lzw")
    assert_same(decoded(data, palette_ids=True), noise(1))
    assert_same(on_gpu(lane, data, palette_ids=True), noise(1))
    assert header_of(data, palette_ids=True).tags.palette == Palette(colors)


@pytest.mark.parametrize(("plugin", "mode"), [("PNG", "RGB"), ("PNG", "P"), ("JPEG", "RGB"), ("TIFF", "RGB")])
def test_the_stored_grid_is_kept_on_the_gpu(lane, plugin, mode):
    picture = Image.fromarray(noise()).convert(mode)
    expected = np.asarray(in_pillow(by_pillow(picture, plugin)).convert("RGB"))
    assert_same(on_gpu(lane, by_pillow(picture, plugin, exif=exif_block(6)), orient=False), expected)


def test_imread_takes_bytes_and_open_files(tmp_path):
    data = SEVERAL["tiff"]
    (tmp_path / "a").write_bytes(b"skipped" + data)
    with open(tmp_path / "a", "rb") as file:
        file.seek(7)
        for source in (data, bytearray(data), memoryview(data), io.BytesIO(data), file):
            assert_same(gpuproc.imread(source, frame=1, bands=(2, 0)), FRAMES[1][..., [2, 0]])
        with pytest.raises(InputError, match="a: the file is empty"):
            gpuproc.imread(file)
    with open(tmp_path / "a") as file, pytest.raises(UsageError, match='"rb"'):
        gpuproc.imread(file)


@pytest.mark.parametrize(
    "options",
    [{"frame": -1}, {"frame": "all"}, {"bands": []}, {"bands": "0,1"}, {"bands": range(5)}, {"bands": [0.5]}],
    ids=str,
)
def test_impossible_options(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        gpuproc.imread(SEVERAL["png"], **options)


@pytest.mark.parametrize(
    ("data", "options", "kind"),
    [
        (encoded("png", noise())[:99], {}, "damaged"),
        (b"%PDF-1.7", {}, "unsupported"),
        (encoded("png", noise()), {"max_pixels": 9}, "limit"),
        (encoded("png", noise()), {"bands": [3]}, "mismatch"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_keeps_its_kind_with_a_name_and_across_processes(tmp_path, data, options, kind):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(InputError) as refusal:
        gpuproc.imread(tmp_path / "a", **options)
    sent = pickle.loads(pickle.dumps(refusal.value))
    assert (sent.kind, str(sent)) == (kind, str(refusal.value))
