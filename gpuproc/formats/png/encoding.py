"""Pixels to a PNG's zlib stream."""

import numpy as np

from gpuproc.formats.base import Bytes
from gpuproc.spec import Array


def compress_pixels(image: Array) -> Bytes:
    from imagecodecs import deflate_encode

    rows = np.ascontiguousarray(image, image.dtype.newbyteorder(">")).reshape(len(image), -1).view(np.uint8)
    filtered = np.empty((len(rows), rows.shape[1] + 1), np.uint8)
    filtered[:, 0] = 2
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    return deflate_encode(filtered.reshape(-1).data, level=1)
