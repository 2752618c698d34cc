"""Real photographs from scikit-image's wheel, made small."""

from functools import cache
from importlib.resources import files

import numpy as np
from PIL import Image

NAMES = "astronaut", "coffee", "chelsea", "ihc", "motorcycle_left", "camera", "coins", "gravel"


@cache
def photo(number, side=240):
    picture = Image.open(files("skimage") / "data" / f"{NAMES[number]}.png")
    picture.thumbnail((side, side))
    return picture


def texture(seed, size=(80, 64)):
    """A colour picture that is sharp, and like no other."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (size[1] // 4, size[0] // 4, 3), np.uint8))
    return coarse.resize(size, Image.Resampling.NEAREST)
