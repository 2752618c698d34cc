"""PyTorch's side streams and graph captures, on a real GPU."""

import gc
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from PIL import Image

import gpuproc
from gpuproc import DeviceImage
from gpuproc.cuda import probe, recycling
from tests.support import ROOT

pytestmark = pytest.mark.real_gpu
FILES, SIDE = 240, 256


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a build of PyTorch with CUDA")
    return torch


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Every pixel of a file has the file's number."""
    folder = tmp_path_factory.mktemp("numbered")
    for number in range(FILES):
        Image.new("RGB", (SIDE, SIDE), (number,) * 3).save(folder / f"{number:03}.png")
    return folder


def from_batches(torch, folder):
    with gpuproc.batches(folder, batch_size=4, dtype="uint8", shuffle=True, device="cuda") as loader:
        for _ in range(2):
            for batch in loader:
                yield batch.images, batch.indices.tolist()


def from_load(torch, folder):
    for number, (_, image) in enumerate(gpuproc.load(folder, device="cuda", memory=16 << 20)):
        yield image, [number]


def from_host(torch, folder):
    for number in range(FILES):
        yield DeviceImage.from_host(np.full((SIDE, SIDE, 3), number, np.uint8)), [number]


def from_a_function(torch, folder):
    for number in range(FILES):
        whole = torch.full((2 * SIDE, 2 * SIDE, 3), number, dtype=torch.uint8, device="cuda")
        yield gpuproc.pyrdown(whole), [number]


@pytest.mark.parametrize("most_waiting", [None, 1 << 20])
@pytest.mark.parametrize("on_the_default_stream", [True, False])
@pytest.mark.parametrize("source", [from_batches, from_load, from_host, from_a_function])
def test_a_prefetcher_gets_the_right_images(
    torch, folder, monkeypatch, source, on_the_default_stream, most_waiting
):
    if most_waiting:
        monkeypatch.setattr(recycling, "_BYTES_AN_EVENT", 1)
        monkeypatch.setattr(recycling, "_MOST_WAITING_BYTES", most_waiting)
    side, items = torch.cuda.Stream(), source(torch, folder)
    main = torch.cuda.default_stream() if on_the_default_stream else torch.cuda.Stream()
    found, expected = [], []
    while True:
        with torch.cuda.stream(side):
            if (item := next(items, None)) is None:
                break
            images = torch.from_dlpack(item[0])
        main.wait_stream(side)
        images.record_stream(main)
        with torch.cuda.stream(main):
            torch.cuda._sleep(5_000_000)  # The model lags behind the loop.
            rows = images.reshape(len(item[1]), -1)
            found.append(torch.stack([rows.amin(1), rows.amax(1)], 1))
        expected += [[number, number] for number in item[1]]
    torch.cuda.synchronize()
    assert len(expected) >= FILES
    assert torch.cat(found).tolist() == expected


def test_an_upload_waits_for_a_stream_that_the_image_was_not_taken_on(torch):
    image, main = DeviceImage.from_host(np.full((SIDE, SIDE), 1, np.uint8)), torch.cuda.Stream()
    tensor = torch.from_dlpack(image)
    tensor.amax()  # Loading a kernel may wait for the GPU.
    with torch.cuda.stream(main):
        torch.cuda._sleep(200_000_000)
        most = tensor.amax()
    image.upload(np.full((SIDE, SIDE), 2, np.uint8))
    torch.cuda.synchronize()
    assert (most.item(), tensor.amin().item()) == (1, 2)


def test_a_batch_does_not_wait_for_the_models_earlier_work(torch, folder, monkeypatch):
    monkeypatch.setattr(recycling, "_BYTES_AN_EVENT", 1)
    model, side = torch.cuda.Stream(), torch.cuda.Stream()
    with gpuproc.batches(folder, batch_size=4, dtype="uint8", device="cuda") as loader:
        list(loader)  # So that the pool has the memory, and the kernels are loaded.
        batches = iter(loader)
        next(batches)
        time.sleep(1)
        with torch.cuda.stream(model):
            torch.cuda._sleep(4_000_000_000)
        with torch.cuda.stream(side):
            for _ in range(5):
                torch.from_dlpack(next(batches).images)
        side.synchronize()
        assert not model.query()
    torch.cuda.synchronize()


