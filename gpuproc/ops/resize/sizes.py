"""Compute the window that the options of resize give for an image's size."""

import math

from gpuproc.core.errors import InputError
from gpuproc.core.spec import round_up
from gpuproc.ops.geometry.window import Axis, Window
from gpuproc.ops.resize.options import ResizeOptions

# Larger factors are clamped, so that a size past the limits can still be rounded and printed.
_GREATEST_FACTOR = 1e12


def fitted(options: ResizeOptions, width: int, height: int) -> Window:
    across, down = _scaled(options, width, height)
    if options.no_enlarge:
        across, down = min(across, width), min(down, height)
    if options.multiple_of:
        sides = options.size or (None, None)
        return Window(_multiple(options, width, across, sides[0]), _multiple(options, height, down, sides[1]))
    x, y = Axis.scaling(width, across), Axis.scaling(height, down)
    if options.size and options.fit == "pad":
        return Window(x.centred(options.size[0]), y.centred(options.size[1]))
    if options.size and options.fit == "cover":
        return Window(x.centred(min(options.size[0], across)), y.centred(min(options.size[1], down)))
    return Window(x, y)


def _multiple(options: ResizeOptions, length: int, scaled: int, side: int | None) -> Axis:
    """An axis of `length` that would be scaled to `scaled`, as a multiple. `side` is that of --size."""
    unit, axis = int(options.multiple_of or 1), Axis.scaling(length, scaled)
    if options.fit == "pad":
        return axis.centred(side // unit * unit if side else round_up(scaled, unit))
    has_size = bool(options.size or options.shorter or options.longer or options.factor)
    cuts = options.fit == "cover" or (options.fit == "inside" and not has_size)
    nearest = scaled if cuts else max(scaled + unit // 2, unit)
    most = min(
        side or nearest, max(options.longer or nearest, unit), length if options.no_enlarge else nearest
    )
    size = min(nearest, most) // unit * unit
    if not size:
        raise InputError(
            f"a side of {scaled} pixels is shorter than --multiple-of {unit}: give --fit pad", kind="mismatch"
        )
    if not cuts:
        return Axis.scaling(length, size)
    return axis.centred(size) if options.fit == "cover" else axis.cut(0, size)


def _scaled(options: ResizeOptions, width: int, height: int) -> tuple[int, int]:
    def times(new: int, old: int) -> tuple[int, int]:
        """Halves round up, as the sides of pyrdown do."""
        return max(1, (2 * width * new + old) // (2 * old)), max(1, (2 * height * new + old) // (2 * old))

    if options.shorter:
        # Truncated, as torchvision does it.
        new, old = int(options.shorter), min(width, height)
        return width * new // old, height * new // old
    if options.longer:
        return times(int(options.longer), max(width, height))
    if options.size is None:
        factor = min(float(options.factor or 1), _GREATEST_FACTOR)
        return max(1, math.floor(width * factor + 0.5)), max(1, math.floor(height * factor + 0.5))
    unit = int(options.multiple_of or 1)
    across, down = options.size[0] // unit * unit, options.size[1] // unit * unit
    if options.fit == "stretch":
        return across, down
    is_wider = width * down > height * across
    return times(across, width) if is_wider != (options.fit == "cover") else times(down, height)
