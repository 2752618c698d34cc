"""The colours of an error picture, and their legend."""

from itertools import pairwise

import numpy as np

from gpuproc.core.spec import Array

# KITTI's ten, in bins that double from 1 / 16. An error's level is 1 at the limit of D1, or of delta1.
ERROR_COLORS = [
    (49, 54, 149),
    (69, 117, 180),
    (116, 173, 209),
    (171, 217, 233),
    (224, 243, 248),
    (254, 224, 144),
    (253, 174, 97),
    (244, 109, 67),
    (215, 48, 39),
    (165, 0, 38),
]
EDGES = 2.0 ** np.arange(-4, 5)
NO_PREDICTION, NOT_SCORED = 10, 11
PALETTE = np.array([*ERROR_COLORS, (255, 0, 255), (0, 0, 0)], np.uint8)

_SWATCH_WIDTH, _SWATCH_HEIGHT = 84, 28
_PADDING = 10
_FONT_SIZE = 12
_TITLE = "Error in pixels. Where the truth is above 60, the steps grow with it: 3 stands for 5 per cent."
_DEPTH_TITLE = "By how many per cent the greater of the prediction and the truth exceeds the other."


def draw_legend(of_depths: bool) -> Array:
    from PIL import Image, ImageDraw, ImageFont

    limits = [f"{(25 if of_depths else 3) * edge:.3g}" for edge in EDGES]
    between = map(" - ".join, pairwise(limits))
    labels = [f"< {limits[0]}", *between, f"> {limits[-1]}", "no prediction", "not scored"]
    font, top = ImageFont.load_default(_FONT_SIZE), 2 * _PADDING + _FONT_SIZE
    bottom = top + _SWATCH_HEIGHT
    size = 2 * _PADDING + len(labels) * _SWATCH_WIDTH, bottom + _FONT_SIZE + 2 * _PADDING
    picture = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(picture)
    draw.text((_PADDING, _PADDING), _DEPTH_TITLE if of_depths else _TITLE, fill="black", font=font)
    for position, (label, color) in enumerate(zip(labels, PALETTE.tolist(), strict=True)):
        left = _PADDING + position * _SWATCH_WIDTH
        draw.rectangle((left, top, left + _SWATCH_WIDTH, bottom), fill=tuple(color), outline="black")
        start = left + (_SWATCH_WIDTH - font.getlength(label)) / 2
        draw.text((start, bottom + _PADDING // 2), label, fill="black", font=font)
    return np.array(picture)
