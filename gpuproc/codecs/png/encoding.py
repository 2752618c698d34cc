"""Pixels to a PNG's zlib stream: one row filter for the whole image, then libdeflate's fastest level."""

import numpy as np

from gpuproc.core.spec import Array, Bytes, Spec

# Paeth is left out: it would save a few per cent more, and in NumPy takes several times as long.
_NONE, _SUB, _UP, _AVERAGE = range(4)
_TRIAL_WORTHWHILE_BYTES = 1 << 16
_TRIAL_ROW_STEP = 61
# The fastest level starts a new block every 64 KB, and in a flat picture the block headers are costly.
_FLAT_RATIO, _FLAT_LEVEL = 200, 2


def compress_pixels(image: Array, ids: bool = False) -> Bytes:
    """A palette's `ids` are left unfiltered, since their differences mean nothing."""
    step = Spec.of(image).pixel_bytes
    rows = np.ascontiguousarray(image, image.dtype.newbyteorder(">")).reshape(len(image), -1).view(np.uint8)
    kind = _NONE if ids else _best_filter(rows, step)
    filtered = np.empty((len(rows), rows.shape[1] + 1), np.uint8)
    filtered[:, 0] = kind
    _filter(kind, rows[:1], np.zeros_like(rows[:1]), step, filtered[:1, 1:])
    _filter(kind, rows[1:], rows[:-1], step, filtered[1:, 1:])
    stream = _deflate(filtered)
    if len(stream) * _FLAT_RATIO < filtered.size:
        return min(stream, _deflate(filtered, _FLAT_LEVEL), key=len)
    return stream


def _best_filter(rows: Array, step: int) -> int:
    """Try each filter on a few rows. Average suits photographs, Up colour maps, and none sparse disparity."""
    if rows.size < _TRIAL_WORTHWHILE_BYTES or len(rows) == 1:
        return _UP if rows[0, 0] or rows.any() else _NONE
    stride = min(_TRIAL_ROW_STEP, max(len(rows) // 8, 1))
    sample, above = rows[1::stride], rows[:-1:stride]
    trial = np.empty((len(sample), rows.shape[1] + 1), np.uint8)

    def size(kind: int) -> int:
        trial[:, 0] = kind
        _filter(kind, sample, above, step, trial[:, 1:])
        return len(_deflate(trial))

    return min((_UP, _SUB, _AVERAGE, _NONE), key=size)


def _filter(kind: int, rows: Array, above: Array, step: int, out: Array) -> None:
    left = rows[:, :-step]
    if kind == _NONE:
        out[...] = rows
    elif kind == _UP:
        np.subtract(rows, above, out=out)
    elif kind == _SUB:
        out[:, :step] = rows[:, :step]
        np.subtract(rows[:, step:], left, out=out[:, step:])
    else:
        out[:, :step] = rows[:, :step] - (above[:, :step] >> 1)
        # (a & b) + (a ^ b) // 2 is the mean, and stays within a byte.
        mean: Array = left ^ above[:, step:]
        mean //= 2
        mean += np.bitwise_and(left, above[:, step:], out=out[:, step:])
        np.subtract(rows[:, step:], mean, out=out[:, step:])


def _deflate(filtered: Array, level: int = 1) -> Bytes:
    from imagecodecs import deflate_encode

    return deflate_encode(filtered.reshape(-1).data, level=level)
