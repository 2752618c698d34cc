"""Small stereo frames to put in a data set's tree, and what must come of them."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from plyfile import PlyData

from tests.stereo.rigs import StereoRig

WIDTH, HEIGHT = 23, 11


def save(name, content):
    """Text, bytes, or an image as OpenCV writes it."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        assert cv2.imwrite(name, content[..., ::-1] if content.ndim == 3 else content)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def read_image(path):
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    assert image is not None, path
    return image[..., ::-1] if image.ndim == 3 else image


def read_cloud(path):
    """The points and their colours."""
    vertices = PlyData.read(str(path))["vertex"]
    return (
        np.column_stack([vertices[name] for name in names]) for names in ("xyz", ("red", "green", "blue"))
    )


def assert_points(actual, expected, tolerance=1e-6):
    assert actual.shape == expected.shape
    assert np.all(np.linalg.norm(actual - expected, axis=-1) <= tolerance * np.linalg.norm(expected, axis=-1))


class Frame:
    """Each seed has its own rig, disparities and picture, so that a wrong pairing shows."""

    def __init__(self, seed, holes=True, **rig):
        rng = np.random.default_rng(seed)
        own = StereoRig(700 + 9 * seed, 690, 10.5 + seed, 4.25, 0.5 + seed / 8, 0, WIDTH, HEIGHT)
        self.rig = replace(own, **rig)
        # Sixteenths, which every encoding holds exactly.
        self.disparity = rng.integers(32, 900 + 200 * seed, (HEIGHT, WIDTH)) / 16
        if holes:
            self.disparity[rng.random((HEIGHT, WIDTH)) < 0.2] = np.nan
        self.valid = ~np.isnan(self.disparity)
        self.picture = rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
        y, x = np.mgrid[:HEIGHT, :WIDTH]
        self.points = self.rig.point(x, y, self.disparity)
        self.depth = self.points[..., 2]

    def stored(self, dtype=np.float32, scale=1, offset=0, hole=np.inf):
        return np.where(self.valid, self.disparity * scale + offset, hole).astype(dtype)

    def as_kitti(self):
        return self.stored(np.uint16, 256, hole=0)

    def as_sintel(self):
        whole = self.stored(np.int64, 16384)
        return np.dstack([whole // 65536, whole // 256 % 256, whole % 256]).astype(np.uint8)

    def check_cloud(self, path, kept=True):
        points, colors = read_cloud(path)
        assert_points(points, self.points[self.valid & kept])
        np.testing.assert_array_equal(colors, self.picture[self.valid & kept])
