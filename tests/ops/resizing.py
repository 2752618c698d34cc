"""Independent references for resize: Pillow, and the formulas as plain matrices."""

import math

import numpy as np
from PIL import Image

BLENDING = ("box", "bilinear", "bicubic", "lanczos")


def noise(width, height, channels=1, dtype="u1", seed=0):
    """Values over the whole range, with many at its ends, so that sums overshoot and alpha is 0 and full."""
    random, dtype = np.random.default_rng([seed, width, height]), np.dtype(dtype)
    shape = (height, width, channels)[: 2 + (channels > 1)]
    low, high = (0, 1) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return (low + (high - low) * random.uniform(-0.2, 1.2, shape).clip(0, 1)).astype(dtype)


def by_pillow(image, size, filter):
    """One call for each axis, since some versions of Pillow would otherwise go down first."""
    picture, resample = Image.fromarray(image), Image.Resampling[filter.upper()]
    mode = picture.mode
    if mode in ("LA", "RGBA") and filter != "nearest" and picture.size != size:
        picture = picture.convert(mode[:-1] + "a")
    picture = picture.resize((size[0], picture.height), resample).resize(size, resample)
    return np.asarray(picture.convert(mode) if picture.mode != mode else picture)


def weight_matrix(length, scaled, filter):
    """Pillow's weights to float32's precision: its response to each single pixel."""
    return by_pillow(np.eye(length, dtype=np.float32), (scaled, length), filter).T.astype(np.float64)


def lanczos_weights(length, scaled, index):
    """The weights of one pixel in 22 bits, with the C library's sine."""

    def sinc(x):
        return math.sin(x * math.pi) / (x * math.pi) if x else 1.0

    stretch, centre = max(length / scaled, 1), (index + 0.5) * (length / scaled)
    taps = range(max(0, int(centre - 3 * stretch + 0.5)), min(length, int(centre + 3 * stretch + 0.5)))
    raw = [sinc(x) * sinc(x / 3) for x in ((tap - centre + 0.5) * (1 / stretch) for tap in taps)]
    total = np.cumsum(raw)[-1]
    return [int(each / total * 2**22 + math.copysign(0.5, each)) for each in raw]


def nearest(image, size):
    rows, columns = (
        by_pillow(np.arange(length, dtype=np.int32)[None], (scaled, 1), "nearest")[0]
        for length, scaled in zip(image.shape, size[::-1], strict=False)
    )
    return image[rows][:, columns]


def windowed(image, left, top, width, height, fill=0):
    made = np.empty((height, width, *image.shape[2:]), image.dtype)
    made[...] = fill
    y, x = np.mgrid[top : top + height, left : left + width]
    inside = (y >= 0) & (y < image.shape[0]) & (x >= 0) & (x < image.shape[1])
    made[inside] = image[y[inside], x[inside]]
    return made
