"""Where a run's images wait to be stacked: rows of a table, so that the owner does nothing for each image."""

import pickle
from collections import deque
from functools import cache
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Spec, round_up
from gpuproc.core.tensor_form import Levels, Mix, TensorForm, ValueForm, whites_of
from gpuproc.cuda.copying import Rows, copy_rows
from gpuproc.cuda.gpu import Gpu
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.stacking import stack, stack_values
from gpuproc.cuda.tables import Images, spread
from gpuproc.engine.gpu.batch import Batch
from gpuproc.engine.gpu.handover import handover_stream
from gpuproc.engine.gpu.parcel import StageFindings
from gpuproc.engine.plan.route import Note
from gpuproc.engine.results import OK, Results
from gpuproc.engine.workers.messages import Reply
from gpuproc.loader.describing import Records

# Neighbours share so much memory, which is freed with the last of their rows.
_PIECE_BYTES = 16 << 20


@cache
def row_type(outputs: int) -> np.dtype[np.void]:
    """A sample that has so many images. `size`, `label`, `levels` and `extras` are as in Records.

    `spec` is the width, height, channels and type code. `owner` keeps the pixels alive, and on the CPU is
    them. `extra` is the sample's position in `extras`.
    """
    return np.dtype(
        [
            *((name, "i8") for name in ("place", "key", "label", "extra")),
            ("size", "i4", (2,)),
            ("extras", "O"),
            ("spec", "i4", (outputs, 4)),
            ("levels", "f8", (outputs, len(Levels._fields))),
            ("ptr", "i8", (outputs,)),
            ("owner", "O", (outputs,)),
        ]
    )


class ImageBuffer:
    """Images wait as the last step left them, which for photographs is a quarter of their size as floats.

    The run has `count` samples, each with `outputs` images. `gpu` is None on the CPU.
    """

    def __init__(self, count: int, outputs: int, gpu: Gpu | None) -> None:
        self._gpu, self._row, self._taken = gpu, row_type(outputs), 0
        self._records: list[Records] = []
        shape = 0 if gpu is None else count, outputs
        self._columns: dict[str, Array] | None = {
            "spec": np.zeros((*shape, 4), np.int32),
            "ptr": np.zeros(shape, np.int64),
            "owner": np.empty(shape, object),
        }

    def hand_over(self, batch: Batch, reply: Reply) -> None:
        """On a lane's thread."""
        if (columns := self._columns) is None:
            return
        with batch.stats.timing("hand over"):
            try:
                for _, samples, numbers, images in batch.outputs:
                    _copy(batch.lane, images, batch.indices[samples], numbers, columns)
            finally:
                batch.lane.wait()
            notes = (pickle.loads(parcel.notes).notes for parcel in batch.parcels)
            _report(batch, {index: note for each in notes for index, note in each.items()}, reply)

    def take(self, results: Results, arrived: deque[Records]) -> Array:
        """The rows of the run's next results, with no places or keys yet. A failed one means nothing."""
        assert self._columns is not None
        start, rows = self._taken, np.zeros(len(results.statuses), self._row)
        self._taken += len(rows)
        self._records += [arrived.popleft() for _ in range(len(arrived))]
        for records in self._records:
            if records.numbers[0] < self._taken:
                _describe(rows, start, records)
        self._records = [each for each in self._records if each.numbers[-1] >= self._taken]
        if self._gpu is not None:
            for name, column in self._columns.items():
                rows[name] = column[start : self._taken]
            self._columns["owner"][start : self._taken] = None
            return rows
        specs, owners = rows["spec"], rows["owner"]
        for row, details in results.details.items():
            for output, image in enumerate(details.images):
                spec = Spec.of(image)
                specs[row, output] = spec.width, spec.height, spec.channels, ord(spec.dtype.char)
                owners[row, output] = image
        return rows

    def close(self) -> None:
        self._columns = None

    @property
    def is_closed(self) -> bool:
        return self._columns is None


def spec_of(rows: Any, output: int) -> Spec:
    """That of one image of the first row."""
    width, height, channels, code = rows["spec"][0, output].tolist()
    return Spec(width, height, channels, np.dtype(chr(code)))


