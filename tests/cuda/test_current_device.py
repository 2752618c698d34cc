"""Which GPU is meant, and that no other is touched. The driver is a stand-in with four of them."""

import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import gpuproc
from gpuproc.cuda import driver, probe


class FourGpus:
    """GPU n has the context n + 1. `made` are the GPUs on which one was created."""

    def __init__(self):
        self.made, self._thread = set(), threading.local()

    @property
    def current(self):
        return getattr(self._thread, "context", None)

    def cuDeviceGet(self, device, index):
        device._obj.value = index

    def cuDevicePrimaryCtxRetain(self, context, device):
        self.made.add(device.value)
        context._obj.value = device.value + 1

    def cuCtxGetCurrent(self, context):
        context._obj.value = self.current

    def cuCtxSetCurrent(self, context):
        self._thread.context = context.value

    def cuCtxGetDevice(self, device):
        if self.current is None:
            return 201
        device._obj.value = self.current - 1


@pytest.fixture
def four(monkeypatch):
    four = FourGpus()
    monkeypatch.setattr(driver, "library", lambda: four)
    monkeypatch.setattr(driver, "_quick", lambda: four)
    monkeypatch.setattr(driver, "primary_context", driver.primary_context.__wrapped__)
    monkeypatch.setitem(sys.modules, "torch", None)
    return four


@pytest.fixture
def opened(monkeypatch, emulated_gpu):
    opened = set()
    monkeypatch.setattr(probe, "open_gpu", lambda index: opened.add(index) or emulated_gpu)
    return opened


@pytest.fixture
def file(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "a.pgm")
    return tmp_path / "a.pgm"


def use_everything(file, device):
    pixels = np.zeros((4, 4), np.uint8)
    list(gpuproc.batches(file, device=device))
    list(gpuproc.load(file, device=device))
    list(gpuproc.run(file, gpuproc.PyrDown(), device=device))
    gpuproc.pyrdown(pixels, device=device)
    gpuproc.DeviceImage.from_host(pixels, device=device)


@pytest.mark.parametrize(("device", "index"), [("cuda", 2), ("auto", 2), (None, 2), ("cuda:1", 1)])
def test_a_device_with_no_number_is_the_threads(four, opened, file, device, index):
    with driver.OnDevice(2):
        use_everything(file, device)
    assert opened == {index}


def test_pytorch_knows_best_which_device_is_current(four, opened, file, monkeypatch):
    cuda = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: 3)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    with driver.OnDevice(2):
        use_everything(file, "cuda")
    assert opened == {3}


@pytest.mark.parametrize("make", [gpuproc.batches, gpuproc.load])
def test_a_loader_keeps_its_device_on_a_prefetching_thread(four, opened, file, make):
    with driver.OnDevice(3):
        loader = make(file)
    (thread := threading.Thread(target=list, args=(loader,))).start()
    thread.join()
    assert opened == {3}


def test_a_loader_made_before_any_device_is_set_takes_the_one_at_its_start(four, opened, file):
    loader = gpuproc.batches(file, device="cuda")
    with driver.OnDevice(1):
        list(loader)
    assert opened == {1}


def test_using_one_gpu_makes_no_context_on_another_and_leaves_the_thread_as_it_was(four):
    with driver.OnDevice(3):
        with driver.OnDevice(1):
            assert driver.current_device() == 1
        assert driver.current_device() == 3
    assert (driver.current_device(), four.made) == (None, {1, 3})
