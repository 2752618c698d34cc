"""tile: where the tiles lie, what follows them, and which of them are left out."""

import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.transform import Affine

import gpuproc
from gpuproc.cuda.lane import Lane
from tests.samples.data_sets import decoded, do, failed, mask, photo, read, refused, reported, write


@pytest.fixture(autouse=True)
def on_both(device, here, monkeypatch):
    monkeypatch.setenv("GPUPROC_DEVICE", device)


def tiles_in(place, pattern=r"a_(\d+)_(\d+)\.png"):
    found = ((re.fullmatch(pattern, name), data) for name, data in read(place).items())
    return {(int(match[1]), int(match[2])): decoded(data) for match, data in found if match}


def put_back(tiles, like):
    """Tiles must agree where they overlap, and cover every pixel."""
    whole, seen = np.zeros_like(like), np.zeros(like.shape[:2], bool)
    for (x, y), tile in tiles.items():
        part = np.s_[y : y + tile.shape[0], x : x + tile.shape[1]]
        inner = tile[: len(seen[part]), : seen[part].shape[1]]
        assert np.array_equal(whole[part][seen[part]], inner[seen[part]])
        whole[part], seen[part] = inner, True
    assert seen.all()
    return whole


@pytest.mark.parametrize(
    ("options", "columns", "rows"),
    [
        ("", [0, 16, 32, 34], [0, 12, 24]),
        ("--edge pad", [0, 16, 32, 48], [0, 12, 24]),
        ("--edge drop", [0, 16, 32], [0, 12, 24]),
        ("--overlap 4", [0, 12, 24, 34], [0, 8, 16, 24]),
        ("--overlap 5 --edge pad", [0, 11, 22, 33, 44], [0, 7, 14, 21, 28]),
    ],
)
def test_tiles_put_back_by_their_names_give_the_image(options, columns, rows):
    image = photo(0, (36, 50, 3))
    write("in", {"a.png": image})
    do(f"tile in --size 16x12 {options} -o out")
    tiles = tiles_in("out")
    assert set(tiles) == {(x, y) for x in columns for y in rows}
    assert {tile.shape for tile in tiles.values()} == {(12, 16, 3)}
    covered = image[:, :48] if "drop" in options else image
    assert np.array_equal(put_back(tiles, covered), covered)


@pytest.mark.parametrize("edge", ["shift", "pad", "drop"])
def test_an_image_smaller_than_a_tile_is_padded(edge):
    write("in", {"a.png": photo(0, (5, 7)), "a.seg.png": mask(0, (5, 7))})
    do(f"tile in --with mask=.seg.png --size 8x8 --edge {edge} --fill 9 --mask-fill 255 -o out")
    made = {name: decoded(data) for name, data in read("out").items()}
    assert np.array_equal(made["a_0_0.png"], np.pad(photo(0, (5, 7)), ((0, 3), (0, 1)), constant_values=9))
    assert np.array_equal(
        made["a_0_0.seg.png"], np.pad(mask(0, (5, 7)), ((0, 3), (0, 1)), constant_values=255)
    )


def test_members_follow_and_later_steps_run_on_each_tile():
    shapes = {"a": (32, 48), "b": (16, 16), "c": (20, 40)}
    for seed, (key, shape) in enumerate(shapes.items()):
        write("in", {f"{key}.png": photo(seed, (*shape, 3)), f"{key}.txt": key})
        write("masks", {f"{key}.png": mask(seed, shape)})
    lines = reported("tile in --with mask=masks --with copy=.txt --size 16x16 + resize --size 8x8 -o out")
    assert [len(line["outputs"]) for line in lines] == [18, 3, 18]
    assert Path("out/images/c_24_4.txt").read_text() == "c"
    for seed, (key, shape) in enumerate(shapes.items()):
        pattern = key + r"_(\d+)_(\d+)\.png"
        masks, pictures = tiles_in("out/masks", pattern), tiles_in("out/images", pattern)
        assert masks.keys() == pictures.keys()
        for (x, y), made in pictures.items():
            cut = Image.fromarray(photo(seed, (*shape, 3))[y : y + 16, x : x + 16])
            assert np.array_equal(made, cut.resize((8, 8), Image.Resampling.BICUBIC))
            assert np.array_equal(masks[x, y], mask(seed, shape)[y + 1 : y + 16 : 2, x + 1 : x + 16 : 2])


