"""Draw the README's picture from sample_data: `python docs/make_picture.py [FILE]`.

Side by side: the two views, the disparities that are matched in them, and their points from another place.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import gpuproc

DOCS = Path(__file__).parent
STEREO = DOCS.parent / "sample_data/stereo"
BACKGROUND, GAP = (24, 26, 32), 8
# Where the cloud is seen from, in the left camera's frame and in millimetres.
EYE, TARGET, UP, FOCAL = (-1500, -1100, -1500), (-100, -330, 3000), (0, -0.956, -0.292), 670


def render(
    points: NDArray[np.float32], colors: NDArray[np.uint8], width: int, height: int
) -> NDArray[np.uint8]:
    """Each point as a small square, the nearest in front."""
    forward = np.subtract(TARGET, EYE)
    right = np.cross(forward, UP)
    axes = [axis / np.linalg.norm(axis) for axis in (right, np.cross(forward, right), forward)]
    seen = (points - EYE) @ np.transpose(axes)
    corners = np.rint(2 * FOCAL * seen[:, :2] / seen[:, 2:] + (width, height)).astype(int)
    squares = corners[:, None] + np.argwhere(np.ones((4, 4)))
    inside = ((squares >= 0) & (squares < (2 * width, 2 * height))).all(axis=2)
    point, (x, y) = np.nonzero(inside)[0], squares[inside].T
    depth = np.full((2 * height, 2 * width), np.inf)
    np.minimum.at(depth, (y, x), seen[point, 2])
    front = seen[point, 2] == depth[y, x]
    doubled = np.full((*depth.shape, 3), BACKGROUND, np.uint8)
    doubled[y[front], x[front]] = colors[point[front]]
    return gpuproc.pyrdown(doubled)


def main(path: Path) -> None:
    left, right = (gpuproc.imread(STEREO / f"{side}.png") for side in ("left", "right"))
    disparity = gpuproc.match(left, right, 64)
    points = gpuproc.reproject(disparity, gpuproc.load_calibration(STEREO / "calib.txt"))
    height, width = disparity.shape
    is_found = np.isfinite(disparity)
    cloud = render(points[is_found], left[is_found], width, height)
    gap = np.full((height, GAP, 3), 255, np.uint8)
    colors = gpuproc.colordisp(disparity, colormap="turbo")
    gpuproc.imwrite(path, gpuproc.resize(np.hstack([left, gap, right, gap, colors, gap, cloud]), factor=0.7))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else DOCS / "picture.png")
