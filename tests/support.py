"""What tests of several rooms share."""

import os
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gpuproc.codecs.gpu import FILE, READ_PADDING
from gpuproc.codecs.registry import read_header_of
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.cuda import probe
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images, spread
from gpuproc.engine.engine import Engine
from gpuproc.engine.plan import planning
from gpuproc.engine.settings import Settings
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import Operands, Outcome, device_bytes
from gpuproc.samples.table import Samples

ROOT = Path(__file__).parent.parent
SAMPLE_DATA = ROOT / "sample_data"


def public_data_folder():
    return Path(os.environ.get("GPUPROC_TEST_DATA") or ROOT.parent / "shared" / "data")


def apply(op, images, device, companions=None):
    """One mixed batch, as NumPy outcomes. `op` is one step, or a list with one for each image.

    On the GPU the images of each type go together, in exactly the memory that they declared.
    """
    ops = op if isinstance(op, list) else [op] * len(images)
    companions = companions or [None] * len(images)
    inputs = [
        [np.ascontiguousarray(item).reshape(Spec.of(item).shape) for item in pair if item is not None]
        for pair in zip(images, companions, strict=True)
    ]
    declared = [each.outputs(*map(Spec.of, arrays)) for each, arrays in zip(ops, inputs, strict=True)]
    if device == "cpu":
        outcomes = [each.cpu(*arrays) for each, arrays in zip(ops, inputs, strict=True)]
    else:
        outcomes = by_type(
            inputs, lambda rows: _on_gpu(*([each[row] for row in rows] for each in (ops, inputs, declared)))
        )
    for outcome, specs in zip(outcomes, declared, strict=True):
        for image, spec in zip(outcome.images, specs, strict=True):
            assert image.dtype == spec.dtype
            assert image.shape == spec.shape or (spec.is_cloud and image.shape[1] <= spec.width)
    return outcomes


def by_type(inputs, work):
    """Give `work` the positions of the inputs (lists of arrays) of each type, and put its values in order."""
    groups, values = defaultdict(list), {}
    for row, arrays in enumerate(inputs):
        groups[tuple((array.dtype, Spec.of(array).channels) for array in arrays)].append(row)
    for rows in groups.values():
        values.update(zip(rows, work(rows), strict=True))
    return [values[row] for row in range(len(inputs))]


def _on_gpu(ops, inputs, declared):
    gpu, specs = probe.open_gpu(0), [Spec.of(arrays[0]) for arrays in inputs]
    images, *companions = map(upload_table, zip(*inputs, strict=True))
    size = sum(map(device_bytes, ops, specs, declared))
    arena, stream = gpu.allocate(size), gpu.new_stream()
    gpu.fill(arena.ptr, 0xA5, size, stream)
    lane, values = (
        Lane(gpu, stream, arena),
        np.array([op.values(spec) for op, spec in zip(ops, specs, strict=True)]),
    )
    queued = ops[0].cuda(lane, Operands(images, values, tuple(companions)))
    tallies = [lane.download(tally, np.uint8).reshape(len(ops), -1) for tally in queued.tallies]
    lane.wait()
    return [
        Outcome(
            [lane.image_of(made, row).to_host() for made in queued.images],
            partial(queued.findings, *(tally[row].tobytes() for tally in tallies)),
        )
        for row in range(len(ops))
    ]


def upload_table(arrays):
    """Arrays of one type as Images, each in memory of its own."""
    images = [upload(array) for array in arrays]
    ptr, pitch, width, height = np.array([image._as_table().descriptor for image in images]).T
    return Images(len(images), replace(images[0].spec, width=width, height=height), ptr, pitch, images)


def decode_on_gpu(lane, decoder, files, headers=None):
    """Each file's pixels, or None if it is rejected. A sanitizer sees where each piece of memory ends."""
    rows, images = {}, {}
    for index, file in enumerate(files):
        header = headers[index] if headers else read_header_of(bytes(file))
        start, size = decoder.extent(header, len(file))
        data = bytes(file[start : start + size])
        try:
            numbers, notes = decoder.describe(header, memoryview(data))
        except InputError:
            continue
        spec, images[index] = header.spec, lane.image(header.spec)
        data, notes = (
            lane.upload(np.frombuffer(part, np.uint8)) for part in (data + b"\xff" * READ_PADDING, notes)
        )
        shape = spec.pitch, spec.width, spec.height, spec.channels, spec.dtype.itemsize
        rows[index] = data.ptr, size, notes.ptr, images[index].ptr, *shape, numbers
    with separate_allocations(lane):
        rejected = decoder.decode(lane, np.array(list(rows.values()), FILE)) if rows else []
    lane.wait()
    decoded = {index: images[index].to_host() for index, bad in zip(rows, rejected, strict=True) if not bad}
    return [decoded.get(index) for index in range(len(files))]


def encode_on_gpu(lane, encoder, image, format, options):
    """One image's whole file."""
    images = upload_table([image])
    ptr, pitch, size, rows = (
        int(np.ravel(each)[0]) for each in encoder.encode(lane, images, format, options).rows
    )
    lines = [lane.download(Buffer(ptr + row * pitch, size, None), np.uint8).tobytes() for row in range(rows)]
    return b"".join(encoder.frame(memoryview(b"".join(lines)), Spec.of(image), format, options))


def lone_samples(members):
    return Samples.of([member] for member in members)


def plan(inputs, steps=(), destination=None, also_read=(), also_written=(), **selection):
    """The samples of a run."""
    selection = planning.Selection(**selection)
    return planning.plan(inputs, Chain(steps), destination, selection, also_read, also_written).samples


def run_engine(steps, members, **settings):
    """The results, and the count of files by codec."""
    samples = lone_samples(members)
    with Engine(steps, Settings(**settings), samples) as engine:
        return [result for results in engine.run(samples) for result in results], engine.stats.files


def narrowed(image, width):
    """The image with its last columns turned into row padding."""
    image.spec = replace(image.spec, width=width)
    return image


def upload(array):
    """A device image whose row padding holds rubbish."""
    gpu, spec = probe.open_gpu(0), Spec.of(array)
    image = DeviceImage(spec.width, spec.height, spec.channels, spec.dtype)
    gpu.fill(image.ptr, 0xFE, spec.device_bytes, gpu.current_stream())
    image.upload(array)
    return image


@contextmanager
def separate_allocations(lane):
    """Have a lane with no arena give each image or file memory of its own."""

    def allocate_each(sizes, count):
        return np.array([lane.allocate(int(size)).ptr for size in spread(sizes, count)], np.int64), None

    lane.allocate_each = allocate_each
    try:
        yield
    finally:
        del lane.allocate_each
