"""A window of a file holds the pixels that slicing the whole image gives."""

import os
import tracemalloc
import zipfile
import zlib
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import tifffile
from imagecodecs import cms_profile
from PIL import Image

import gpuproc
from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.gpu_registry import DECODERS
from gpuproc.codecs.image_file import ImageFile, pieces_of
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.io.sources.entries import DEFLATED, Archive, Entry
from tests.cli.archives import write_tar, write_zip
from tests.codecs.files import assert_same, noise

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
HEIGHT, WIDTH = 53, 71
LAYOUTS = [
    {"tile": (16, 32)},
    {"tile": (32, 16), "compression": "zlib", "predictor": True, "bigtiff": True},
    {"rowsperstrip": 7, "compression": "lzw", "predictor": True, "byteorder": ">"},
    {"rowsperstrip": 7, "byteorder": ">"},
    {"rowsperstrip": HEIGHT},
]
TILES = {"tile": (16, 16), "compression": "zlib"}


def picture(channels=3, dtype="u1", height=HEIGHT, width=WIDTH):
    return noise(channels, dtype, height, width)


def check_windows(path, expected=None, entry=None, in_parts=True, **reading):
    options = ReadOptions(**reading)
    whole = ImageFile.open(str(path), options, entry)
    image = whole.decode()
    if expected is not None:
        assert_same(image, expected)
    pieces = pieces_of(str(path), options, entry)
    assert (pieces and pieces.spec) == (whole.header.spec if in_parts else None)
    height, width = image.shape[:2]
    for window in (
        (0, 0, width, height),
        (width - 1, height - 1, 1, 1),
        (16, 16, 16, 16),
        (5, 9, 33, 26),
        (30, 20, width - 30, height - 20),
    ):
        x, y, across, down = window
        file = ImageFile.open(str(path), replace(options, window=window), entry)
        part = file.decode()
        assert_same(part, image[y : y + down, x : x + across])
        assert part.flags.c_contiguous
        assert (file.header.spec, file.header.tags) == (Spec.of(part), whole.header.tags)
        assert file.copy() is None
        assert not any(decoder.takes(file.header, file.size) for decoder in DECODERS)
    return whole


def by_gdal(path, image, mask=None, **profile):
    planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    count, height, width = planes.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=image.dtype, **profile) as file:
        file.write(planes)
        if mask is not None:
            file.write_mask(mask)
            file.build_overviews([2, 4])


def gdal_tiles(side=16):
    return {"tiled": True, "blockxsize": side, "blockysize": side}


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_every_layout(tmp_path, dtype, layout):
    path, image = tmp_path / "a.tif", picture(3, dtype)
    tifffile.imwrite(path, image, photometric="rgb", **layout)
    check_windows(path, image)
    tifffile.imwrite(path, np.moveaxis(image, 2, 0), photometric="rgb", planarconfig="separate", **layout)
    check_windows(path, image)
    check_windows(path, image[..., 1], bands=(1,))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_windows_and_pieces_are_upright(tmp_path, orientation):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, picture(), tile=(16, 32), extratags=[(274, "H", 1, orientation)])
    check_windows(path)
    check_windows(path, picture(), orient=False)
    assert pieces_of(str(path), ReadOptions())[1:3] == ((16, 32) if orientation >= 5 else (32, 16))


