"""The synthetic inputs of the files in stored/. They are formulas, so that no library can change them."""

import numpy as np


def ramp(shape, dtype, start=0):
    """Values that differ from place to place and, in 16 bits, in both bytes."""
    values = (start + np.arange(np.prod(shape)).reshape(shape)) * 2731
    if np.dtype(dtype).kind == "f":
        return (values % 1000 / 8 - 50).astype(dtype)
    return (values % (np.iinfo(dtype).max + 1)).astype(dtype)


GRAY, RGB, RGBA = (3, 5), (3, 5, 3), (3, 5, 4)
LOSSLESS = {
    "rgb.png": ramp(RGB, "u1"),
    "rgba16.png": ramp(RGBA, "u2"),
    "rgb16.tif": ramp(RGB, "u2"),
    "float.tif": ramp(GRAY, "f4"),
    "gray.pfm": ramp(GRAY, "f4"),
    "rgb.pfm": ramp(RGB, "f4"),
    "gray16.pgm": ramp(GRAY, "u2"),
    "rgb.ppm": ramp(RGB, "u1"),
    "signed.npy": ramp(RGB, "i2"),
    "rgb.exr": ramp(RGB, "f4"),
    "rgb.webp": ramp(RGB, "u1"),
    "rgb.bmp": ramp(RGB, "u1"),
    "gray.gif": ramp(GRAY, "u1"),
    "rgba.tga": ramp(RGBA, "u1"),
}
TABLE = ramp(GRAY, "f4")
SMOOTH = np.fromfunction(lambda y, x, channel: 40 + 60 * channel + 2 * x + y, (16, 16, 3)).astype("u1")

DISPARITY = np.array([[4, 8, np.inf, 16], [2, 32, 1, 4], [np.nan, 1, 8, 2]], "f4")
LEFT = ramp((3, 4, 3), "u1")
RIG = "--focal 128 --baseline 2 --cx 1 --cy 0.5"

GABOR = "gabor --major 2 --minor 1 --period 4 --phase 60 --theta 30 --size 5"
BANK = "dog --sigma 1 --theta 0,45 --half 2"

# More than a run does without workers.
FRAMES = {f"{index:02}.pgm": ramp((4, 6), "u1", index) for index in range(24)}
FRAMES_DONE = 3
