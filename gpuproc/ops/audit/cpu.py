"""The measures and the fingerprint of one picture, on the CPU."""

from functools import partial

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec, packed
from gpuproc.ops.audit.records import BLACK, COLOR_CELLS, RECORD, THUMBNAIL, WHITE, is_pale, on_better_ground
from gpuproc.ops.audit.step import BICUBIC, COSINES, IGNORED, LANCZOS, STRAIGHT, Audit, is_tall, working_size
from gpuproc.ops.geometry.window import Axis, Window
from gpuproc.ops.resize.step import Resize
from gpuproc.ops.step import Outcome

_DIGEST, _GREY, _DETAIL, _MEASURE = (
    Loop("gpuproc.ops.audit.loops", f"make_{name}") for name in ("digest", "grey", "detail", "measure")
)
_CELL_SAMPLES = 16
_PLACES = np.arange(1, 2 * COLOR_CELLS * _CELL_SAMPLES, 2)


def run(step: Audit, image: Array) -> Outcome:
    image, spec = packed(image), Spec.of(image)
    digest, is_clamped = np.empty(1, np.uint64), False
    _DIGEST((), image.view(np.uint8), spec.row_bytes, spec.height, spec.width, digest)
    if convert := step.to_bytes(spec.dtype):
        converted = convert.cpu(image)
        image, is_clamped = converted.images[0], bool(converted.findings().warnings)
    alpha = step.alpha(spec.channels)
    hashed = None if alpha == IGNORED else _thumbnail(_grey(image, spec, IGNORED, WHITE)[0])

    def record_over(ground: int) -> bytes:
        detail, measures = np.empty(1, np.int64), np.empty(5, np.int64)
        grey, total, color = _grey(image, spec, alpha, ground)
        _DETAIL((), grey, spec.width, spec.height, detail)
        working = _resized(BICUBIC, grey, *map(int, working_size(spec.width, spec.height)))
        _MEASURE((), working, *working.shape[::-1], np.zeros(256, np.int64), measures)
        thumbnail = _thumbnail(grey)
        phash = _phash(thumbnail if hashed is None else hashed)
        head = digest[0], phash, total, detail[0], spec.width, spec.height, color
        tail = step.content(spec.dtype), thumbnail, _colors(image, spec, alpha, ground)
        return np.array((*head, *measures.tolist(), *tail), RECORD).tobytes()

    record = record_over(WHITE)
    if alpha != IGNORED and is_pale(record):
        record = on_better_ground(record, record_over(BLACK))
    return Outcome([], partial(step.report, record, is_clamped))


def _grey(image: Array, spec: Spec, alpha: int, ground: int) -> tuple[Array, int, int]:
    """With the sum of its levels, and the most colour."""
    grey, found = np.empty((spec.height, spec.width), np.uint8), np.empty(2, np.int64)
    _GREY((spec.channels, alpha, ground), image, grey.size, grey, found)
    return grey, found[0], found[1]


def _colors(image: Array, spec: Spec, alpha: int, ground: int) -> Array:
    """As `find_colors` of measure.cu."""
    if spec.channels < 3:
        return np.zeros((2, COLOR_CELLS, COLOR_CELLS), np.int8)
    rows, columns = (_PLACES * side // (2 * len(_PLACES)) for side in (spec.height, spec.width))
    samples = image.take(rows, 0).take(columns, 1).astype(np.int32)
    if alpha != IGNORED:
        opacity = samples[..., 3:]
        samples = (samples * opacity + 127) // 255 if alpha == STRAIGHT else samples
        samples = np.minimum(samples + (ground & ~opacity), 255)
    strips = samples.reshape(COLOR_CELLS, _CELL_SAMPLES, COLOR_CELLS, _CELL_SAMPLES, -1).sum(1, np.int32)
    red, green, blue = strips.sum(2, np.int64).transpose(2, 0, 1)[:3]
    grey = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16
    return (np.array([red, blue]) - grey + _CELL_SAMPLES**2) // (2 * _CELL_SAMPLES**2)


def _resized(resize: Resize, grey: Array, width: int, height: int) -> Array:
    window = Window(Axis.scaling(grey.shape[1], width), Axis.scaling(grey.shape[0], height))
    return resize._with(_window=window).cpu(grey).images[0]


def _thumbnail(grey: Array) -> Array:
    height, width = grey.shape
    if is_tall(width, height):
        grey = _resized(LANCZOS, grey, width, THUMBNAIL)
    return _resized(LANCZOS, grey, THUMBNAIL, THUMBNAIL)


def _phash(thumbnail: Array) -> int:
    # Rounding makes the terms equal that are equal in exact arithmetic, such as the zeros of a flat picture.
    terms = np.rint(COSINES @ thumbnail @ COSINES.T * 2**20).ravel()
    return int.from_bytes(np.packbits(terms > np.sort(terms)[31]).tobytes())
