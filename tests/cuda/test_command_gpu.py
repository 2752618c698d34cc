"""The GPU of a command: on a card, and on a driver that is made of the emulator."""

import ctypes
import gc
import itertools
import threading
from collections import Counter

import numpy as np
import pytest

from gpuproc.cuda import driver, probe
from gpuproc.cuda.command_gpu import CommandGpu
from gpuproc.cuda.diagnosis import SQUARES
from gpuproc.cuda.lane import Lane
from tests.cli.corpus import contents, fill
from tests.cli.runner import succeed
from tests.conftest import real_gpu
from tests.emulator.build import launcher
from tests.emulator.gpu import _Launch


class Rectangles(ctypes.Structure):
    """CUDA_MEMCPY2D."""

    _fields_ = (
        *(
            (end + name, ctypes.c_int if name == "MemoryType" else ctypes.c_size_t)
            for end in ("src", "dst")
            for name in ("XInBytes", "Y", "MemoryType", "Host", "Device", "Array", "Pitch")
        ),
        ("WidthInBytes", ctypes.c_size_t),
        ("Height", ctypes.c_size_t),
    )


class Driver:
    """Each call is done at once, in host memory. Like the real one, it needs a context on the thread."""

    def __init__(self):
        self.alive, self.thread, self.memory = Counter(), threading.local(), {}
        self._numbers = itertools.count(1)

    def __getattr__(self, name):
        def call(*arguments):
            if not (name.startswith(("cuCtx", "cuDevice", "cuGet", "cuDriver", "cuThread")) or self._context):
                return 201
            numbers = [getattr(each, "_obj", each) for each in arguments]
            numbers = [each.value if type(each) is ctypes.c_uint64 else each for each in numbers]
            return getattr(self, f"_{name}")(*numbers) or 0

        return call if name.startswith("cu") else object.__getattribute__(self, name)

    @property
    def _context(self):
        return getattr(self.thread, "context", None)

    def _new(self, kind, result, value=None):
        self.alive[kind] += 1
        ctypes.c_uint64.from_address(result).value = value or next(self._numbers)

    def _nothing(self, *_):
        pass

    _cuDeviceGet = _cuThreadExchangeStreamCaptureMode = _cuGetErrorString = _cuDriverGetVersion = _nothing
    _cuEventRecord = _cuEventSynchronize = _cuStreamSynchronize = _nothing
    _cuMemHostRegister_v2 = _cuMemHostUnregister = _cuCtxGetDevice = _nothing

    def _cuCtxGetCurrent(self, context):
        context.value = self._context

    def _cuCtxSetCurrent(self, context):
        self.thread.context = getattr(context, "value", context)

    def _cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, b"a driver\0", 9)

    def _cuDeviceGetAttribute(self, result, attribute, device):
        ctypes.c_int.from_address(result).value = {16: 2, 75: 9, 76: 0}[attribute]

    def _cuMemGetInfo_v2(self, free, total):
        ctypes.c_size_t.from_address(free).value = 1 << 30

    def _cuMemAlloc_v2(self, result, nbytes):
        if nbytes > 1 << 30:
            return 2
        memory = np.empty(nbytes + 256, np.uint8)
        self.memory[address := memory.ctypes.data + -memory.ctypes.data % 256] = memory
        return self._new("memory", result, address)

    def _cuMemFree_v2(self, address):
        del self.memory[address]

    def _cuStreamCreate(self, result, flags):
        self._new("stream", result)

    def _cuStreamDestroy_v2(self, stream):
        self.alive["stream"] -= 1

    def _cuEventCreate(self, result, flags):
        self._new("event", result)

    def _cuEventDestroy_v2(self, event):
        self.alive["event"] -= 1

    def _cuMemcpyAsync(self, target, source, nbytes, stream):
        ctypes.memmove(target, source, nbytes)

    def _cuMemcpy2DAsync_v2(self, request, stream):
        asked = Rectangles.from_address(request)
        assert asked.srcMemoryType == asked.dstMemoryType == 4
        for row in range(asked.Height):
            target, source = asked.dstDevice + row * asked.dstPitch, asked.srcDevice + row * asked.srcPitch
            ctypes.memmove(target, source, asked.WidthInBytes)

    def _cuMemsetD8Async(self, target, byte, nbytes, stream):
        ctypes.memset(target, byte, nbytes)

    def _cuModuleLoadData(self, result, image):
        assert ctypes.string_at(image, 4) == b"\x7fELF"
        self._new("module", result)

    def _cuModuleGetFunction(self, result, module, name):
        assert self.thread.kernel.expression.partition("<")[0].encode() in ctypes.string_at(name)
        self._new("function", result)

    def _cuLaunchKernel(self, function, blocks, y, z, threads, down, deep, shared, stream, table, extra):
        assert (y, z, down, deep, extra) == (1, 1, 1, 1, 0)
        sizes, pointers = self.thread.sizes, ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))
        request = _Launch(
            blocks, threads, shared, len(sizes), pointers, (ctypes.c_ulong * len(sizes))(*sizes)
        )
        assert launcher(self.thread.kernel)(ctypes.byref(request)) is None


@pytest.fixture
def fake(emulated_gpu, monkeypatch):
    fake, launch = Driver(), CommandGpu.launch

    def launch_known(gpu, kernel, blocks, threads, arguments, *more):
        # A real driver finds these in the machine code.
        fake.thread.kernel, fake.thread.sizes = kernel, [each.nbytes for each in arguments]
        launch(gpu, kernel, blocks, threads, arguments, *more)

    monkeypatch.setattr(CommandGpu, "launch", launch_known)
    monkeypatch.setattr(driver, "primary_context", lambda _: ctypes.c_void_p(1))
    for name in "library", "_quick":
        monkeypatch.setattr(driver, name, lambda: fake)
    yield fake
    gc.collect()


@pytest.fixture
def command_gpu(request):
    if real_gpu() is None:
        request.getfixturevalue("fake")
    return CommandGpu(0)


def test_a_kernel_runs_from_a_thread_that_was_not_activated(command_gpu):
    def work():
        lane = Lane(command_gpu, command_gpu.new_stream())
        lane.launch(SQUARES[()], 1, 5, target := lane.filled(24, 255))
        found.extend(lane.download(target, np.int32))

    found, thread = [], threading.Thread(target=work)
    thread.start()
    thread.join()
    assert found == [0, 1, 4, 9, 16, -1]


def test_a_lack_of_memory_is_a_memory_error(command_gpu):
    with pytest.raises(MemoryError):
        command_gpu.allocate(1 << 50)


def test_a_run_with_a_shared_mask_gives_the_cpus_results(command_gpu, here, monkeypatch):
    monkeypatch.setattr(probe, "open_gpu", lambda _: command_gpu)
    monkeypatch.setattr(probe, "warm_up", lambda *_: None)
    mask = next(iter(fill("masks", 1, (20, 30))))
    fill("in", 3, (20, 30))
    for line in f"minmax in --mask masks/{mask}", "crop in --size 9x7 --format npy -o {}":
        said = [succeed(*line.format(each).split(), "--device", each) for each in ("cpu", "cuda")]
        assert said[0] == said[1]
    assert contents("cuda") == contents("cpu")


def test_what_the_driver_has_made_is_given_back(fake):
    gpu = CommandGpu(0)
    lane = Lane(gpu, gpu.new_stream())
    lane.download(lane.filled(8), np.uint8)
    assert len(fake.memory) == fake.alive["stream"] == 1
    del lane
    assert (fake.memory, fake.alive["stream"], fake.alive["event"]) == ({}, 0, 0)
