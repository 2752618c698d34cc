"""Colour maps by name, as tables of RGB bytes."""

import base64
from functools import cache

import numpy as np

from gpuproc.choices import COLORMAPS
from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array
from gpuproc.ops.colordisp.colormaps_data import TABLES

HOLE = 256  # a hole's place in a palette
HUE_DEGREES = 240


def is_hue(name: str) -> bool:
    return name in ("hue", "hue_r")


@cache
def color_table(name: str) -> Array:
    """Read-only RGB rows: for `hue` one a degree, from the range's high end; else 256, from its low end."""
    if name == "hue":
        table = _hue_table()
    elif name in TABLES:
        table = np.frombuffer(base64.b64decode(TABLES[name]), np.uint8).reshape(256, 3)
    elif name.removesuffix("_r") in COLORMAPS:
        table = color_table(name.removesuffix("_r"))[::-1]
    else:
        table = _matplotlib_table(name)
    table.flags.writeable = False
    return table


def _hue_table() -> Array:
    """The colours of OpenCV's drawColorDisp. Its float32 roundings show in the bytes, so they are kept."""
    position = np.arange(HUE_DEGREES + 1, dtype=np.float32) / np.float32(60)
    sector = np.floor(position)
    down = 1 - (position - sector)
    up = 1 - down
    one, zero = np.ones_like(up), np.zeros_like(up)
    sectors = np.array(
        [(one, up, zero), (down, one, zero), (zero, one, up), (zero, down, one), (up, zero, one)]
    )
    return (255 * sectors[sector.astype(int), :, np.arange(HUE_DEGREES + 1)]).astype(np.uint8)


def _matplotlib_table(name: str) -> Array:
    unknown = f"unknown colour map {name!r}: choose from {', '.join(COLORMAPS)} (add _r to reverse)"
    try:
        from matplotlib import colormaps
    except ImportError:
        raise UsageError(f"{unknown}; Matplotlib's others need `pip install matplotlib`") from None
    if name not in colormaps:
        raise UsageError(f"{unknown}, or any of Matplotlib's")
    # Sampling by position, not by index, also suits the maps that do not have 256 colours.
    return np.ascontiguousarray(colormaps[name]((np.arange(256) + 0.5) / 256, bytes=True)[:, :3])


@cache
def make_palette(colormap: str, layout: str) -> Array:
    """Four bytes a level in the layout's order, and zeros for a hole."""
    table = color_table(colormap)
    palette = np.zeros((HOLE + 1, 4), np.uint8)
    palette[: len(table), :3] = table[:, ::-1] if layout == "bgra" else table
    palette[: len(table), 3] = 255
    return palette
