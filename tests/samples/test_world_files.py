"""A world file follows its picture. GDAL reads the positions."""

from pathlib import Path

import numpy as np
import pytest
import rasterio

from tests.samples.data_sets import do, failed, jpeg, photo, read, write

WORLD = "0.5\r\n0.1\r\n0.2\r\n-0.5\r\n500000.25\r\n4099999.75\r\n"
# Each pixel holds its own column and row.
PLACES = np.dstack([*np.mgrid[:30, :40][::-1], np.zeros((30, 40))]).astype(np.uint8)[..., ::-1]


@pytest.mark.parametrize("source", ["in", "in.tar"])
@pytest.mark.parametrize("later", ["", "+ rotate --degrees 90 --flip horizontal"])
def test_gdal_places_each_pixel_where_it_was(source, later):
    for place in "in", "in.tar":
        write(place, {"a.png": PLACES, "a.pgw": WORLD})
    do(f"tile {source} --size 16x12 {later} -o out")
    paths = list(Path("out").glob("*.png"))
    assert len(paths) == 9
    for path in paths:
        with rasterio.open("in/a.png") as whole, rasterio.open(path) as tile:
            for row, column in (0, 0), (7, 0), (3, 9):
                x, y, _ = tile.read()[:, row, column].tolist()
                assert tile.xy(row, column) == pytest.approx(whole.xy(y, x), abs=1e-6, rel=0)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_smaller_upright_picture_covers_the_same_ground(orientation):
    write("in", {"a.jpg": jpeg(photo(), orientation), "a.jgw": WORLD})
    do("resize in --factor 0.5 -o out")
    with rasterio.open("in/a.jpg") as old, rasterio.open("out/a.jpg") as new:
        assert tuple(new.bounds) == pytest.approx(tuple(old.bounds), abs=1e-6, rel=0)


def test_it_is_packed_with_its_picture():
    write("in", {"a.png": PLACES, "a.pgw": WORLD})
    do("crop in --size 8x8 --at 10,0 -o out.tar")
    assert list(map(float, read("out.tar")["a.pgw"].split()))[4:] == [500005.25, 4100000.75]


def test_a_malformed_one_fails_its_sample_unless_it_is_only_copied():
    write("in", {"a.png": PLACES, "a.pgw": "1\n0\n", "b.png": PLACES, "b.pgw": WORLD})
    assert "in/a.pgw: a world file has six numbers" in failed("pyrdown in -o out")
    assert set(read("out")) == {"b.png", "b.pgw"}
    do("pyrdown in --with copy=.pgw -o copied")
    assert read("copied")["a.pgw"] == b"1\n0\n"


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("pyrdown in/a.tif in/b.tif -o out", "out/b.tif"),
        ("pyrdown 'in/*.tif' -o out", "out/b.tif"),
        ("pyrdown in/a.tif -o half.png", "half.png"),
        ("pyrdown in --format jpg -o out", "out/a.jpg"),
        ("convert in --format png -o out", "out/a.png"),
        ("convert in --type uint16 -o out", "out/a.tif"),
    ],
)
def test_it_is_kept_however_the_picture_is_named_or_written(line, output):
    write("in", {"a.tif": PLACES, "a.tfw": WORLD, "b.tif": PLACES, "b.tfw": WORLD})
    do(line)
    with rasterio.open("in/a.tif") as old, rasterio.open(output) as new:
        assert new.xy(0, 0) == pytest.approx(old.xy(0, 0), abs=1e-6, rel=0)
        assert new.res[0] * new.width == pytest.approx(old.res[0] * old.width)
