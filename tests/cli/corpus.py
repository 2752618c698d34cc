"""Folders of images, written and read by OpenCV."""

import os
import time
from pathlib import Path

import cv2
import numpy as np


def noise(seed=0, shape=(21, 30, 3), dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def save(path, image=None):
    """Through bytes, since OpenCV cannot open every name."""
    path, image = Path(path), noise() if image is None else image
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
    return image


def read(path):
    return cv2.imdecode(np.frombuffer(Path(path).read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)


def fill(folder, count, shape=(21, 30, 3), extension=".png"):
    """Images that all differ, by their names in order."""
    return {
        (name := f"{index:04}{extension}"): save(Path(folder, name), noise(index, shape))
        for index in range(count)
    }


def contents(folder):
    """Every file below, hidden ones too."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def wait_for_outputs(process, folder, count):
    deadline = time.monotonic() + 120
    while not (os.path.isdir(folder) and len(os.listdir(folder)) >= count):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.001)
