"""Memory that another library holds, and graph captures, on the emulator."""

import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import gpuproc
from gpuproc import DeviceImage
from gpuproc.cuda import recycling
from gpuproc.cuda.exporting import Exported
from tests.emulator.gpu import EmulatedCudaError

FILES, SHAPE = 24, (4, 128)


@pytest.fixture(autouse=True)
def without_cupy(monkeypatch):
    """What DLPack's consumer gets is an object that keeps the memory alive."""

    def as_cupy(exported):
        taken = SimpleNamespace(ptr=exported.ptr, owner=exported._memory)
        return SimpleNamespace(__dlpack__=lambda **_: taken, __cuda_array_interface__=taken)

    monkeypatch.setattr(Exported, "_as_cupy", as_cupy)
    monkeypatch.setitem(sys.modules, "torch", None)  # Its streams are not the emulator's.


@pytest.fixture(params=["seldom", "always", "when it must"])
def recycled(request, monkeypatch):
    if request.param != "seldom":
        monkeypatch.setattr(recycling, "_BYTES_AN_EVENT", 1)
    if request.param == "when it must":
        monkeypatch.setattr(recycling, "_MOST_WAITING_BYTES", 1)


@pytest.fixture
def folder(tmp_path):
    for number in range(FILES):
        Image.new("L", SHAPE[::-1], number).save(tmp_path / f"{number:02}.pgm")
    return tmp_path


def flat(number, scale=1):
    return np.full((SHAPE[0] * scale, SHAPE[1] * scale), number, np.uint8)


SOURCES = {
    "batches": lambda folder: (
        batch.images for batch in gpuproc.batches(folder, batch_size=1, dtype="uint8", device="cuda")
    ),
    "load": lambda folder: (image for _, image in gpuproc.load(folder, device="cuda")),
    "DeviceImage": lambda _: (DeviceImage.from_host(flat(number)) for number in range(FILES)),
    "pyrdown": lambda _: (gpuproc.pyrdown(DeviceImage.from_host(flat(number, 2))) for number in range(FILES)),
}


def read_later(gpu, image, by_dlpack=True):
    """As a prefetcher: take the image on one stream, and queue its use on another."""
    side, main, found = gpu.new_stream(), gpu.new_stream(), np.zeros(SHAPE, np.uint8)
    with side:
        taken = image.__dlpack__(stream=side.ptr) if by_dlpack else image.__cuda_array_interface__
    main.wait_event(gpu.record(side))
    gpu.copy(found.ctypes.data, taken.ptr, found.nbytes, main)
    return main, found


@pytest.mark.parametrize("source", SOURCES)
def test_memory_lasts_while_a_stream_that_we_never_saw_reads_it(emulated_gpu, recycled, folder, source):
    reads = []
    for image in SOURCES[source](folder):
        image.to_host()  # The work that makes an image is done before the reads of earlier ones.
        reads.append(read_later(emulated_gpu, image, by_dlpack=len(reads) % 2))
    emulated_gpu.wait_for_all_streams()
    assert [np.unique(found).tolist() for _, found in reads] == [[number] for number in range(FILES)]


def test_an_upload_waits_for_a_stream_that_we_never_saw(emulated_gpu):
    image = DeviceImage.from_host(flat(1))
    main, found = read_later(emulated_gpu, image)
    image.upload(flat(2))
    main.synchronize()
    assert (found == 1).all()


def test_a_slow_reader_holds_up_no_batch_and_little_memory(emulated_gpu, monkeypatch):
    nbytes = flat(0).nbytes
    monkeypatch.setattr(recycling, "_BYTES_AN_EVENT", 1)
    monkeypatch.setattr(recycling, "_MOST_WAITING_BYTES", 5 * nbytes)
    reads = [read_later(emulated_gpu, DeviceImage.from_host(flat(number))) for number in range(6)]
    assert [main.done for main, _ in reads] == [0] * 6
    reads += [read_later(emulated_gpu, DeviceImage.from_host(flat(number))) for number in range(20)]
    assert emulated_gpu.allocated == 5 * nbytes


def test_closing_a_loader_gives_back_what_other_libraries_had(emulated_gpu, folder):
    with gpuproc.batches(folder, batch_size=1, dtype="uint8", device="cuda") as loader:
        reads = [read_later(emulated_gpu, batch.images) for batch in loader]
    assert (len(reads), emulated_gpu.allocated) == (FILES, 0)


def test_the_emulator_fails_a_capture_as_cuda_does(emulated_gpu):
    with pytest.raises(EmulatedCudaError, match="allocated"), emulated_gpu.capture():
        thread = threading.Thread(target=emulated_gpu.allocate, args=(1,))
        thread.start()
        thread.join()


def test_a_loader_starts_runs_and_ends_during_a_capture(emulated_gpu, folder):
    with emulated_gpu.capture():
        batches = list(gpuproc.batches(folder, batch_size=8, dtype="uint8", device="cuda"))
        loaded = list(gpuproc.load(folder, device="cuda"))
    assert [image.max() for batch in batches for image in batch.images.to_host()] == list(range(FILES))
    assert [image.to_host().max() for _, image in loaded] == list(range(FILES))


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_images_may_be_dropped_during_a_capture(emulated_gpu, recycled, on_a_thread):
    images = [DeviceImage.from_host(flat(number)) for number in range(3)]
    reads = [read_later(emulated_gpu, image) for image in images]
    with emulated_gpu.capture():
        if on_a_thread:
            (thread := threading.Thread(target=images.clear)).start()
            thread.join()
        images.clear()
    for _ in range(3):
        DeviceImage.from_host(flat(9))
    emulated_gpu.wait_for_all_streams()
    assert [found.max() for _, found in reads] == [0, 1, 2]


def test_an_image_may_be_first_taken_during_a_capture(emulated_gpu):
    half, found = gpuproc.pyrdown(DeviceImage.from_host(flat(7, 2))), np.zeros(SHAPE, np.uint8)
    with emulated_gpu.capture():
        graph = emulated_gpu.current_stream()
        emulated_gpu.copy(found.ctypes.data, half.__dlpack__(stream=graph.ptr).ptr, found.nbytes, graph)
    graph.synchronize()
    assert (found == 7).all()
