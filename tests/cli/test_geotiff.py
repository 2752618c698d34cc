"""What GDAL reads in a GeoTIFF is still true of the outputs: scales, holes and RPCs."""

import math

import numpy as np
import pytest
import tifffile

import gpuproc
from tests.cli.runner import records, run_cli, succeed

rasterio = pytest.importorskip("rasterio")
pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
]
MOVES = ["resize --factor 0.5", "pyrdown", "crop --size 40x20 --at center"]


def save(path, pixels, mask=None, colormap=None, attributes=(), tags=(), **profile):
    bands = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    count, height, width = bands.shape
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 500000, 0, -30, 4100000)}
    profile = profile if "rpcs" in profile else place | profile
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile) as file,
    ):
        if colormap:
            file.write_colormap(1, colormap)
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
        for name, value in dict(attributes).items():
            setattr(file, name, value)
        file.update_tags(1, **dict(tags))


def process(steps, device="cpu", *options):
    command, *rest = steps.split()
    succeed(command, "in.tif", *rest, *options, "-o", "out.tif", "--device", device)
    return rasterio.open("out.tif")


def stats(device="cpu"):
    (record,) = records(succeed("stats", "in.tif", "--json", "--device", device))
    return record["channels"][0]


def half_empty(dtype, value, under, channels=1):
    """The left half is holes."""
    pixels = np.full((32, 48, channels), value, dtype)
    pixels[:, :24] = under
    return pixels, np.tile(np.arange(48) >= 24, (32, 1))


def assert_half_empty(file, value):
    pixels, middle = file.read(masked=True), file.width // 2
    assert pixels.mask[..., : middle - 1].all() and not pixels.mask[..., middle:].any()
    np.testing.assert_allclose(pixels.compressed(), value, rtol=1e-6)


@pytest.mark.parametrize("steps", MOVES)
def test_a_band_keeps_its_scale_offset_unit_and_name_but_not_its_statistics(device, steps):
    said = {"scales": (0.01,), "offsets": (149,), "units": ("°K <a&b>",), "descriptions": ('"air"',)}
    save("in.tif", np.full((32, 48), 15000, "u2"), attributes=said, tags={"STATISTICS_MEAN": 7})
    with process(steps, device) as file:
        assert {name: getattr(file, name) for name in said} == said
        assert file.read(1)[0, 0] * file.scales[0] + file.offsets[0] == 299
        assert file.tags(1) == {}


def test_picked_bands_keep_their_own_scales():
    said = {"scales": (1, 2, 3, 4, 5), "offsets": (0, -2, -3, -4, -5), "units": tuple("abcde")}
    save("in.tif", np.zeros((8, 8, 5), "i2"), attributes=said)
    with process("pyrdown", "cpu", "--bands", "4,0,2") as file:
        assert (file.scales, file.offsets, file.units) == ((5, 1, 3), (-5, 0, -3), ("e", "a", "c"))


@pytest.mark.parametrize(
    "steps", ["colordisp --range 0:20000", "convert --type uint8", "convert --channels rgb"]
)
def test_a_scale_is_never_stale(steps):
    save("in.tif", np.full((8, 8), 15000, "f4" if "disp" in steps else "u2"), attributes={"scales": (0.01,)})
    with process(steps) as file:
        is_true = np.allclose(file.read()[:, 0, 0] * np.array(file.scales), 150, atol=1.3)
        assert is_true or set(file.scales) == {1}


def test_the_loss_of_a_scale_is_reported():
    save("in.tif", np.zeros((8, 8), "u2"), attributes={"scales": (0.01,)})
    assert "do not keep the scale, offset" in run_cli("pyrdown", "in.tif", "-o", "out.png")[2]


@pytest.mark.parametrize("photometric", ["MINISBLACK", "MINISWHITE"])
@pytest.mark.parametrize("bits", [1, 2, 4, 6])
def test_no_data_and_the_scale_follow_narrow_samples(bits, photometric):
    value, nodata = 2**bits // 3, 2**bits - 1
    said = {"scales": (0.5,), "offsets": (10,)}
    save(
        "in.tif",
        half_empty("u1", value, nodata)[0],
        nodata=nodata,
        nbits=bits,
        photometric=photometric,
        attributes=said,
    )
    assert stats()["count"] == 32 * 24
    with process("crop --size 40x20 --at center") as file:
        assert_half_empty(file, (value * 0.5 + 10 - file.offsets[0]) / file.scales[0])


@pytest.mark.parametrize("steps", MOVES)
@pytest.mark.parametrize(
    ("dtype", "value", "channels", "form"),
    [
        ("u1", 0, 3, {"tiled": True, "blockxsize": 16, "blockysize": 16}),
        ("u1", 255, 1, {"compress": "deflate"}),
        ("i2", -32768, 1, {"bigtiff": "yes"}),
        ("f4", 0.0, 2, {"interleave": "band"}),
    ],
)
def test_masked_pixels_stay_holes(device, steps, dtype, value, channels, form):
    save("in.tif", *half_empty(dtype, value, 77, channels), **form)
    found = stats(device)
    assert (found["count"], found["mean"]) == (32 * 24, value)
    with process(steps, device) as file:
        assert_half_empty(file, value)


def test_a_mask_is_found_among_overviews_and_adds_to_a_no_data_value():
    pixels, mask = half_empty("u2", 500, 77)
    pixels[:, :4], mask[:, :4] = 9, True
    save("in.tif", pixels, mask, nodata=9)
    with rasterio.open("in.tif", "r+") as file:
        file.build_overviews([2, 4])
    with process("pyrdown") as file:
        assert file.nodata == 9
        assert_half_empty(file, 500)


