"""Small data sets for the loader's tests."""

import numpy as np
from PIL import Image

from tests.cli.corpus import noise

# The pixels as they are, in the order in which Pillow has them.
RAW = {"dtype": "uint8", "layout": "nhwc", "workers": 2}


def host(array):
    return array if isinstance(array, np.ndarray) else array.to_host()


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array) if path.suffix == ".npy" else Image.fromarray(array).save(path)
    return str(path)


def pictures(folder, count, shape=lambda index: (6, 8, 3)):
    return [save(folder / f"{index:03}.png", noise(index, shape(index))) for index in range(count)]


def indices(batches):
    return [batch.indices.tolist() for batch in batches]


def flat(batches):
    return [index for batch in batches for index in batch.indices.tolist()]
