"""The manual's recipe for an aerial set gives what the page says, and its picture can be made again."""

import runpy
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image

from tests.samples.annotated import loaded
from tests.samples.data_sets import do, read
from tests.support import ROOT, SAMPLE_DATA


def test_the_recipe_gives_the_tiles_and_the_box_that_it_states():
    page = (ROOT / "docs/tiles.md").read_text(encoding="utf-8")
    Path("sample_data").symlink_to(SAMPLE_DATA)
    Path("make.py").write_text(page.partition("<<'END'")[2].partition("\nEND")[0])
    runpy.run_path("make.py")
    for line in page.splitlines():
        if line.startswith("gpuproc tile scenes"):
            do(line.removeprefix("gpuproc "))
    names = "town_0_0.tif", "town_224_0.tif"
    assert set(read("segmentation")) == {f"{kind}/{name}" for kind in ("images", "masks") for name in names}
    with rasterio.open("segmentation/masks/town_224_0.tif") as tile:
        assert (tile.crs.to_epsg(), tile.xy(0, 0, offset="ul")) == (32633, (500112, 4100000))
        assert tile.read(1)[60:120, :56].all() and tile.read(1).sum() == 56 * 60
    made = loaded("detection/buildings.json")
    boxes = {made.imgs[each["image_id"]]["file_name"]: each["bbox"] for each in made.anns.values()}
    assert boxes == {"town_0_0.jpg": [200, 60, 56, 60], "town_224_0.jpg": [0, 60, 56, 60]}
    assert "`town_224_0.jpg` is `[0, 60, 56, 60]`" in page


def test_the_picture_is_the_one_that_its_script_draws():
    runpy.run_path(str(ROOT / "docs/make_tiles.py"))["main"](Path("tiles.jpg"))
    new, old = (np.asarray(Image.open(folder / "tiles.jpg"), float) for folder in (Path(), ROOT / "docs"))
    # Another Pillow may draw the captions a little differently.
    assert new.shape == old.shape and np.abs(new - old).mean() < 1
