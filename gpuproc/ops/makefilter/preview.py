"""A contact sheet of kernels: blue below zero, white at zero, red above."""

import math
from collections.abc import Mapping

import numpy as np

from gpuproc.core.spec import Array, ceil_div

_CELL = 148
_GAP = 14
_LINE = 14
_HEADER = 58
_BAR_WIDTH = 2 * _CELL + _GAP
_PAPER, _CARD, _INK, _FRAME = (215, 215, 215), (238, 238, 238), (20, 20, 20), (150, 150, 150)
_SCALE = np.array([(20, 60, 150), (95, 155, 215), (255, 255, 255), (230, 120, 90), (150, 20, 35)])


def draw_preview(kernels: Mapping[str, Array]) -> Array:
    """An RGB picture. All kernels share one magnification; each has its own peak, written below it."""
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.load_default(12)
    title, labels = _captions(list(kernels))
    columns = _columns(labels)
    row_height = _CELL + _LINE * (len(labels[0]) + 1) + _GAP + 4
    width = max(columns * (_CELL + _GAP) - _GAP, _BAR_WIDTH, math.ceil(font.getlength(title))) + 2 * _GAP
    sheet = Image.new("RGB", (width, _HEADER + _GAP + ceil_div(len(kernels), columns) * row_height), _PAPER)
    draw = ImageDraw.Draw(sheet)

    draw.text((_GAP, 8), title, _INK, font)
    sheet.paste(Image.fromarray(_colors(np.tile(np.linspace(-1, 1, _BAR_WIDTH), (12, 1)))), (_GAP, 28))
    for offset, text, anchor in (
        (0, "-peak", "la"),
        (_BAR_WIDTH // 2, "0", "ma"),
        (_BAR_WIDTH, "+peak", "ra"),
    ):
        draw.text((_GAP + offset, 42), text, _INK, font, anchor)

    longest = max(max(kernel.shape) for kernel in kernels.values())
    zoom = _CELL // longest or _CELL / longest
    for index, (kernel, label) in enumerate(zip(kernels.values(), labels, strict=True)):
        left, top = _GAP + index % columns * (_CELL + _GAP), _HEADER + _GAP + index // columns * row_height
        draw.rectangle((left - 4, top - 4, left + _CELL + 3, top + row_height - _GAP + 3), _CARD)
        peak = float(np.abs(kernel).max())
        rows, taps = kernel.shape
        size = max(round(taps * zoom), 1), max(round(rows * zoom), _LINE if rows == 1 else 1)
        method = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX
        values = np.asarray(Image.fromarray(kernel / np.float32(peak or 1)).resize(size, method))
        x, y = left + (_CELL - size[0]) // 2, top + (_CELL - size[1]) // 2
        draw.rectangle((x - 1, y - 1, x + size[0], y + size[1]), outline=_FRAME)
        sheet.paste(Image.fromarray(_colors(values)), (x, y))
        for line, text in enumerate([*label, f"{taps} x {rows}, peak {peak:.3g}"]):
            draw.text((left + _CELL // 2, top + _CELL + 4 + line * _LINE), text, _INK, font, "ma")
    return np.asarray(sheet)


def _colors(values: Array) -> Array:
    stops = np.linspace(-1, 1, len(_SCALE))
    return np.stack([np.interp(values, stops, channel) for channel in _SCALE.T], -1).round().astype(np.uint8)


def _captions(names: list[str]) -> tuple[str, list[list[str]]]:
    """Return a title of the words that all names share, and a label of the other words for each kernel."""
    words = [name.split("_") for name in names]
    shared = [word for word in words[0] if all(word in others for others in words)]
    return "  ".join(shared), [[word for word in own if word not in shared] for own in words]


def _columns(labels: list[list[str]]) -> int:
    """Choose the columns for a nearly square sheet, as a multiple of the last parameter's value count."""
    square = math.ceil(math.sqrt(len(labels)))
    run = len({tuple(label[-1:]) for label in labels})
    return run * max(round(square / run), 1) if run <= max(square, 8) else square
