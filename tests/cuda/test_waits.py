"""Each wait between streams, or between a stream and the host. The emulator does no work until one comes."""

import contextlib
import gc
from dataclasses import dataclass

import cv2
import numpy as np
import pytest

import gpuproc
from gpuproc import DeviceImage
from gpuproc.cuda import sharing
from gpuproc.cuda.arenas import Arenas
from gpuproc.cuda.arrays import as_device_image
from gpuproc.cuda.lane import Lane
from gpuproc.engine.gpu.handover import handover_stream
from tests.emulator.gpu import EmulatedCudaError

PIXELS = np.arange(48, dtype=np.uint8).reshape(6, 8)


@dataclass(frozen=True)
class Meddling(gpuproc.PyrDown):
    after_queueing: tuple = ()

    def cuda(self, lane, operands):
        queued = super().cuda(lane, operands)
        self.after_queueing[0](lane)
        return queued


def pinned(gpu, array):
    """The GPU reads such an array when it comes to the copy, and not when that is queued."""
    array = array.copy()
    gpu.pin(array.ctypes.data, array.nbytes)
    return array


@pytest.fixture
def file(tmp_path):
    cv2.imwrite(str(tmp_path / "a.pgm"), PIXELS)
    return tmp_path / "a.pgm"


@pytest.mark.parametrize("through_a_lane", [False, True])
def test_an_array_may_be_changed_once_it_is_uploaded(emulated_gpu, through_a_lane):
    array, lane = pinned(emulated_gpu, PIXELS), Lane(emulated_gpu, emulated_gpu.new_stream())
    image = as_device_image(array, lane) if through_a_lane else DeviceImage.from_host(array)
    array[...] = 0
    np.testing.assert_array_equal(image.to_host(), PIXELS)


def test_another_stream_reads_after_the_work_that_makes_the_pixels(emulated_gpu):
    half = gpuproc.pyrdown(DeviceImage.from_host(PIXELS))
    np.testing.assert_array_equal(half.to_host(stream=emulated_gpu.new_stream()), cv2.pyrDown(PIXELS))


def test_an_upload_on_another_stream_comes_before_later_work(emulated_gpu):
    image = DeviceImage.from_host(pinned(emulated_gpu, PIXELS), emulated_gpu.new_stream())
    np.testing.assert_array_equal(image.to_host(), PIXELS)


@pytest.mark.parametrize("as_a_handle", [False, True])
@pytest.mark.parametrize("then", ["overwritten", "recycled"])
def test_pixels_last_until_another_stream_has_read_them(emulated_gpu, monkeypatch, then, as_a_handle):
    reader, read = emulated_gpu.new_stream(), np.zeros_like(PIXELS)
    image = DeviceImage.from_host(PIXELS)
    with monkeypatch.context() as patch:
        patch.setattr(sharing, "cupy_stream", lambda _: reader)
        image.to_host(read, reader.ptr if as_a_handle else reader)
    # DLPack's consumer may destroy the stream behind a bare handle.
    assert (reader in image._memory._readers.values()) != as_a_handle
    if then == "recycled":
        del image
        gc.collect()
        image = DeviceImage()
    image.upload(~PIXELS)
    reader.synchronize()
    np.testing.assert_array_equal(read, PIXELS)


def test_a_download_sleeps_through_the_work_before_it(emulated_gpu, monkeypatch):
    """The copy itself waits by spinning."""
    lane, behind = Lane(emulated_gpu, emulated_gpu.new_stream()), []
    copy = emulated_gpu.copy_to_pageable
    monkeypatch.setattr(
        emulated_gpu,
        "copy_to_pageable",
        lambda *arguments: behind.append(lane.stream.end - lane.stream.done) or copy(*arguments),
    )
    assert (lane.download(lane.filled(3, 7), np.uint8).tolist(), behind) == ([7, 7, 7], [0])


def test_a_loaded_image_does_not_overwrite_memory_that_the_caller_still_reads(emulated_gpu, file):
    home, read = handover_stream(emulated_gpu), np.zeros_like(PIXELS)
    with home:
        DeviceImage.from_host(~PIXELS).to_host(read, home)
    ((_, image),) = gpuproc.load(file, device="cuda")
    np.testing.assert_array_equal(image.to_host(), PIXELS)
    np.testing.assert_array_equal(read, ~PIXELS)


def test_no_image_is_handed_over_from_work_that_failed(emulated_gpu, file):
    def fail():
        raise EmulatedCudaError("an illegal memory access")

    step = Meddling(after_queueing=(lambda lane: lane.stream.queue(fail),))
    with pytest.raises(gpuproc.FatalError, match="illegal memory access"):
        next(gpuproc.load(file, step, device="cuda"))


def test_a_batch_that_is_cut_short_leaves_no_work_in_its_arena(emulated_gpu, monkeypatch, file):
    events, reserve = [], Arenas.reserve

    def run_out(lane):
        lane.stream.queue(lambda: events.append("work"))
        raise MemoryError

    @contextlib.contextmanager
    def watched(arenas, nbytes):
        with reserve(arenas, nbytes) as arena:
            yield arena
            events.append("returned")

    monkeypatch.setattr(Arenas, "reserve", watched)
    (result,) = gpuproc.run(file, Meddling(after_queueing=(run_out,)), device="cuda")
    assert result.status == "failed"
    assert events[:2] == ["work", "returned"]
