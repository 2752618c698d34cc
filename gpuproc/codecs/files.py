"""Read and write one image file."""

import os
from typing import Any

import numpy as np

from gpuproc import codecs
from gpuproc.codecs.base import WriteOptions, subsampling_named
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Array, Spec


def imread(path: str | os.PathLike[str], *, max_pixels: int = MAX_PIXELS) -> Array:
    """Read an image as (height, width) or (height, width, channels), in RGB order and upright.

    The format is told from the content, and the element type is the one stored. A damaged file, a file
    of several pages and one of more than `max_pixels` raise InputError; a missing one raises OSError.

    >>> disparity = gpuproc.imread("disp0.pfm")
    """
    with open(path, "rb") as file:

        def read(offset: int, size: int) -> bytes:
            file.seek(offset)
            return file.read(size)

        try:
            file_size = file.seek(0, os.SEEK_END)
            header = codecs.read_header(read, file_size, max_pixels)
            return codecs.decode(read(0, file_size), header)
        except MemoryError:
            raise InputError(f"{os.fspath(path)}: not enough memory to read the file") from None
        except InputError as error:
            raise InputError(f"{os.fspath(path)}: {error}") from None


def imwrite(path: str | os.PathLike[str], image: Any, *, quality: int = 95, subsampling: str = "420") -> None:
    """Write a host or device image in the format that the extension names, replacing any file there.

    The file appears whole or not at all, and missing folders are made. A format that cannot hold the
    image raises InputError, which names one that can. `quality`, 1 to 100, and `subsampling`, "420"
    or "444", are for JPEG.

    >>> gpuproc.imwrite("half.png", gpuproc.pyrdown(image))
    """
    from gpuproc.cuda.arrays import to_host
    from gpuproc.io.writing import write_files

    format = codecs.format_for(path)
    if not isinstance(quality, int | np.integer) or not 1 <= quality <= 100:
        raise UsageError(f"quality must be a whole number from 1 to 100; got {quality!r}")
    options = WriteOptions(int(quality), subsampling_named(subsampling))
    try:
        if isinstance(image, np.ndarray) and image.dtype.names:
            image = image.astype(image.dtype.newbyteorder("="), copy=False)
            spec = Spec(image.size, 1, 1, image.dtype)  # A cloud may have no points, which an image may not.
        else:
            image = to_host(image)
            spec = Spec.of(image)
        codecs.check_holds(format, spec)
        write_files([(os.fspath(path), format.encode(image, options))], "overwrite")
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None