def stacked(rows: Array, output: int, form: TensorForm, mix: Mix | None, gpu: Gpu | None) -> Any:
    """One picture of each row, as one array. They are all alike."""
    spec = spec_of(rows, output)
    whites = whites_of(spec.dtype, rows["levels"][:, output, 0])
    if gpu is None:
        return form.stack(rows["owner"][:, output].tolist(), whites, spec, mix)
    with gpu.in_background():
        # On the images' own stream, so that their memory is not used again before they are read.
        return stack(Lane(gpu, handover_stream(gpu)), rows["ptr"][:, output], whites, spec, form, mix)


def stacked_values(rows: Array, output: int, form: ValueForm, gpu: Gpu | None) -> Any:
    """One mask or map of each row, as one array. They have one size, and any mix of types."""
    spec, levels = spec_of(rows, output), rows["levels"][:, output]
    if gpu is None:
        return form.stack(rows["owner"][:, output].tolist(), levels, spec)
    with gpu.in_background():
        lane, specs = Lane(gpu, handover_stream(gpu)), rows["spec"][:, output]
        return stack_values(lane, rows["ptr"][:, output], specs[:, 3], specs[:, 2], levels, spec, form)


def _describe(rows: Array, start: int, records: Records) -> None:
    """Fill in what the workers have found. The first row is sample `start` of the run."""
    first, end = records.numbers.searchsorted([start, start + len(rows)]).tolist()
    own = records.numbers[first:end] - start
    for name, column in ("label", records.labels), ("size", records.sizes), ("levels", records.levels):
        rows[name][own] = column[first:end]
    if records.extras is not None:
        rows["extras"][own], rows["extra"][own] = np.array(records.extras, object), np.arange(first, end)


def _copy(lane: Lane, images: Images, indices: Array, outputs: Array, columns: dict[str, Array]) -> None:
    """Queue the images' move out of the lane's arena, and note where they then lie."""
    gpu, home, order = lane.gpu, handover_stream(lane.gpu), indices.argsort()
    images, places = images[order], (indices[order], outputs[order])
    spec, count = images.spec, images.count
    sizes = round_up(spread(spec.nbytes, count), PITCH_ALIGNMENT)
    starts = sizes.cumsum() - sizes
    _, firsts, numbers = np.unique(starts // _PIECE_BYTES, return_index=True, return_inverse=True)
    pieces = gpu.allocate_many_pooled(np.add.reduceat(sizes, firsts).tolist(), home)
    targets = np.array([piece.ptr for piece in pieces])[numbers] + starts - starts[firsts][numbers]
    columns["ptr"][places], columns["owner"][places] = targets, np.array(pieces, object)[numbers]
    for column, value in enumerate((spec.width, spec.height, spec.channels, ord(spec.dtype.char))):
        columns["spec"][(*places, column)] = value
    # The pool may give out memory that earlier work is still reading.
    lane.stream.wait_event(gpu.record(home))
    copy_rows(lane, count, Rows.of(images), targets, spec.row_bytes)


def _report(batch: Batch, warned: dict[int, Note], reply: Reply) -> None:
    """Only a sample with a warning or an error is looked at. The workers send notes of no others."""
    indices = batch.indices.tolist()
    said: dict[int, StageFindings] = {index: [] for index in warned.keys() & indices}
    errors: dict[int, InputError] = {}
    for tallies in batch.tallies:
        # Nearly all files have the same counts, so each distinct record is read once.
        _, firsts, kinds = np.unique(np.hstack(tallies.tables), True, True, axis=0)
        for kind, first in enumerate(firsts.tolist()):
            alike = batch.indices[tallies.samples[kinds.ravel() == kind]].tolist()
            try:
                findings = tallies.findings_of(first)
            except InputError as error:
                errors = dict.fromkeys(alike, error) | errors
                continue
            for index in alike if findings.warnings else ():
                said.setdefault(index, []).append((None, findings))
    for index in said.keys() | errors.keys():
        if index in errors:
            reply.fail(index, errors[index])
        else:
            reply.succeed(index, warned.get(index) or Note(), said[index])
    quiet = [index for index in indices if index not in said and index not in errors]
    reply.indices += quiet
    reply.statuses += bytes([OK]) * len(quiet)
