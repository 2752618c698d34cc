"""A picture given by `--with picture=` is another view of the scene, or the colours of a map."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.cli.archives import read_tar, write_tar
from tests.cli.corpus import noise, read, save
from tests.cli.runner import succeed

pytestmark = pytest.mark.usefixtures("here")


def test_both_views_go_through_every_step_with_the_same_options(device):
    views = {"images": "left/a.png", "right": "right/a.png"}
    for seed, path in enumerate(views.values()):
        save(path, noise(seed, (12, 16, 3)))
    line = "resize left --with picture=right --size 8x6 --filter box -o out + convert --channels gray"
    succeed(*line.split(), "--device", device)
    for folder, path in views.items():
        expected = Image.open(path).resize((8, 6), Image.Resampling.BOX).convert("L")
        np.testing.assert_allclose(read(f"out/{folder}/a.png"), expected, atol=1)


def test_the_colours_of_a_map_only_follow_its_geometry(device):
    save("maps/a.png", noise(0, (12, 16), "u2"))
    colours = save("colours/a.png", noise(1, (12, 16, 3)))
    line = "crop maps --with picture=colours --size 8x6 --encoding kitti -o out + convert --to-encoding raw"
    succeed(*line.split(), "--device", device)
    assert np.array_equal(read("out/colours/a.png"), colours[3:9, 4:12])


def test_each_view_has_its_own_transform_and_a_copy_has_none(here):
    save("a.png", noise(0, (8, 8, 3)))
    save("b.png", noise(1, (16, 16, 3)))
    views = {"0.left.png": (here / "a.png").read_bytes(), "0.right.png": (here / "b.png").read_bytes()}
    write_tar("in.tar", views | {"0.txt": b"two views"})
    lines = succeed("resize", "in.tar", "--size", "4x4", "-o", "out.tar", "--json").splitlines()
    transforms = [json.loads(line).get("transform") for line in lines]
    assert transforms == [np.diag([0.5, 0.5, 1]).tolist(), np.diag([0.25, 0.25, 1]).tolist(), None]
    assert list(read_tar("out.tar")) == [*views, "0.txt"]
