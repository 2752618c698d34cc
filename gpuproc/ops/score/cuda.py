"""The scores of a batch on the GPU."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Column, Spec, ceil_div
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.kernel import Instance, Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spaced, struct
from gpuproc.ops.holes.negatives import launch_redo, negative_flags
from gpuproc.ops.measure.mask import MASK, describe_mask
from gpuproc.ops.pixels.runs import count_tiles
from gpuproc.ops.score.figures import Sums
from gpuproc.ops.score.options import KITTI, MIDDLEBURY
from gpuproc.ops.score.pictures import PALETTE
from gpuproc.ops.score.step import COLOURED_TRUTH, ZOOMS, Score, Selection
from gpuproc.ops.step import Findings, Operands, Queued
from gpuproc.stereo.encoding import CODEC, COLOUR_PICTURE, DISPARITY_TYPES, RAW, Encoding

_U8, _U16, _S16, _F32, _F64 = map(np.dtype, ("u1", "u2", "i2", "f4", "f8"))
_SUMS, _PLANES = "ops/score/score.cu", "ops/score/planes.cu"

ANY = Kernel(_SUMS, "score_any")
PLAIN = Kernel(
    _SUMS,
    "score_plain",
    [
        (ours, theirs, masked)
        for ours in (_U16, _S16, _F32)
        for theirs in (_U16, _F32)
        for masked in (False, True)
    ],
)
WHOLE = Kernel(_SUMS, "score_whole", [(False,), (True,)])
REDO = Kernel(_SUMS, "redo_score")
TOTALS = Kernel(_SUMS, "score_totals")
FILL = Kernel(_PLANES, "fill_rows")
DRAW = Kernel(_PLANES, "draw_errors")

# As in score.cuh and score.cu.
_THREADS, _TOTAL_THREADS = 256, 128
_RUN, _ROUNDS = 512, 8
_THRESHOLDS = 5
_ZEROS, _UNEQUAL, _UNEQUAL_TRUTH, _ABOVE = range(6, 10)
_SLOTS = _ABOVE + _THRESHOLDS
_ROWS = struct(("data", "u8"), ("pitch", "i8"))
_JOB = struct(
    ("truth", IMAGE),
    ("prediction", _ROWS),
    ("mask", _ROWS),
    ("target", "u8"),
    ("used_rows", "u8"),
    ("prediction_negatives", "u8"),
    ("truth_negatives", "u8"),
    ("truth_nodata", "f8"),
    ("limit", "f8"),
    ("tiles", "u4"),
    ("zoom", "i2"),
    ("whole", "i2"),
)
_READER = struct(("codec", CODEC), ("type", "i4"), ("channels", "i4"))
_RULES = struct(
    ("prediction", _READER),
    ("truth", _READER),
    ("mask", MASK),
    ("thresholds", "f8", (_THRESHOLDS,)),
    ("least", "f8"),
)
_TOTAL_JOB = struct(("partials", "u8"), ("totals", "u8"), ("tiles", "u8"))
_FILL_JOB = struct(("source", IMAGE), ("target", "u8"), ("pitch", "i8"), ("used_rows", "u8"))


class _Format(NamedTuple):
    """How the maps or masks of a batch are stored."""

    dtype: np.dtype[Any]
    channels: int
    encoding: Encoding = RAW

    @property
    def reader(self) -> tuple[Any, ...]:
        return self.encoding.descriptor(self.dtype), DISPARITY_TYPES.index(self.dtype), self.channels

    @property
    def is_plain(self) -> bool:
        """True if `score_plain` can read it."""
        scale, invalid = self.encoding.scale, self.encoding.invalid
        if self.dtype.kind == "f":
            return self.channels == 1 and scale == 1 and (invalid is None or self.encoding.is_guess)
        return self.channels == 1 and 1 <= scale <= 65536 and math.frexp(scale)[0] == 0.5


class _Prediction(NamedTuple):
    images: Images
    encoding: Encoding
    used_rows: Column = 0
    negatives: Column = 0


def scratch_bytes(step: Score, source: Spec) -> int:
    zoom = ZOOMS[-1] if step.benchmark == MIDDLEBURY else 1
    partials = 8 * _SLOTS * _tile_count(source.width * zoom, source.height * zoom)
    passes = len(step.selections(1)) * ceil_div(len(step.rules.thresholds), _THRESHOLDS)
    filled = _filled_spec(source).device_bytes if step.benchmark == KITTI else 0
    return filled + partials + passes * PITCH_ALIGNMENT


def run(step: Score, lane: Lane, operands: Operands) -> Queued:
    scoring = _Scoring(step, lane, operands, operands.members)
    selections, thresholds = step.selections(len(scoring.members)), step.rules.thresholds
    tallies = tuple(
        scoring.add_up(selection, thresholds[first : first + _THRESHOLDS])
        for selection in selections
        for first in range(0, len(thresholds), _THRESHOLDS)
    )
    pictures = [scoring.draw(step.pictured(len(scoring.members)))] if step.pictures else []
    truth_encoding = step.encoding_of_truth(operands.members[0].spec)
    return Queued(pictures, tallies, partial(_findings, step, truth_encoding))


class _Scoring:
    """Queues the kernels for one batch, and holds the buffers that they share."""

    def __init__(self, step: Score, lane: Lane, operands: Operands, members: Sequence[Images]) -> None:
        self.members = members
        self._step, self._lane, self._count = step, lane, operands.images.count
        images, truth = operands.images, members[0].spec
        encoding = step.prediction_encoding(images.spec)
        self._as_given = self._filled = _Prediction(
            images, encoding, 0, negative_flags(lane, images.count, encoding)
        )
        self._truth_negatives = {
            at: negative_flags(lane, images.count, step.encoding_of_truth(members[at].spec))
            for at in {selection.truth for selection in step.selections(len(members))}
        }
        ndisp, at_width, whole, nodata = operands.values[0] if self._count == 1 else operands.values.T
        self._truth_nodata = step.encoding_of_truth(truth).filled_with(nodata)
        self._tiles = _tile_count(truth.width, truth.height)
        # One after another, the passes can use the same memory.
        self._partials, _ = lane.allocate_each(8 * _SLOTS * self._tiles, self._count)
        self._limit: Column = 0
        self._zoom: Column = 1
        self._whole: Column = 0
        if step.benchmark == KITTI:
            self._filled = self._fill()
        elif step.benchmark == MIDDLEBURY:
            self._limit = np.where(at_width, ndisp * truth.width / np.maximum(at_width, 1), ndisp)
            self._zoom, self._whole = truth.width // images.spec.width, whole != 0

    def add_up(self, selection: Selection, thresholds: tuple[float, ...]) -> Buffer:
        lane, count = self._lane, self._count
        kernel, rules = self._choose_kernel(selection, thresholds)
        jobs = self._jobs(selection, self._partials)
        lane.launch_tiles(kernel, jobs, self._tiles, _THREADS, rules)
        if jobs["prediction_negatives"][0] or jobs["truth_negatives"][0]:
            launch_redo(lane, REDO[()], jobs, _THREADS, rules)
        totals = lane.allocate(8 * _SLOTS * count)
        jobs = records(_TOTAL_JOB, count, self._partials, spaced(totals, count), self._tiles)
        lane.launch_tiles(TOTALS[()], jobs, _SLOTS, _TOTAL_THREADS)
        return totals

    def draw(self, selection: Selection) -> Images:
        lane, truth = self._lane, self.members[0].spec
        pictures = lane.images(Spec(truth.width, truth.height, 3, _U8), self._count)
        tiles = count_tiles(truth.width, truth.height, _THREADS, _RUN)
        arguments = self._choose_kernel(selection, ())[1], lane.upload(PALETTE), np.int64(PITCH_ALIGNMENT)
        lane.launch_tiles(DRAW[()], self._jobs(selection, pictures.ptr), tiles, _THREADS, *arguments)
        return pictures

    def _fill(self) -> _Prediction:
        lane, count, (sources, encoding, *_) = self._lane, self._count, self._as_given
        filled = lane.images(_filled_spec(sources.spec), count)
        used_rows = spaced(lane.filled(8 * count, 0xFF), count)
        jobs = records(_FILL_JOB, count, sources.descriptor, filled.ptr, filled.pitch, used_rows)
        reader = np.array([_format(sources, encoding).reader], _READER)
        lane.launch_tiles(FILL[()], jobs, ceil_div(sources.spec.height, _THREADS // 32), _THREADS, reader)
        return _Prediction(filled, RAW, used_rows)

    def _jobs(self, selection: Selection, target: Column) -> Array:
        images, _, used_rows, negatives = self._filled if selection.filled else self._as_given
        mask = (0, 0) if selection.mask is None else self.members[selection.mask].descriptor[:2]
        maps = self.members[selection.truth].descriptor, images.descriptor[:2], mask
        holes = negatives, self._truth_negatives[selection.truth], self._truth_nodata
        rules = self._limit, self._tiles, self._zoom, self._whole
        return records(_JOB, self._count, *maps, target, used_rows, *holes, *rules)

    def _choose_kernel(self, selection: Selection, thresholds: tuple[float, ...]) -> tuple[Instance, Array]:
        images, encoding, *_ = self._filled if selection.filled else self._as_given
        truths = self.members[selection.truth]
        return _kernel_and_rules(
            _format(images, encoding),
            _format(truths, self._step.encoding_of_truth(truths.spec)),
            None if selection.mask is None else _format(self.members[selection.mask], RAW),
            selection.value,
            self._step.truth is None,
            thresholds,
            self._step.benchmark,
            not np.isnan(self._truth_nodata).all(),
        )


def _format(images: Images, encoding: Encoding) -> _Format:
    return _Format(images.spec.dtype, images.spec.channels, encoding)


@lru_cache(256)
def _kernel_and_rules(
    prediction: _Format,
    truth: _Format,
    mask: _Format | None,
    value: float | None,
    mask_is_array: bool,
    thresholds: tuple[float, ...],
    benchmark: str | None,
    has_nodata: bool,
) -> tuple[Instance, Array]:
    limits = [*thresholds, *[math.inf] * (_THRESHOLDS - len(thresholds))]
    least = 0 if benchmark == KITTI else -math.inf
    masks = mask and Images(1, Spec(0, 0, mask.channels, mask.dtype), 0, 0)
    rules = np.array(
        [(prediction.reader, truth.reader, describe_mask(masks, value, mask_is_array), limits, least)], _RULES
    )
    variant = prediction.dtype, truth.dtype, mask is not None
    is_plain = (
        prediction.is_plain and truth.is_plain and (mask is None or mask.dtype.itemsize == mask.channels == 1)
    )
    if benchmark is not None or has_nodata or not is_plain or variant not in PLAIN.instances:
        return ANY[()], rules
    if prediction == truth and truth.dtype == _U16 and truth.encoding.invalid == 0:
        return WHOLE[mask is not None], rules
    return PLAIN[variant], rules


def _findings(step: Score, truth_encoding: Encoding, *tallies: bytes) -> Findings:
    rows, thresholds = [np.frombuffer(tally, _F64).tolist() for tally in tallies], len(step.rules.thresholds)
    for slot, message in (_UNEQUAL, COLOUR_PICTURE), (_UNEQUAL_TRUTH, COLOURED_TRUTH):
        if any(row[slot] for row in rows):
            raise InputError(message)
    passes, sums = ceil_div(thresholds, _THRESHOLDS), []
    for first in range(0, len(rows), passes):
        above = [count for row in rows[first : first + passes] for count in row[_ABOVE:]]
        sums.append(Sums.from_flat(rows[first][:_ZEROS] + above[:thresholds]))
    return step.report(sums, rows[0][_ZEROS], truth_encoding)


def _tile_count(width: Column, height: Column) -> Column:
    return ceil_div(count_tiles(width, height, _THREADS, _RUN), _ROUNDS)


def _filled_spec(source: Spec) -> Spec:
    return Spec(source.width, source.height, 1, _F64)
