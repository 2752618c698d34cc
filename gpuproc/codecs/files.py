"""Read and write one image file."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from gpuproc import codecs
from gpuproc.codecs.base import Decoded, ReadOptions, WriteOptions, subsampling_named
from gpuproc.codecs.reading import from_memory, over_limit
from gpuproc.core.errors import InputError, InputWarning, UsageError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import array_tags


def imread(
    path: str | os.PathLike[str] | Bytes | BinaryIO,
    *,
    max_pixels: int = MAX_PIXELS,
    frame: int | None = None,
    bands: Sequence[int] | None = None,
    orient: bool = True,
    strict: bool = False,
) -> Array:
    """Read an image as (height, width) or (height, width, channels), in RGB order and upright.

    `path` may also be a file's bytes, or an open binary file, which is read from where it stands. The format
    is told from the content, and the element type is the one stored. `frame` picks a page or frame and
    `bands` up to four channels, both from 0. `orient=False` keeps the stored pixel grid.

    A damaged file and one of more than `max_pixels` raise InputError; a missing one raises OSError. A file
    with a harmless fault is read with an InputWarning, or under `strict` raises InputError.

    >>> disparity = gpuproc.imread("disp0.pfm")
    """
    options = ReadOptions(max_pixels, frame, bands, orient, strict, mark_holes=False)  # type: ignore[arg-type]
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else getattr(path, "name", None)
    named = isinstance(name, str)
    try:
        try:
            image, messages = _read(path, options)
        except MemoryError:
            raise over_limit("not enough memory to read the file") from None
    except InputError as error:
        raise (error.about(str(name)) if named else error) from None
    for warning in messages:
        warnings.warn(f"{name}: {warning}" if named else warning, InputWarning, stacklevel=2)
    return image


def _read(source: Any, options: ReadOptions) -> Decoded:
    if hasattr(source, "read") and not isinstance(source, os.PathLike):
        if not isinstance(source.read(0), bytes):
            raise UsageError('the file is open as text; open it with mode "rb"')
        source = source.read()
    if isinstance(source, Bytes):
        data = memoryview(source).cast("B") if len(source) else b""
        return codecs.decode(data, codecs.read_header(from_memory(data), len(data), options), options)
    with open(source, "rb") as file:

        def read(offset: int, size: int) -> bytes:
            # A damaged header can ask for any place and any size.
            file.seek(min(offset, file_size))
            return file.read(min(size, file_size))

        file_size = file.seek(0, os.SEEK_END)
        header = codecs.read_header(read, file_size, options)
        return codecs.decode(read(0, file_size), header, options)


def imwrite(
    path: str | os.PathLike[str], image: Any, *, quality: int | None = None, subsampling: str = "420"
) -> None:
    """Write a host or device image in the format that the extension names, replacing any file there.

    The file appears whole or not at all, and missing folders are made. A format that cannot hold the
    image raises InputError, which names one that can. `quality`, 1 to 100, is JPEG's. WebP, AVIF,
    HEIF, JPEG 2000 and JPEG XL are lossless unless it is given. `subsampling` is "420" or "444".

    >>> gpuproc.imwrite("half.png", gpuproc.pyrdown(image))
    """
    from gpuproc.cuda.arrays import to_host
    from gpuproc.io.output.writing import write_files

    format = codecs.format_for(path)
    if quality is not None and not (isinstance(quality, int | np.integer) and 1 <= quality <= 100):
        raise UsageError(f"quality must be a whole number from 1 to 100; got {quality!r}")
    options = WriteOptions(quality and int(quality), subsampling_named(subsampling))
    try:
        if isinstance(image, np.ndarray) and image.dtype.names:
            image = image.astype(image.dtype.newbyteorder("="), copy=False)
            spec = Spec(image.size, 1, 1, image.dtype)  # A cloud may have no points, which an image may not.
        else:
            image = to_host(image)
            spec = Spec.of(image)
        codecs.check_holds(format, spec)
        options = options._replace(tags=array_tags(spec.channels))
        write_files([(os.fspath(path), format.encoded(image, options))], "overwrite")
    except InputError as error:
        raise error.about(os.fspath(path)) from None
