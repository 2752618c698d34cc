"""A colour bar with numbers, to go beside the pictures of `ColorDisp`."""

import math

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.ops.colordisp.step import ColorDisp

_BAR_WIDTH, _BAR_HEIGHT = 512, 28
_PADDING = 10
_TICK_LENGTH = 6
_FONT_SIZE = 14
_MOST_INTERVALS = 8


def draw_legend(colormap: str, lo: float, hi: float) -> Array:
    """An RGB picture of the colour map from `lo` to `hi`, with its ends and some round values labelled."""
    from PIL import Image, ImageDraw, ImageFont

    paint = ColorDisp(range=(lo, hi), colormap=colormap)
    bar = paint.cpu(np.tile(np.linspace(lo, hi, _BAR_WIDTH), (_BAR_HEIGHT, 1))).images[0]
    font = ImageFont.load_default(_FONT_SIZE)
    ticks = [(round(place * (_BAR_WIDTH - 1)), label) for place, label in legend_ticks(lo, hi)]
    left = _PADDING + math.ceil(max(font.getlength(label) for _, label in ticks) / 2)
    bottom = _PADDING + _BAR_HEIGHT

    size = (2 * left + _BAR_WIDTH, bottom + _TICK_LENGTH + _FONT_SIZE + _PADDING)
    picture = Image.new("RGB", size, "white")
    picture.paste(Image.fromarray(bar), (left, _PADDING))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((left - 1, _PADDING - 1, left + _BAR_WIDTH, bottom), outline="black")
    labelled: list[tuple[int, float]] = []
    for x, label in ticks:
        half = font.getlength(label) / 2
        if all(abs(x - other) >= half + other_half + _PADDING for other, other_half in labelled):
            labelled.append((x, half))
            draw.line((left + x, bottom, left + x, bottom + _TICK_LENGTH), fill="black")
            draw.text((left + x - half, bottom + _TICK_LENGTH), label, fill="black", font=font)
    return np.array(picture)


def legend_ticks(lo: float, hi: float) -> list[tuple[float, str]]:
    """Labels and their places from 0 to 1. The ends come first, so that crowding never drops them."""
    if np.float32(lo) == np.float32(hi):
        return [(0.5, f"{lo:.6g}")]
    span = hi - lo
    power = 10.0 ** math.floor(math.log10(span / _MOST_INTERVALS))
    step = next(
        factor * power for factor in (1, 2, 5, 10) if span / (factor * power) <= _MOST_INTERVALS + 1e-9
    )
    inner = [index * step for index in range(math.floor(lo / step) + 1, math.ceil(hi / step))]
    digits = 4 + max(0, math.ceil(math.log10(max(abs(lo), abs(hi)) / span)))
    return [((value - lo) / span, f"{float(f'{value:.{digits}g}'):.12g}") for value in (lo, hi, *inner)]
