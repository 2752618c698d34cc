"""The scores of a batch on the GPU."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Column, Spec, ceil_div
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.kernel import Instance
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images, records, spaced
from gpuproc.ops.holes.negatives import find_negatives, launch_redo, negative_flags
from gpuproc.ops.pixels.runs import count_tiles
from gpuproc.ops.score import kernels
from gpuproc.ops.score.alignment import line_by_medians, line_by_moments
from gpuproc.ops.score.crops import crop_edges
from gpuproc.ops.score.depth_figures import DepthSums
from gpuproc.ops.score.figures import QUANTILES, Sums
from gpuproc.ops.score.kernels import ABOVE, RUN, SLOTS, THREADS, THRESHOLDS, UNEQUAL, ZEROS, Format
from gpuproc.ops.score.options import ETH3D, MIDDLEBURY
from gpuproc.ops.score.pictures import PALETTE
from gpuproc.ops.score.step import COLOURED_TRUTH, ZOOMS, Score, Selection
from gpuproc.ops.step import Findings, Operands, Queued
from gpuproc.stereo.encoding import COLOUR_PICTURE, RAW, Encoding

_U8, _F64 = np.dtype("u1"), np.dtype("f8")
# `Rank`s of ranks.cu. The two middle values are one and the same if their number is odd.
_MIDDLE = np.array([(50, 50), (50, 0)], np.int32)
_QUANTILES = np.array([(percent, 0) for percent in QUANTILES], np.int32)


class _Prediction(NamedTuple):
    images: Images
    encoding: Encoding
    used_rows: Column = 0
    negatives: Column = 0


def scratch_bytes(step: Score, source: Spec) -> int:
    zoom = ZOOMS[-1] if step.benchmark == MIDDLEBURY else 1
    partials = 8 * SLOTS * _tile_count(source.width * zoom, source.height * zoom)
    passes = len(step.selections(1)) * ceil_div(len(step.disparity_rules.thresholds), THRESHOLDS)
    planes = step.needs_filled + _lists(step)
    return planes * _plane(source).device_bytes + partials + passes * PITCH_ALIGNMENT


def run(step: Score, lane: Lane, operands: Operands) -> Queued:
    """To align depths this waits for the GPU, because the host fits the line."""
    scoring, selections = _Scoring(step, lane, operands), step.selections(len(operands.members))
    if step.reads_depths:
        tallies = [lane.upload(scoring.align(selections[0])), *map(scoring.add_up, selections)]
        findings = partial(_depth_findings, step)
    else:
        thresholds = step.disparity_rules.thresholds
        tallies = [
            scoring.add_up(selection, thresholds[first : first + THRESHOLDS])
            for selection in selections
            for first in range(0, len(thresholds), THRESHOLDS)
        ]
        if step.benchmark == ETH3D:
            tallies += [scoring.ranked(each, kernels.LIST_ERRORS, _QUANTILES) for each in selections[:2]]
        findings = partial(_findings, step, step.encoding_of_truth(operands.members[0].spec))
    pictures = [scoring.draw(step.pictured(len(operands.members)))] if step.pictures else []
    return Queued(pictures, tuple(tallies), findings)


class _Scoring:
    """Queues the kernels for one batch, and holds the buffers that they share."""

    def __init__(self, step: Score, lane: Lane, operands: Operands) -> None:
        self._members = members = operands.members
        self._step, self._lane, self._count = step, lane, operands.images.count
        images, truth = operands.images, members[0].spec
        encoding = step.prediction_encoding(images.spec)
        # Filling is not done a second time, so it has to know beforehand whether -1 is a hole.
        flags = (
            find_negatives(lane, images, encoding)
            if step.fill
            else negative_flags(lane, images.count, encoding)
        )
        self._as_given = self._filled = _Prediction(images, encoding, 0, flags)
        self._truth_negatives = {
            at: negative_flags(lane, images.count, step.encoding_of_truth(members[at].spec))
            for at in {selection.truth for selection in step.selections(len(members))}
        }
        ndisp, at_width, whole, nodata = operands.values[0] if self._count == 1 else operands.values.T
        self._truth_nodata = step.encoding_of_truth(truth).filled_with(nodata)
        self._tiles = _tile_count(truth.width, truth.height)
        self._runs = count_tiles(truth.width, truth.height, THREADS, RUN)
        # One after another, the passes can use the same memory.
        self._partials, _ = lane.allocate_each(8 * SLOTS * self._tiles, self._count)
        self._list = lane.allocate_each(8 * truth.pixels, self._count)[0] if _lists(step) else 0
        self._edges = crop_edges(step.crop, truth)
        self._line: tuple[Column, ...] = 1, 0
        self._limit: Column = 0
        self._zoom: Column = 1
        self._whole: Column = 0
        if step.needs_filled:
            self._filled = self._fill()
        if step.benchmark == MIDDLEBURY:
            self._limit = np.where(at_width, ndisp * truth.width / np.maximum(at_width, 1), ndisp)
            self._zoom, self._whole = truth.width // images.spec.width, whole != 0

    def add_up(
        self, selection: Selection, thresholds: tuple[float, ...] = (), instead: Instance | None = None
    ) -> Buffer:
        lane, count = self._lane, self._count
        kernel, rules = self._choose_kernel(selection, thresholds)
        jobs = self._jobs(selection, self._partials)
        lane.launch_tiles(instead or kernel, jobs, self._tiles, THREADS, rules)
        if jobs["prediction_negatives"][0] or jobs["truth_negatives"][0]:
            launch_redo(lane, kernels.REDO[()], jobs, THREADS, rules)
        totals = lane.allocate(8 * SLOTS * count)
        jobs = records(kernels.TOTAL_JOB, count, self._partials, spaced(totals, count), self._tiles)
        lane.launch_tiles(kernels.TOTALS[()], jobs, SLOTS, kernels.TOTAL_THREADS)
        return totals

    def align(self, selection: Selection) -> Array:
        """Return each map's scale and shift, which the later kernels apply."""
        if self._step.align == "median":
            listed = kernels.LIST_PREDICTIONS, kernels.LIST_TRUTHS
            middles = [self.ranked(selection, each, _MIDDLE) for each in listed]
            lines = line_by_medians(np.stack([self._rows(each).mean(axis=1) for each in middles], axis=1))
        elif self._step.align == "scale-shift":
            lines = line_by_moments(self._rows(self.add_up(selection, (), kernels.MOMENTS[()]))[:, :5])
        else:
            lines = np.tile([1.0, 0.0], (self._count, 1))
        self._line = tuple(lines[0] if self._count == 1 else lines.T)
        return lines

    def ranked(self, selection: Selection, listed: np.uint32, ranks: Array) -> Buffer:
        """For each map, the values of these ranks among its errors, its predictions or its truths."""
        lane, count = self._lane, self._count
        lengths, found = spaced(lane.filled(8 * count), count), lane.allocate(8 * len(ranks) * count)
        jobs, rules = self._jobs(selection, self._list, lengths), self._choose_kernel(selection)[1]
        lane.launch_tiles(kernels.LIST[()], jobs, self._runs, THREADS, rules, listed)
        jobs = records(kernels.RANK_JOB, count, self._list, lengths, spaced(found, count))
        lane.launch_tiles(kernels.FIND_RANKS[()], jobs, len(ranks), kernels.RANK_THREADS, lane.upload(ranks))
        return found

    def draw(self, selection: Selection) -> Images:
        lane, truth = self._lane, self._members[0].spec
        pictures = lane.images(Spec(truth.width, truth.height, 3, _U8), self._count)
        arguments = self._choose_kernel(selection)[1], lane.upload(PALETTE), np.int64(PITCH_ALIGNMENT)
        lane.launch_tiles(
            kernels.DRAW[()], self._jobs(selection, pictures.ptr), self._runs, THREADS, *arguments
        )
        return pictures

    def _rows(self, table: Buffer) -> Array:
        return self._lane.download(table, _F64).reshape(self._count, -1)

    def _fill(self) -> _Prediction:
        lane, count, (sources, _, _, negatives) = self._lane, self._count, self._as_given
        filled = lane.images(_plane(sources.spec), count)
        used_rows = spaced(lane.filled(8 * count, 0xFF), count)
        jobs = records(
            kernels.FILL_JOB, count, sources.descriptor, filled.ptr, filled.pitch, used_rows, negatives
        )
        blocks, rules = ceil_div(sources.spec.height, THREADS // 32), self._choose_kernel(Selection())[1]
        lane.launch_tiles(kernels.FILL[()], jobs, blocks, THREADS, rules)
        return _Prediction(filled, RAW, used_rows)

    def _jobs(self, selection: Selection, target: Column, listed: Column = 0) -> Array:
        images, _, used_rows, negatives = self._filled if selection.filled else self._as_given
        mask = (0, 0) if selection.mask is None else self._members[selection.mask].descriptor[:2]
        maps = self._members[selection.truth].descriptor, images.descriptor[:2], mask
        holes = negatives, self._truth_negatives[selection.truth], self._truth_nodata
        rules = self._limit, *self._line, *self._edges, self._tiles, self._zoom, self._whole
        return records(kernels.JOB, self._count, *maps, target, listed, used_rows, *holes, *rules)

    def _choose_kernel(
        self, selection: Selection, thresholds: tuple[float, ...] = ()
    ) -> tuple[Instance, Array]:
        images, encoding, *_ = self._filled if selection.filled else self._as_given
        step, truths = self._step, self._members[selection.truth]
        return kernels.kernel_and_rules(
            Format.of(images, encoding),
            Format.of(truths, step.encoding_of_truth(truths.spec)),
            None if selection.mask is None else Format.of(self._members[selection.mask]),
            selection.value,
            step.truth is None,
            thresholds,
            kernels.bounds_of(step),
            not (step.benchmark or step.crop) and bool(np.isnan(self._truth_nodata).all()),
        )


def _findings(step: Score, truth_encoding: Encoding, *tallies: bytes) -> Findings:
    rows, thresholds = _numbers(tallies), len(step.disparity_rules.thresholds)
    rows, quantiles = (rows[:-2], rows[-2:]) if step.benchmark == ETH3D else (rows, [])
    _check_channels(rows, UNEQUAL)
    passes, sums = ceil_div(thresholds, THRESHOLDS), []
    for first in range(0, len(rows), passes):
        above = [count for row in rows[first : first + passes] for count in row[ABOVE:]]
        sums.append(Sums.from_flat(rows[first][:ZEROS] + above[:thresholds]))
    return step.report(sums, rows[0][ZEROS], truth_encoding, quantiles)


def _depth_findings(step: Score, *tallies: bytes) -> Findings:
    line, *rows = _numbers(tallies)
    _check_channels(rows, SLOTS - 2)
    return step.report_depths([DepthSums(*row[:-2]) for row in rows], line)


def _numbers(tallies: Sequence[bytes]) -> list[list[float]]:
    return [np.frombuffer(tally, _F64).tolist() for tally in tallies]


def _check_channels(rows: list[list[float]], first_slot: int) -> None:
    for slot, message in enumerate((COLOUR_PICTURE, COLOURED_TRUTH), first_slot):
        if any(row[slot] for row in rows):
            raise InputError(message)


def _lists(step: Score) -> bool:
    return step.align == "median" or step.benchmark == ETH3D


def _tile_count(width: Column, height: Column) -> Column:
    return ceil_div(count_tiles(width, height, THREADS, RUN), kernels.ROUNDS)


def _plane(source: Spec) -> Spec:
    return Spec(source.width, source.height, 1, _F64)