def captured(torch, meanwhile):
    """Capture a doubling in the default mode, calling `meanwhile` within it, and see that it replays."""
    given, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    given * 2
    with torch.cuda.graph(graph):
        doubled = given * 2
        meanwhile()
    given.fill_(21)
    graph.replay()
    assert doubled.tolist() == [42] * 4


def check(torch, batch):
    rows = torch.from_dlpack(batch.images).reshape(len(batch.indices), -1)
    assert rows.amin(1).tolist() == rows.amax(1).tolist() == batch.indices.tolist()


def many(folder):
    """A loader that has work left to do for some seconds. An index is a file's number plus 240 n."""
    return gpuproc.batches(
        sorted(folder.iterdir()) * 40, batch_size=8, dtype="uint8", device="cuda", memory=64 << 20
    )


def test_a_graph_is_captured_while_a_loader_works(torch, folder):
    with many(folder) as loader:
        taken = [next(loader)]
        captured(torch, lambda: time.sleep(0.2))
        # More than can have been decoded before the capture began.
        captured(torch, lambda: taken.extend(next(loader) for _ in range(100)))
    for batch in taken:
        check(torch, batch._replace(indices=batch.indices % FILES))


def test_a_graph_is_captured_while_a_thread_prefetches(torch, folder, monkeypatch):
    monkeypatch.setattr(recycling, "_BYTES_AN_EVENT", 1)
    side, counted = torch.cuda.Stream(), []

    def prefetch():
        with torch.cuda.stream(side):
            counted.extend(len(torch.from_dlpack(next(loader).images)) for _ in range(100))

    def on_a_thread():
        (thread := threading.Thread(target=prefetch)).start()
        thread.join()

    with many(folder) as loader:
        torch.from_dlpack(next(loader).images)
        captured(torch, on_a_thread)
    assert counted == [8] * 100


def test_images_are_dropped_during_a_capture(torch, folder, monkeypatch):
    monkeypatch.setattr(recycling, "_BYTES_AN_EVENT", 1)
    held = [torch.from_dlpack(batch.images) for batch in gpuproc.batches(folder, device="cuda")]
    held += [torch.from_dlpack(image) for _, image in gpuproc.load(folder, device="cuda")]
    captured(torch, lambda: (held.clear(), gc.collect()))


def test_a_loader_starts_and_ends_during_a_capture(torch, folder):
    batches = []
    captured(
        torch, lambda: batches.extend(gpuproc.batches(folder, batch_size=60, dtype="uint8", device="cuda"))
    )
    assert len(batches) == 4
    for batch in batches:
        check(torch, batch)


def test_an_image_is_a_graphs_input(torch):
    image, graph = DeviceImage.from_host(np.full((4, 128), 1, np.uint8)), torch.cuda.CUDAGraph()
    torch.from_dlpack(image) * 2
    with torch.cuda.graph(graph):
        doubled = torch.from_dlpack(image) * 2
    image.upload(np.full((4, 128), 21, np.uint8))
    graph.replay()
    assert doubled.unique().tolist() == [42]


@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
def test_only_the_gpu_that_is_meant_gets_a_context(torch, folder, device):
    if probe.visible_gpus() < 2:
        pytest.skip("needs two GPUs")
    code = f"""
import torch, gpuproc
if {device!r} == "cuda":
    torch.cuda.set_device(1)
for batch in gpuproc.batches({str(folder)!r}, device={device!r}):
    assert batch.images.to_host().shape[1] == 3
assert [torch._C._cuda_hasPrimaryContext(index) for index in (0, 1)] == [False, True]
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