def test_an_image_is_decoded_once_and_its_tiles_share_their_launches(device, monkeypatch):
    launches, launch = [], Lane.launch
    monkeypatch.setattr(Lane, "launch", lambda *given, **more: launches.append(launch(*given, **more)))
    counts = []
    for name, side in ("few", 16), ("many", 48):
        write(name, {"a.png": photo(0, (side, side, 3))})
        launches.clear()
        list(gpuproc.run(name, [gpuproc.Tile((8, 8)), gpuproc.PyrDown()], f"out-{name}"))
        counts.append(len(launches))
    assert counts[0] == counts[1] and bool(counts[0]) == (device == "cuda")


def write_geotiff(path, image, **options):
    bands = np.moveaxis(np.atleast_3d(image), 2, 0)
    placed = {"crs": "EPSG:32611", "transform": Affine(30, 0, 500000, 0, -30, 4100000)} | options
    height, width = image.shape[:2]
    with rasterio.open(path, "w", "GTiff", width, height, len(bands), dtype=image.dtype, **placed) as file:
        file.write(bands)


@pytest.mark.parametrize("transform", [Affine(30, 0, 5e5, 0, -30, 41e5), Affine(2, 1, 5e5, 1, -2, 41e5)])
def test_gdal_places_each_tile_where_it_was(transform):
    write_geotiff("a.tif", image := photo(0, (30, 41, 3)), transform=transform)
    do("tile a.tif --size 16x16 --overlap 3 -o out")
    paths = list(Path("out").iterdir())
    assert len(paths) == 9
    for path in paths:
        with rasterio.open(path) as tile:
            x, y = (round(each) for each in ~transform * (tile.transform * (0, 0)))
            assert path.name == f"a_{x}_{y}.tif" and tile.crs.to_epsg() == 32611
            assert tile.transform.almost_equals(transform * Affine.translation(x, y))
            assert np.array_equal(tile.read(2), image[y:, x:, 1][:16, :16])


def test_each_tile_gets_its_own_calibration():
    write("in", {"a.npy": np.full((8, 16), 20, np.float32)})
    Path("q.txt").write_text("1 0 0 -7\n0 1 0 -3\n0 0 0 100\n0 0 2 0\n")
    do("tile in --size 8x8 --calib q.txt -o out")
    x, y, z, w = gpuproc.load_calibration("out/a_8_0.yml").matrix @ [2, 5, 20, 1]
    assert (x / w, y / w, z / w) == pytest.approx(((10 - 7) / 40, (5 - 3) / 40, 100 / 40))


def test_a_function_gives_the_tiles_of_an_array(device):
    image = photo(0, (9, 10, 3))
    tiles = gpuproc.tile(image, (4, 6), overlap=1, device=device)
    assert list(tiles) == [(0, 0), (3, 0), (6, 0), (0, 3), (3, 3), (6, 3)]
    assert np.array_equal(put_back(tiles, image), image)


# ---- --skip-empty


def one_spot(blank, spot, dtype, channels=()):
    """Of its 8 x 8 tiles, only that at (8, 16) has anything in it."""
    image = np.full((20, 24, *channels), blank, dtype)
    image[19, 15] = spot
    return image


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("a.npy", one_spot(np.nan, 0, "f4"), "--fill 5"),
        ("a.npy", one_spot(-1, 3, "f4"), "--kind disparity"),
        ("a.png", one_spot(0, 1, "u2"), "--kind depth --scale 1000"),
        ("a.png", one_spot(0, 256, "u2"), "--encoding kitti"),
        ("a.png", one_spot((9, 9, 9, 0), (0, 0, 0, 1), "u1", (4,)), ""),
        ("a.png", one_spot(0, 7, "u1"), "--kind mask --mask-fill 255"),
        ("a.npy", one_spot(0, -7, "i8"), "--kind mask"),
    ],
)
def test_tiles_that_are_all_holes_are_left_out(name, image, options):
    write("in", {name: image})
    (line,) = reported(f"tile in --size 8x8 --edge pad --skip-empty {options} -o out")
    assert line["outputs"] == [f"out/a_8_16{name[1:]}"] == [f"out/{each}" for each in read("out")]