@pytest.mark.parametrize(
    ("channels", "kind"),
    [
        (3, {"compression": "jpeg"}),
        (3, {"compression": "webp"}),
        (4, {"photometric": "separated"}),
        (3, {"photometric": "cielab"}),
        (1, {"photometric": "miniswhite"}),
        (4, {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        (1, {"colormap": np.arange(768, dtype="u2").reshape(3, 256) * 85}),
    ],
)
def test_every_kind_of_colour(tmp_path, channels, kind):
    for layout in ({"tile": (16, 32)}, {"rowsperstrip": 16}):
        tifffile.imwrite(tmp_path / "a.tif", picture(channels), **kind, **layout)
        check_windows(tmp_path / "a.tif")
        check_windows(tmp_path / "a.tif", palette_ids=True)


@pytest.mark.parametrize("layout", [gdal_tiles(), {"blockysize": 8}, {"blockysize": 8, "compress": "lzw"}])
@pytest.mark.parametrize(("bits", "gain"), [(1, 255), (4, 17), (12, 1)])
def test_narrow_samples(tmp_path, bits, gain, layout):
    image = picture(1, "u2") >> 16 - bits
    image = image.astype("u1") if bits < 8 else image
    by_gdal(tmp_path / "a.tif", image, nbits=bits, photometric="minisblack", **layout)
    check_windows(tmp_path / "a.tif", image * gain)


def test_frames_bands_and_srgb(tmp_path):
    path, pages = tmp_path / "a.tif", picture(1, height=3 * HEIGHT).reshape(3, HEIGHT, WIDTH)
    for layout in (TILES, {}):
        tifffile.imwrite(path, pages, photometric="minisblack", **layout)
        for frame in (2, 0, 1):
            check_windows(path, pages[frame], frame=frame)
        with pytest.raises(InputError, match="several pages"):
            ImageFile.open(str(path), ReadOptions(window=(0, 0, 1, 1)))
    bands = np.dstack([picture(3), picture(4)])
    tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig", **TILES)
    check_windows(path, bands[..., [6, 0]], bands=(6, 0))
    tifffile.imwrite(path, picture(), iccprofile=cms_profile("adobergb"), **TILES)
    assert (check_windows(path, srgb=True).decode() != picture()).any()


@pytest.mark.parametrize(
    ("dtype", "values", "profile", "nodata"),
    [
        ("u1", (5, 5), {}, 0),
        ("u1", (0, 255), {}, 254),
        ("u1", (0, 255), {"nodata": 7}, 7),
        ("u1", (0, 255), {"compress": "jpeg", "photometric": "ycbcr"}, 0),
        ("f4", (0, 255), {}, np.nan),
    ],
)
def test_all_windows_mark_holes_with_one_value(tmp_path, monkeypatch, dtype, values, profile, nodata):
    monkeypatch.setattr("gpuproc.codecs.tiff.windows._COVERING_PIXELS", 512)
    image, mask = np.full((HEIGHT, WIDTH, 3), 9, dtype), np.ones((HEIGHT, WIDTH), bool)
    image[-1, -2], image[-1, 0], mask[10:20, 12:40] = *values, False
    by_gdal(tmp_path / "a.tif", image, mask, **gdal_tiles(), **profile)
    whole = check_windows(tmp_path / "a.tif")
    np.testing.assert_equal(whole.header.tags.nodata, nodata)
    np.testing.assert_equal(whole.decode()[~mask], nodata)


def test_sparse_tiles_are_holes(tmp_path):
    image = picture(1, "i2")
    image[:32, 16:48] = -5
    by_gdal(tmp_path / "a.tif", image, nodata=-5, sparse_ok=True, **gdal_tiles())
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert 0 in file.pages[0].dataoffsets
    check_windows(tmp_path / "a.tif", image)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.npy", "a.webp", "one_strip.tif", "ycbcr.tif"])
def test_other_files_are_decoded_whole_under_the_usual_limit(tmp_path, name):
    path = tmp_path / name
    if name.endswith(".tif"):
        Image.fromarray(picture()).convert("YCbCr" if "ycbcr" in name else "RGB").save(
            path, compression="tiff_lzw"
        )
    else:
        gpuproc.imwrite(path, picture())
    check_windows(path, in_parts=False)
    check_windows(path, in_parts=False, bands=(2, 0))
    assert pieces_of(str(path), ReadOptions(1000)) is None
    for window in (None, (0, 0, 2, 2)):
        with pytest.raises(InputError, match=r"71 x 53 pixels, over the limit of 1,000 \(--max-pixels\)$"):
            ImageFile.open(str(path), ReadOptions(1000, window=window))


@pytest.mark.parametrize("side", [64, 400])
def test_members_of_archives(tmp_path, side):
    image = picture(height=side, width=side)
    tifffile.imwrite(tmp_path / "a.tif", image, **TILES)
    data, paths = (tmp_path / "a.tif").read_bytes(), (tmp_path / "a.tar", tmp_path / "a.zip")
    write_tar(paths[0], {"a.tif": data})
    write_zip(paths[1], {"a.tif": data})
    tar, zipped = (Archive(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths)
    check_windows("a.tif", image, Entry(tar, 512, len(data)))
    with zipfile.ZipFile(paths[1]) as archive:
        (info,) = archive.infolist()
    entry = Entry(zipped, 0, len(data), DEFLATED, info.compress_size, info.CRC, zlib.crc32(b"a.tif"))
    check_windows("a.tif", image, entry, in_parts=False)


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize("window", [(-1, 0, 5, 5), (0, 0, 0, 5), (67, 0, 5, 5), (0, 49, 5, 5)])
def test_a_window_outside_the_image_is_refused(tmp_path, name, window):
    Image.fromarray(picture()).save(tmp_path / name)
    with pytest.raises(InputError, match="is not inside the image, which is 71 x 53"):
        ImageFile.open(str(tmp_path / name), ReadOptions(window=window))


def test_the_limit_holds_for_the_window_and_for_a_segment(tmp_path):
    path = str(tmp_path / "a.tif")
    tifffile.imwrite(path, picture(), **TILES)
    assert_same(ImageFile.open(path, ReadOptions(256, window=(3, 4, 16, 16))).decode(), picture()[4:20, 3:19])
    assert pieces_of(path, ReadOptions(256))[:3] == (Spec.of(picture()), 16, 16)
    assert "gpuproc tile" in ImageFile.open(path, ReadOptions()).tile_advice
    with pytest.raises(InputError, match=r"over the limit of 256 .*gpuproc tile"):
        gpuproc.imread(path, max_pixels=256)
    with pytest.raises(InputError, match=r"the window is 17 x 16 pixels, over the limit.*\)$"):
        ImageFile.open(path, ReadOptions(256, window=(0, 0, 17, 16)))
    assert pieces_of(path, ReadOptions(255)) is None
    with pytest.raises(InputError, match=r"over the limit of 255 .*\)$"):
        ImageFile.open(path, ReadOptions(255, window=(0, 0, 1, 1)))


@pytest.mark.parametrize("layout", [TILES, {}, {"rowsperstrip": 8, "compression": "zlib"}], ids=str)
def test_a_size_that_the_data_cannot_hold_fails(tmp_path, layout):
    path = str(tmp_path / "a.tif")
    tifffile.imwrite(path, picture(), **layout)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags[256].overwrite(1_000_000)
    with pytest.raises(InputError, match="damaged TIFF"):
        ImageFile.open(path, ReadOptions(window=(0, 0, 8, 8))).decode()


@pytest.mark.parametrize("layout", [TILES, {}], ids=str)
def test_a_truncated_file_fails_in_the_plan(tmp_path, layout):
    path = str(tmp_path / "a.tif")
    tifffile.imwrite(path, picture(), **layout)
    os.truncate(path, os.path.getsize(path) - 10)
    with pytest.raises(InputError, match="truncated"):
        pieces_of(path, ReadOptions())


@pytest.mark.parametrize("window", [None, (0, 0, 8, 8)])
def test_an_unknown_arrangement_of_channels_fails(tmp_path, window):
    path = str(tmp_path / "a.tif")
    tifffile.imwrite(path, picture(), **TILES)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags[284].overwrite(3)
    with pytest.raises(InputError, match="neither interleaved nor planar"):
        ImageFile.open(path, ReadOptions(window=window)).decode()


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, pread, preadv = [], os.pread, os.preadv
    monkeypatch.setattr(os, "pread", lambda file, size, at: sizes.append(size) or pread(file, size, at))
    monkeypatch.setattr(os, "preadv", lambda file, to, at: sizes.append(len(to[0])) or preadv(file, to, at))
    return sizes


@pytest.mark.parametrize(
    "layout",
    [{"tile": (64, 64), "compression": "zlib"}, {"rowsperstrip": 16, "compression": "lzw"}, {}],
    ids=str,
)
def test_a_window_takes_few_bytes_of_the_file_and_of_memory(tmp_path, bytes_read, layout):
    path = str(tmp_path / "a.tif")
    tifffile.imwrite(path, picture(height=2048, width=512), **layout)
    options = ReadOptions(window=(100, 1000, 200, 100))
    ImageFile.open(path, options).decode()
    assert 0 < sum(bytes_read) < os.path.getsize(path) / 10
    tracemalloc.start()
    file = ImageFile.open(path, options)
    file.decode()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < file.host_bytes < file.size / 5


@pytest.mark.parametrize(
    ("channels", "dtype", "kind"),
    [
        (4, "u1", {"photometric": "separated"}),
        (3, "u1", {"photometric": "cielab"}),
        (3, "u2", {"photometric": "cielab"}),
        (4, "u1", {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        (3, "u1", None),
    ],
)
def test_converting_colours_or_marking_holes_stays_within_host_bytes(tmp_path, channels, dtype, kind):
    path, image = str(tmp_path / "a.tif"), picture(channels, dtype, 1200, 1200)
    if kind is None:
        by_gdal(path, image, image[..., 0] > 9, **gdal_tiles(256))
    else:
        tifffile.imwrite(path, image, tile=(256, 256), **kind)
    small = ImageFile.open(path, ReadOptions(window=(5, 60, 20, 200))).decode()
    file = ImageFile.open(path, ReadOptions(window=(5, 0, 1190, 1200)))
    tracemalloc.start()
    large = file.decode()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < file.host_bytes
    assert_same(large[60:260, :20], small)


def test_the_value_for_holes_is_looked_for_once(tmp_path, bytes_read):
    path, image = str(tmp_path / "a.tif"), picture(height=1024, width=512) | 1
    by_gdal(path, image, image[..., 0] > 9, **gdal_tiles(64))
    pieces_of(path, ReadOptions())
    assert sum(bytes_read) < image.nbytes / 10
    for x in range(3):
        assert ImageFile.open(path, ReadOptions(window=(x, 0, 9, 9))).header.tags.nodata == 0
    assert image.nbytes < sum(bytes_read) < 1.5 * image.nbytes