def test_a_mask_over_jpeg_tiles():
    save("in.tif", *half_empty("u1", 0, 0, 3), compress="jpeg", photometric="ycbcr")
    with process("resize --factor 0.5") as file:
        assert_half_empty(file, 1)


def test_a_mask_changes_no_valid_sample_while_a_value_is_free():
    pixels, mask = half_empty("u1", 0, 77)
    pixels[:, 24:, 0] = np.resize(np.delete(np.arange(256), 100), (32, 24))
    save("in.tif", pixels, mask)
    with process("convert") as file:
        np.testing.assert_array_equal(file.read_masks(1) > 0, mask)
        np.testing.assert_array_equal(file.read(1)[mask], pixels[mask, 0])
    np.testing.assert_array_equal(gpuproc.imread("in.tif"), pixels[..., 0])


def test_where_no_value_is_free_the_holes_are_still_exact():
    pixels, mask = half_empty("u1", 0, 77)
    pixels[:, 24:, 0] = np.resize(np.arange(256), (32, 24))
    save("in.tif", pixels, mask)
    assert "3 valid samples of 0 are read as 1" in run_cli("convert", "in.tif", "-o", "out.tif")[2]
    with rasterio.open("out.tif") as file:
        np.testing.assert_array_equal(file.read_masks(1) > 0, mask)
        np.testing.assert_array_equal(file.read(1)[mask], np.maximum(pixels[mask, 0], 1))


def test_a_palettes_no_data_id_is_a_hole_and_its_number_is_no_colour():
    colormap = {0: (9, 9, 9, 255), 1: (0, 0, 0, 255)}
    save("in.tif", half_empty("u1", 1, 0)[0], colormap=colormap, nodata=0, photometric="palette")
    with process("pyrdown") as file:
        assert_half_empty(file, 0)


@pytest.mark.parametrize(
    ("dtype", "text", "stored"),
    [
        ("f4", "-3.40282e+38", np.finfo("f4").min),
        ("f4", "-3.40282e+38", -3.40282e38),
        ("f4", "3.403e+38", np.finfo("f4").max),
        ("f8", "-3.40282e+38", np.finfo("f4").min),
        ("f8", "9.96921e+36", 9.969209968386869e36),
        ("f8", "-1.79769313486232e+308", np.finfo("f8").min),
        ("i4", "-2.14748e+09", -(2**31)),
    ],
)
def test_a_no_data_value_with_few_digits(device, dtype, text, stored):
    tifffile.imwrite("in.tif", half_empty(dtype, 500, stored)[0][..., 0], extratags=[(42113, "s", 0, text)])
    assert stats(device)["mean"] == 500
    with process("pyrdown", device) as file:
        assert_half_empty(file, 500)


def camera():
    rng = np.random.default_rng(0)
    line, sample, line_below, sample_below = rng.normal(0, 0.01, (4, 20))
    line[2], sample[1], line_below[0], sample_below[0] = -1, 1, 1, 1
    return rasterio.rpc.RPC(
        height_off=100, height_scale=500, lat_off=45, lat_scale=0.1, long_off=7, long_scale=0.1,
        line_off=15, line_scale=16, line_num_coeff=list(line), line_den_coeff=list(line_below),
        samp_off=25, samp_scale=24, samp_num_coeff=list(sample), samp_den_coeff=list(sample_below),
    )  # fmt: skip


def seen_at(rpcs):
    """The column and row of one place on the ground, counted from the image's corner."""
    with rasterio.transform.RPCTransformer(rpcs) as transformer:
        return transformer.rowcol(7.03, 44.96, zs=200, op=float)[::-1]


@pytest.mark.parametrize(
    ("steps", "orientation", "moved"),
    [
        ("resize --size 12x16 --fit stretch", 1, lambda x, y: (x / 4, y / 2)),
        ("crop --size 8x8 --at 5,3", 1, lambda x, y: (x - 5, y - 3)),
        ("pyrdown", 1, lambda x, y: ((x - 0.5) / 2 + 0.5, (y - 0.5) / 2 + 0.5)),
        ("convert", 6, lambda x, y: (32 - y, x)),
        ("convert", 3, lambda x, y: (48 - x, 32 - y)),
    ],
)
def test_rpcs_follow_the_pixels(device, steps, orientation, moved):
    save("plain.tif", np.zeros((32, 48), "u1"), rpcs=camera())
    with tifffile.TiffFile("plain.tif") as file:
        tags = [(50844, "d", 92, file.pages[0].tags[50844].value), (274, "H", 1, orientation)]
    tifffile.imwrite("in.tif", np.zeros((32, 48), "u1"), extratags=tags)
    with process(steps, device) as file:
        assert math.dist(seen_at(file.rpcs), moved(*seen_at(camera()))) < 1e-6


def test_damaged_gdal_metadata_is_slack():
    tifffile.imwrite("in.tif", np.ones((4, 4), "u1"), extratags=[(42112, "s", 0, "<GDALMetadata><Item")])
    with pytest.warns(gpuproc.InputWarning, match="GDAL metadata is damaged"):
        assert gpuproc.imread("in.tif").all()


def test_a_jp2_keeps_its_place_on_earth():
    save("in.tif", np.zeros((32, 48), "u1"))
    succeed("resize", "in.tif", "--factor", "0.5", "-o", "half.jp2")
    succeed("crop", "half.jp2", "--size", "8x8", "--at", "1,0", "-o", "out.tif")
    for name, east in ("half.jp2", 500000), ("out.tif", 500060):
        with rasterio.open(name) as file:
            assert (file.crs, file.transform[:6]) == ("EPSG:32633", (60, 0, east, 0, -60, 4100000))
