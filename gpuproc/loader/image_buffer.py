"""Where a run's images wait to be stacked: rows of a table, so that the owner does nothing for each image."""

import pickle
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Spec, round_up
from gpuproc.core.tensor_form import TensorForm, whites_of
from gpuproc.cuda.copying import Rows, copy_rows
from gpuproc.cuda.gpu import Gpu
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.stacking import stack
from gpuproc.cuda.tables import Images, spread
from gpuproc.engine.gpu.batch import Batch
from gpuproc.engine.gpu.handover import handover_stream
from gpuproc.engine.gpu.parcel import StageFindings
from gpuproc.engine.plan.route import Note
from gpuproc.engine.results import OK, Results
from gpuproc.engine.workers.messages import Reply

# `spec` is the width, height, channels and type code. `owner` keeps the pixels alive, and on the CPU is them.
ROW = np.dtype([("index", "i8"), ("spec", "i8", (4,)), ("white", "u8"), ("ptr", "i8"), ("owner", "O")])
# Neighbours share so much memory, which is freed with the last of their rows.
_PIECE_BYTES = 16 << 20


class ImageBuffer:
    """Images wait as the last step left them, which for photographs is a quarter of their size as floats.

    `indices` has a number for each sample, which its row carries. `gpu` is None on the CPU.
    """

    def __init__(self, indices: Array, gpu: Gpu | None) -> None:
        self._gpu, self._indices, self._taken = gpu, indices, 0
        self._rows: Array | None = np.zeros(len(indices), ROW)

    def hand_over(self, batch: Batch, reply: Reply) -> None:
        """On a lane's thread."""
        if (rows := self._rows) is None:
            return
        with batch.stats.timing("hand over"):
            try:
                for _, samples, numbers, images in batch.outputs:
                    if len(firsts := np.flatnonzero(numbers == 0)):
                        _copy(batch.lane, images[firsts], batch.indices[samples[firsts]], rows)
            finally:
                batch.lane.wait()
            notes = (pickle.loads(parcel.notes).notes for parcel in batch.parcels)
            warned = {index: note for each in notes for index, note in each.items() if note.warnings}
            _report(batch, warned, reply)

    def take(self, results: Results, whites: Array) -> Array:
        """The rows of the run's next results. Those of files that failed mean nothing."""
        assert self._rows is not None
        places = slice(self._taken, self._taken + len(results.statuses))
        rows, self._taken = self._rows[places].copy(), places.stop
        self._rows["owner"][places] = None
        rows["index"], rows["white"] = self._indices[places], whites[places]
        if self._gpu is None:
            for row, details in results.details.items():
                for image in details.images:
                    spec = Spec.of(image)
                    rows["spec"][row] = spec.width, spec.height, spec.channels, ord(spec.dtype.char)
                    rows["owner"][row] = image
        return rows

    def close(self) -> None:
        self._rows = None


def spec_of(row: Any) -> Spec:
    width, height, channels, code = row["spec"].tolist()
    return Spec(width, height, channels, np.dtype(chr(code)))


def stacked(rows: Array, form: TensorForm, gpu: Gpu | None) -> Any:
    """The rows' images, which are all alike, as one array."""
    spec = spec_of(rows[0])
    whites = whites_of(spec.dtype, rows["white"])
    if gpu is None:
        return form.stack(rows["owner"].tolist(), whites, spec)
    with gpu.in_background():
        # On the images' own stream, so that their memory is not used again before they are read.
        return stack(Lane(gpu, handover_stream(gpu)), rows["ptr"], whites, spec, form)


def _copy(lane: Lane, images: Images, indices: Array, rows: Array) -> None:
    """Queue the images' move out of the lane's arena, and fill in their rows."""
    gpu, home, order = lane.gpu, handover_stream(lane.gpu), indices.argsort()
    images, places = images[order], indices[order]
    spec, count = images.spec, images.count
    sizes = round_up(spread(spec.nbytes, count), PITCH_ALIGNMENT)
    starts = sizes.cumsum() - sizes
    _, firsts, numbers = np.unique(starts // _PIECE_BYTES, return_index=True, return_inverse=True)
    pieces = gpu.allocate_many_pooled(np.add.reduceat(sizes, firsts).tolist(), home)
    targets = np.array([piece.ptr for piece in pieces])[numbers] + starts - starts[firsts][numbers]
    rows["ptr"][places], rows["owner"][places] = targets, np.array(pieces, object)[numbers]
    for column, value in enumerate((spec.width, spec.height, spec.channels, ord(spec.dtype.char))):
        rows["spec"][places, column] = value
    # The pool may give out memory that earlier work is still reading.
    lane.stream.wait_event(gpu.record(home))
    copy_rows(lane, count, Rows.of(images), targets, spec.row_bytes)


def _report(batch: Batch, warned: dict[int, Note], reply: Reply) -> None:
    """Only a sample with a warning or an error is looked at."""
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
