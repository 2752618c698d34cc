"""A large TIFF is tiled by windows. Here a low --max-pixels makes small files large."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile

from tests.ops.test_tile import on_both, put_back, tiles_in, write_geotiff  # noqa: F401
from tests.samples.data_sets import attempt, do, failed, mask, photo, read, refused, reported, write

IMAGE = photo(0, (150, 200, 3))
LAYOUTS = {"tiled": {"tile": (32, 32)}, "stripped": {"rowsperstrip": 7}}
SMALL = "--max-pixels 12000"


def write_tiff(path, image, layout="tiled"):
    Path(path).parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, image, compression="zlib", **LAYOUTS[layout])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", ["", "--overlap 9", "--overlap 17 --edge pad", "--edge drop"])
def test_windows_give_the_tiles_of_the_whole_image(layout, options):
    write_tiff("a.tif", IMAGE, layout)
    line = f"tile a.tif --size 28x22 {options} --format png"
    lines = reported(f"{line} {SMALL} -o out")
    assert len(lines) > 2 and all(each["window"][2] * each["window"][3] <= 12000 for each in lines)
    outputs = [path for each in lines for path in each["outputs"]]
    assert len(outputs) == len(set(outputs))
    covered = (IMAGE[:132, :196] if "drop" in options else IMAGE)[..., ::-1]  # As OpenCV reads it.
    assert np.array_equal(put_back(tiles_in("out"), covered), covered)
    (whole,) = reported(f"{line} -o whole")
    assert "window" not in whole and read("whole") == read("out")
    assert sorted(whole["transforms"]) == sorted(
        matrix for each in lines for matrix in each.get("transforms") or [each["transform"]]
    )


def test_gdal_places_the_tiles_of_a_window():
    write_geotiff("a.tif", IMAGE, tiled=True, blockxsize=32, blockysize=32)
    do(f"tile a.tif --size 50x50 + pyrdown {SMALL} -o out")
    paths = list(Path("out").iterdir())
    assert len(paths) == 12
    for path in paths:
        x, y = map(int, path.stem.split("_")[1:])
        with rasterio.open(path) as tile:  # The first pixel of a pyrdown keeps its centre.
            assert tile.xy(0, 0) == (500000 + 30 * x + 15, 4100000 - 30 * y - 15) and tile.res == (60, 60)


@pytest.mark.parametrize("source", ["masks", "masks/a.tif"])
def test_a_mask_is_read_by_the_same_windows(source):
    labels = mask(1, (150, 200))
    labels[:, :100] = 0
    write_tiff("a.tif", IMAGE)
    write_tiff("masks/a.tif", labels, "stripped")
    do(f"tile a.tif --with mask={source} --size 50x50 --skip-empty {SMALL} -o out")
    (folder,) = set(Path("out").iterdir()) - {Path("out/images")}
    tiles = tiles_in(folder, r"a_(\d+)_(\d+)\.tif")
    assert set(tiles) == {(x, y) for x in (100, 150) for y in (0, 50, 100)}
    assert all(np.array_equal(tile, labels[y : y + 50, x : x + 50]) for (x, y), tile in tiles.items())


def test_a_larger_mask_is_refused_though_every_window_fits_in_it():
    write_tiff("a.tif", IMAGE)
    write_tiff("masks/a.tif", mask(1, (160, 200)))
    message = refused(f"tile a.tif --with mask=masks --size 50x50 {SMALL} -o out")
    assert "200 x 160, but the picture is 200 x 150" in message


@pytest.mark.parametrize("output", ["-o out", "--pack 2 -o out"])
def test_windows_resume_and_are_shared_among_shards(output):
    write_tiff("in/a.tif", IMAGE)
    write("in", {"b.png": photo(1, (50, 60, 3))})
    line = f"tile in --size 50x50 {SMALL}"
    do(f"{line} {output}")
    whole = read("out")
    Path("out", sorted(whole)[1]).unlink()
    do(f"{line} {output} --skip-existing")
    assert read("out") == whole
    do(f"{line} {output} --overwrite")
    for shard in "1/2", "0/2":
        do(f"{line} {output}2 --shard {shard}")
    assert read("out2") == whole == read("out")


def test_the_advice_for_a_file_over_the_limit_works():
    write_tiff("a.tif", IMAGE)
    assert "`gpuproc tile`, as the first step" in failed(f"pyrdown a.tif + tile --size 25x25 {SMALL} -o out")
    do(f"tile a.tif --size 50x50 + pyrdown {SMALL} -o out")
    assert len(read("out")) == 12


def test_a_large_file_with_many_bands_is_told_to_choose_them():
    bands = photo(0, (8, 150, 200))
    tifffile.imwrite("a.tif", bands, tile=(32, 32), photometric="minisblack", planarconfig="separate")
    message = failed(f"tile a.tif --size 50x50 {SMALL} -o out")
    assert "--bands" in message and "first step" not in message
    do(f"tile a.tif --size 50x50 {SMALL} --bands 6 -o out")
    assert np.array_equal(put_back(tiles_in("out", r"a_(\d+)_(\d+)\.tif"), bands[6]), bands[6])


def test_a_damaged_mask_of_a_large_file_is_named():
    write_tiff("a.tif", IMAGE)
    write("masks", {"a.png": "not a picture"})
    message = failed(f"tile a.tif --with mask=masks --size 50x50 {SMALL} -o out")
    assert "masks/a.png" in message and "first step" not in message


def test_shards_agree_whatever_their_windows():
    """Machines may have different limits. So one shard takes all the windows of an image."""
    write_tiff("a.tif", IMAGE)
    for shard, limit in ("0/2", 12000), ("1/2", 28000):
        do(f"tile a.tif --size 50x50 --max-pixels {limit} --shard {shard} -o out")
    assert np.array_equal(put_back(tiles_in("out", r"a_(\d+)_(\d+)\.tif"), IMAGE), IMAGE[..., ::-1])


def test_a_small_memory_budget_is_kept_by_windows():
    write_tiff("a.tif", image := np.tile(photo(0, (64, 64, 3)), (20, 20, 1)))
    do("tile a.tif --size 128x128 --format ppm --memory 8M -o out")
    tiles = {corner: tile[..., ::-1] for corner, tile in tiles_in("out", r"a_(\d+)_(\d+)\.ppm").items()}
    assert np.array_equal(put_back(tiles, image), image)


def test_worker_processes_share_the_windows():
    write_tiff("a.tif", IMAGE)
    status, _, stderr = attempt("tile a.tif --size 20x20 --max-pixels 4000 -o out")
    assert status == 0 and "using threads" not in stderr and len(read("out")) == 80


def test_a_file_is_counted_once_however_many_windows_it_has():
    write_tiff("in/a.tif", IMAGE)
    write("in", {"b.png": photo(1, (50, 60, 3))})
    line = f"tile in --size 50x50 {SMALL} -o out"
    assert do(f"{line} --dry-run").splitlines() == [
        "in/a.tif -> out/a_*_*.tif",
        "in/b.png -> out/b_*_*.png",
    ]
    assert "2 files, 0 failed, " in attempt(line)[2]
    assert "2 files, 2 failed, " in failed(line)
    assert attempt(f"{line} --dry-run")[2] == "gpuproc: 2 of these would fail\n"
    Path("out/a_50_50.tif").unlink()
    assert "2 files, 0 failed, 1 skipped, " in attempt(f"{line} --skip-existing --json")[2]
