"""A small set with one of each finding, for the tests of audit."""

import os

from PIL import ImageOps

from tests.cli.runner import records, succeed
from tests.ops.photos import photo, texture

FLAGS = {
    "a.png": [],
    "b_half.jpg": ["duplicate"],
    "c.png": [],
    "d_equal.png": ["duplicate"],
    "e_wide.png": ["small", "odd-shape"],
    "f_grey.png": ["grey"],
}
KEPT = ["a.png", "c.png", "f_grey.png"]


def lay_out_sets():
    first = photo(0, 140)
    made = first, first.reduce(2), texture(1), texture(1), texture(2, (100, 20)), texture(3).convert("L")
    for folder in "set", "other":
        os.mkdir(folder)
    for name, picture in zip(FLAGS, made, strict=True):
        picture.save(f"set/{name}")
    ImageOps.mirror(first).crop((10, 0, 140, 130)).save("other/x.jpg")
    texture(4).save("other/y.png")


def audit(*arguments):
    *lines, last = records(succeed("audit", *arguments, "--json"))
    return lines, last["summary"]


def flags_in(lines):
    return {os.path.basename(line["input"]): line["flags"] for line in lines}
