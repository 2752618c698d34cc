"""Read a rectangle of an image. A TIFF is read in parts, and any other file is decoded whole and sliced."""

from dataclasses import replace

from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Rectangle, Spec

TILE_ADVICE = "; `gpuproc tile`, as the first step, can read it in parts from a folder or a plain tar"


def may_have_pieces(path: str) -> bool:
    """False for the names of the commonest other formats, whose headers then need not be read."""
    return not path.lower().endswith((".jpg", ".jpeg", ".png", ".webp"))


def window_spec(whole: Spec, window: Rectangle) -> Spec:
    """Return the spec of the window. Raise InputError unless it lies inside the image."""
    x, y, width, height = window
    if not (0 <= x < x + width <= whole.width and 0 <= y < y + height <= whole.height):
        raise InputError(
            f"a window of {width} x {height} pixels at ({x}, {y}) is not inside the image, "
            f"which is {whole.width} x {whole.height}",
            kind="mismatch",
        )
    return replace(whole, width=width, height=height)


def sliced_header(header: Header, window: Rectangle) -> Header:
    """Return the header of a window that is cut from the decoded image. No GPU decoder takes it."""
    return Header(
        header.format,
        window_spec(header.spec, window),
        header.orientation,
        header.tags,
        frames=header.frames,
        warnings=header.warnings,
        whole=header.whole or header,
    )


def sliced(image: Array, window: Rectangle) -> Array:
    """Return a copy of the window, so that the whole image can be freed."""
    x, y, width, height = window
    return image[y : y + height, x : x + width].copy()


def probing(options: ReadOptions) -> ReadOptions:
    """Return the options with which a header tells its `pieces` at the least cost."""
    return replace(options, window=Rectangle(0, 0, 1, 1), mark_holes=False, metadata=False, srgb=False)


def tile_advice(format: Format, read: ReadAt, file_size: int, options: ReadOptions) -> str:
    """Return the end of a message that refuses a file for its size. It is empty if `tile` would not help."""
    if options.window or format.name != "tiff":
        return ""
    try:
        return TILE_ADVICE if format.read_header(read, file_size, probing(options)).pieces else ""
    except InputError:
        return ""