def test_a_no_data_value_marks_holes_and_plain_black_does_not():
    write_geotiff("holes.tif", one_spot(-9, (-9, 4, -9), "i2", (3,)), nodata=-9)
    tifffile.imwrite("black.tif", np.zeros((8, 16), "u1"))
    do("tile holes.tif black.tif --size 8x8 --edge pad --skip-empty -o out")
    assert list(read("out")) == ["black_0_0.tif", "black_8_0.tif", "holes_8_16.tif"]


def test_tiles_with_no_object_in_their_mask_are_left_out_whole():
    files = {"a.png": photo(0, (20, 24, 3)), "a.seg.png": one_spot(0, 7, "u1"), "a.txt": "a"}
    write("in", files | {"b.png": photo(1), "b.seg.png": np.zeros((32, 48), "u1"), "b.txt": "b"})
    line = "tile in --with mask=.seg.png --with copy=.txt --size 8x8 --skip-empty + pyrdown + stats"
    first, second = reported(f"{line} -o out")
    assert list(read("out")) == ["a_8_12.png", "a_8_12.seg.png", "a_8_12.txt"]
    assert (len(first["outputs"]), second["status"], second["outputs"]) == (3, "ok", [])
    steps = gpuproc.Tile((8, 8), skip_empty=True), gpuproc.Stats(), gpuproc.Crop((8, 8))
    first, second = gpuproc.run("in", steps, members={"mask": ".seg.png"})
    assert [each.suffix for each in first.findings] == ["_8_12"] and not (second.findings or second.images)
    assert [each[0][2] for each in first.transforms] == [-8] and len(first.images) == 2


@pytest.mark.parametrize("output", ["-o out", "--pack 2 -o out", "--pack 1 -o out"])
def test_a_run_that_left_tiles_out_resumes(output):
    for key, spot in zip("abcd", (7, 0, 7, 7), strict=True):
        write("in", {f"{key}.png": one_spot(0, spot, "u1")})
    line = f"tile in --kind mask --size 8x8 --skip-empty {output}"
    do(line)
    whole = read("out")
    Path("out", max(whole)).unlink()
    do(f"{line} --skip-existing")
    assert read("out") == whole


# ---- Refusals


def test_an_overlap_as_large_as_the_tile_is_refused():
    write("in", {"a.png": photo()})
    assert "--overlap must be less" in refused("tile in --size 16x8 --overlap 8 -o out")


def test_too_many_tiles_fail_their_file_only():
    write("in", {"a.png": photo(0, (2, 2)), "b.png": photo(0, (300, 300))})
    assert "89,401 tiles, over the limit of 65,536" in failed("tile in --size 2x2 --overlap 1 -o out")
    assert list(read("out")) == ["a_0_0.png"]


def test_a_tile_never_replaces_an_input():
    write("in", {"a.png": photo(), "a_0_0.png": photo(1)})
    assert "a_0_0.png" in refused("tile in --size 16x16 --overwrite -o in")


def test_tiles_of_another_size_are_not_mixed_with_the_old_ones():
    write("in", {"a.png": photo()})
    do("tile in --size 16x16 -o out")
    assert "size" in refused("tile in --size 24x24 --skip-existing -o out")
    message = refused("tile in --size 24x24 --overwrite -o out")
    assert "out/a_" in message and "another -o" in message
    do("tile in --size 16x16 --overwrite -o out")


def test_an_old_tile_that_is_now_empty_does_not_stay_unnoticed():
    write("in", {"a.png": one_spot(0, 7, "u1")})
    do("tile in --kind mask --size 8x8 -o out")
    assert "out/a_0_0.png is from another run" in failed(
        "tile in --kind mask --size 8x8 --skip-empty --overwrite -o out"
    )
