"""rectify on the CPU. A view's map is made once in each process."""

from functools import lru_cache, partial

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.ops.geometry.affine import MAP_ONE
from gpuproc.ops.rectify.step import Rectify, lost_depths
from gpuproc.ops.step import Outcome
from gpuproc.stereo.calibration.rectification import View

# As in rectify.cu. Beyond it lies no frame, and the map's numbers stay within 32 bits.
_FAR = 2**20 + 1
# Few enough for the intermediate arrays to stay in the cache.
_PIXELS_AT_ONCE = 1 << 14


def run(step: Rectify, image: Array) -> Outcome:
    places = map_of(step.view)
    made = step.sampler.cpu_mapped(image, places)
    if (holes := step.depth_holes(made.dtype)) is None:
        return Outcome([made])
    # A pixel's ray is 1 long on the new axis, so its z is the raw depth over the new one.
    (width, height), (by_x, by_y, start) = step.view.size, step.view.to_ray[2]
    z = by_x * np.arange(width) + (by_y * np.arange(height)[:, None] + start)
    is_inside = (places >= -MAP_ONE // 2) & (places < (np.array(image.shape[1::-1]) - 0.5) * MAP_ONE)
    depths = made.reshape(height, width, -1)
    is_depth = is_inside.all(axis=2, keepdims=True) & (depths > 0) & holes.valid(depths)
    exact = depths[is_depth] / np.broadcast_to(z[..., None], depths.shape)[is_depth]
    depths[is_depth], lost = holes.settle(exact, made.dtype)
    return Outcome([made], partial(lost_depths, lost))


@lru_cache(2)
def map_of(view: View) -> Array:
    """For each new pixel, its x and y in the raw frame, times MAP_ONE."""
    (width, height), to_ray = view.size, np.array(view.to_ray)
    places, columns = np.empty((height, width, 2), np.int32), np.arange(width)
    step = max(_PIXELS_AT_ONCE // width, 1)
    with np.errstate(all="ignore"):
        for top in range(0, height, step):
            rows = np.arange(top, min(top + step, height))[:, None]
            x, y, z = (by_x * columns + (by_y * rows + start) for by_x, by_y, start in to_ray)
            for axis, place in enumerate(view.lens.pixels(x / z, y / z)):
                is_near = (z > 0) & (abs(place) < _FAR)
                places[top : top + step, :, axis] = np.rint(np.where(is_near, place, -_FAR) * MAP_ONE)
    return places
