import shutil
import signal
from functools import cache
from pathlib import Path

import pytest

from gpuproc.core import native
from gpuproc.cuda import probe
from gpuproc.cuda.lane import Lane
from tests.emulator.gpu import open_emulated
from tests.support import public_data_folder


@cache
def real_gpu():
    return probe.choose_device("auto")[0]


def pytest_configure():
    # A script's background job ignores Ctrl-C. Children would inherit that, but do not inherit a handler.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)
    # Or the tests' small images would not reach the compiled loops.
    native.MOST_ELEMENTS_BY_NUMPY = 0
    real_gpu()


def pytest_report_header():
    gpu = real_gpu()
    return f"CUDA tests run on: {gpu.name if gpu else 'the emulator'}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_gpu") and real_gpu() is None:
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def no_chosen_device(monkeypatch):
    monkeypatch.delenv("GPUPROC_DEVICE", raising=False)


@pytest.fixture
def emulated_gpu(monkeypatch):
    if shutil.which("g++") is None:
        pytest.skip("the CUDA emulator needs g++")
    open_emulated.cache_clear()
    monkeypatch.setattr(probe, "open_gpu", open_emulated)
    return open_emulated(0)


@pytest.fixture
def gpu(request):
    """The real GPU where there is one, else the emulator; either way `device="cuda"` then works."""
    return real_gpu() or request.getfixturevalue("emulated_gpu")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def lane(gpu):
    return Lane(gpu, gpu.new_stream())


@pytest.fixture
def public_data() -> Path:
    if not public_data_folder().is_dir():
        pytest.skip("set GPUPROC_TEST_DATA to a folder of the public data files")
    return public_data_folder()


@pytest.fixture
def here(tmp_path, monkeypatch, no_chosen_device):
    """An empty working folder, with the CPU as the device unless a test names another."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUPROC_DEVICE", "cpu")
    return tmp_path
