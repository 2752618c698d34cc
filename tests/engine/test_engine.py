"""The engine on both devices: codecs, order, memory, and what goes wrong on a GPU."""

import errno
import gc
import os
import resource
import subprocess
import sys
import threading
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np
import png
import pytest
from PIL import Image

import gpuproc
from gpuproc.codecs import image_file as source
from gpuproc.codecs.png import decode_cuda
from gpuproc.core.errors import FatalError
from gpuproc.engine import engine as engine_module
from gpuproc.engine.engine import Engine
from gpuproc.engine.gpu import delivery
from gpuproc.engine.plan.router import Router
from gpuproc.engine.settings import Settings
from gpuproc.engine.workers import shared_buffer as slab
from gpuproc.io.output import writing
from gpuproc.samples.table import Member
from tests.emulator.gpu import EmulatedCudaError
from tests.support import ROOT, lone_samples, run_engine


def noise(shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, 65536, shape).astype(dtype)


def save(folder, images, extension=".png"):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number:04}{extension}" for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        assert cv2.imwrite(str(path), image)
    return paths


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def run(paths, **settings):
    jobs = [Member(str(path), path.name, str(path.parent.parent / "out" / path.name)) for path in paths]
    return run_engine([gpuproc.PyrDown()], jobs, **settings)


@pytest.fixture
def in_threads(monkeypatch):
    """So that what a test patches holds in the workers too."""
    monkeypatch.setattr(engine_module, "MAX_THREADED_SAMPLES", 10**9)


def assert_halved(results):
    for result in results:
        assert result.status == "ok", result.error
        np.testing.assert_array_equal(read(result.outputs[0]), cv2.pyrDown(read(result.input)), strict=True)


@pytest.mark.parametrize("codec", ["auto", "cpu"])
def test_a_mixed_batch_goes_to_the_codecs_that_stats_name(gpu, tmp_path, codec):
    images = [noise((9 + n, 70 - n, (1, 3, 4)[n % 3]), (np.uint8, np.uint16)[n % 2], n) for n in range(30)]
    paths = save(tmp_path / "in", images)
    paths += save(tmp_path / "in", [noise((33, 21, 3), np.float32), noise((8, 9), np.float32)], ".pfm")
    paths += save(tmp_path / "in", [noise((33, 21), np.uint16)], ".pgm")
    paths += save(tmp_path / "in", [noise((12, 13, 3))], ".bmp")
    Image.fromarray(noise((20, 20, 3))).quantize(9).save(tmp_path / "in" / "palette.png")
    png.from_array(noise((20, 20)), "L", {"interlace": True}).save(tmp_path / "in" / "interlaced.png")
    paths += [tmp_path / "in" / "palette.png", tmp_path / "in" / "interlaced.png"]
    results, files = run(paths, device="cuda", codec=codec)
    assert [result.input for result in results] == list(map(str, paths))
    assert_halved(results)
    if codec == "cpu":
        assert all(name.endswith(" cpu") for name in files)
    else:
        assert (files["decode png gpu"], files["decode png cpu"], files["encode png gpu"]) == (31, 1, 32)
        assert (files["decode pfm gpu"], files["encode pfm gpu"], files["decode bmp cpu"]) == (2, 2, 1)


@pytest.mark.parametrize("codec", ["auto", "cpu"])
def test_files_larger_than_a_segment_or_than_what_is_packed(gpu, tmp_path, monkeypatch, codec):
    monkeypatch.setattr(slab, "SEGMENT_BYTES", 8192)
    monkeypatch.setattr(delivery, "_MOST_PACKED_BYTES", 2000)
    images = [noise((40, 50, 3)), noise((5, 3001, 3))]
    paths = save(tmp_path / "in", images) + save(tmp_path / "in", images, ".ppm")
    assert_halved(run(paths, device="cuda", codec=codec)[0])


def test_a_file_that_the_gpu_rejects_gets_the_verdict_of_the_host(gpu, tmp_path):
    paths = save(tmp_path / "in", [noise((30, 30, 3), seed=n) for n in range(3)])
    damaged = bytearray(paths[1].read_bytes())
    damaged[200] ^= 1
    paths[1].write_bytes(damaged)
    (first, bad, last), files = run(paths, device="cuda")
    assert (bad.status, bad.error) == ("failed", "damaged PNG: bad CRC in its IDAT chunk")
    assert_halved([first, last])
    assert files["decode png gpu"] == 2
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["0000.png", "0002.png"]


def test_a_good_file_that_the_gpu_rejects_is_decoded_by_the_host(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(decode_cuda.PngDecoder, "decode", lambda _, lane, files: np.ones(len(files), bool))
    results, files = run(save(tmp_path / "in", [noise((30, 30, 3))]), device="cuda")
    assert_halved(results)
    assert (files["decode png gpu"], files["decode png cpu"]) == (0, 1)


@pytest.mark.parametrize("extension", [".png", ".jpg", ".ppm"])
@pytest.mark.parametrize("event", ["vanishes", "shrinks", "is rewritten", "becomes a pipe"])
def test_an_input_that_changes_after_its_header_fails_alone(device, tmp_path, monkeypatch, extension, event):
    paths, prepare = save(tmp_path / "in", [noise((20, 20, 3))] * 3, extension), Router.open
    monkeypatch.setattr(source, "_SMALL_BYTES", 0)
    monkeypatch.setattr(source, "prefetched", lambda _: None)

    def prepare_and_meddle(router, sample, position):
        task = prepare(router, sample, position)
        if sample[0].path == str(paths[1]):
            data = paths[1].read_bytes()
            if event in ("vanishes", "becomes a pipe"):
                paths[1].unlink()
            if event == "becomes a pipe":
                os.mkfifo(paths[1])
            elif event != "vanishes":
                paths[1].write_bytes(data[:-9] if event == "shrinks" else data)
                os.utime(paths[1], (1, 1))
        return task

    monkeypatch.setattr(Router, "open", prepare_and_meddle)
    assert [result.status for result in run(paths, device=device)[0]] == ["ok", "failed", "ok"]


@pytest.mark.parametrize(("existing", "kept"), [("fail", True), ("skip", True), ("overwrite", False)])
def test_an_output_that_appears_during_the_run(gpu, tmp_path, monkeypatch, existing, kept):
    prepare, output = Router.open, tmp_path / "out" / "0000.png"
    output.parent.mkdir()
    monkeypatch.setattr(Router, "open", lambda *job: (prepare(*job), output.write_bytes(b"theirs"))[0])
    (result,), _ = run(save(tmp_path / "in", [noise((20, 20))]), device="cuda", existing=existing)
    assert (output.read_bytes() == b"theirs", result.status == "failed") == (kept, existing == "fail")
    assert os.listdir(output.parent) == [output.name]


def test_a_damaged_mask_is_named(device, tmp_path):
    (path,), (mask,) = (save(tmp_path / name, [noise((30, 30))]) for name in ("in", "masks"))
    mask.write_bytes(mask.read_bytes()[:-30])
    (result,) = gpuproc.run(path, gpuproc.MinMax(mask=mask), device=device)
    assert result.error.startswith(f"{mask}: the PNG is truncated")


def test_fail_fast_reports_all_that_it_wrote(device, tmp_path):
    paths = save(tmp_path / "in", [noise((8, 8), seed=n) for n in range(400)])
    paths[5].write_bytes(b"no image")
    results, _ = run(paths, device=device, fail_fast=True, workers=2, memory=1 << 20)
    assert [result.status for result in results[:6]] == ["ok"] * 5 + ["failed"]
    assert len(results) < len(paths)
    written = sorted(map(str, (tmp_path / "out").iterdir()))
    assert written == [path for result in results for path in result.outputs]


def test_an_engine_runs_again_after_it_was_stopped(device, tmp_path):
    paths = save(tmp_path, [np.full((4, 4), n, "u1") for n in range(99)])
    jobs = lone_samples(Member(str(path), path.name) for path in paths)
    with Engine([gpuproc.MinMax()], Settings(device=device, workers=2)) as engine:
        first = engine.run(jobs)
        next(first)
        first.close()
        assert [each.channels[0].max for results in engine.run(jobs) for each in results] == list(range(99))


def test_the_budget_holds_and_one_image_too_large_fails_alone(emulated_gpu, tmp_path):
    images = [noise((20, 20, 3), seed=n) for n in range(40)]
    images[10], images[20] = np.zeros((500, 500), np.uint8), np.zeros((1500, 1500), np.uint8)
    results, _ = run(save(tmp_path / "in", images), device="cuda", memory=1 << 20)
    too_large = results.pop(20)
    assert too_large.error == "it needs 4 MiB of GPU memory, and the budget is 1 MiB; raise --memory"
    assert_halved(results)
    assert 500 * 500 < emulated_gpu.peak <= 1 << 20
    assert emulated_gpu.allocated == 0
    assert_halved(run([tmp_path / "in/0020.png"], device="cuda", memory=4 << 20)[0])


def test_batches_shrink_when_another_program_takes_the_memory(emulated_gpu, tmp_path):
    images = [noise((60, 60, 3), seed=n) for n in range(60)] + [np.zeros((900, 900), np.uint8)]
    paths = save(tmp_path / "in", images)
    jobs = [Member(str(path), path.name, str(tmp_path / "out" / path.name)) for path in paths]
    with Engine([gpuproc.PyrDown()], Settings(device="cuda")) as engine:
        emulated_gpu.capacity = 200_000
        *results, too_large = (each for results in engine.run(lone_samples(jobs)) for each in results)
    assert_halved(results)
    assert "MiB of GPU memory, and the GPU does not have that much free" in too_large.error


@pytest.mark.parametrize("call", ["launch", "copy", "new_stream", "record"])
def test_a_failing_cuda_call_ends_the_run(emulated_gpu, tmp_path, monkeypatch, call):
    def fail(*arguments):
        raise EmulatedCudaError("cudaErrorIllegalAddress")

    paths, threads = save(tmp_path / "in", [noise((9, 9))] * 100), threading.active_count()
    monkeypatch.setattr(emulated_gpu, call, fail)
    with pytest.raises(FatalError, match=r"the GPU failed .*cudaErrorIllegalAddress"):
        run(paths, device="cuda")
    assert threading.active_count() <= threads


def test_no_room_for_threads_ends_the_run_with_advice(device, tmp_path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(FatalError, match="lower --workers"):
        run(save(tmp_path / "in", [noise((9, 9))]), device=device)


def test_a_low_limit_on_open_files_costs_no_file(gpu, tmp_path):
    paths = save(tmp_path / "in", [noise((4, 4), seed=n) for n in range(700)], ".pgm")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/proc/self/fd")))
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (max(highest, len(os.listdir("/proc/self/fd"))) + 60, limits[1])
    )
    try:
        results, files = run(paths, device="cuda", workers=2)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert_halved(results)
    assert files["decode pnm gpu"] == 700


def test_what_was_written_before_a_full_disk_is_reported(gpu, in_threads, tmp_path, monkeypatch):
    paths, name, calls = save(tmp_path / "in", [noise((4, 4))] * 300, ".pgm"), writing._name, count()

    def fill_up(file, path):
        if next(calls) >= 100:
            raise OSError(errno.ENOSPC, "No space left on device")
        return name(file, path)

    monkeypatch.setattr(writing, "_name", fill_up)
    reported = []
    with pytest.raises(FatalError, match="No space left"):
        for result in gpuproc.run(paths, gpuproc.PyrDown(), tmp_path / "out", device="cuda"):
            reported += result.outputs
    assert sorted(reported) == sorted(map(str, (tmp_path / "out").iterdir()))
    assert len(reported) == 100


def test_fail_fast_begins_nothing_after_a_bad_header(gpu, tmp_path):
    paths = save(tmp_path / "in", [noise((4, 4))] * 200, ".pgm")
    paths[2].write_bytes(b"")
    assert [result.status for result in run(paths, device="cuda", fail_fast=True, workers=1)[0]] == [
        "ok",
        "ok",
        "failed",
    ]
    assert len(os.listdir(tmp_path / "out")) == 2


def test_large_images_that_wait_for_the_caller_stay_within_the_budget(emulated_gpu, tmp_path):
    paths = save(tmp_path, [np.zeros((512, 512), np.uint8)] * 30, ".bmp")
    assert sum(1 for _ in gpuproc.load(paths, device="cuda", memory=1 << 20)) == 30
    # The image that the loop holds is the caller's own.
    assert emulated_gpu.peak <= (1 << 20) + 512 * 512


CRASHING_COMMAND = """
import numpy, gpuproc.cli, gpuproc.cuda.lane as lanes
from gpuproc.codecs.png import decode_cuda
launch, launches = lanes.Lane.launch, iter(range(10**9))
def crash(lane, kernel, blocks, threads, *arguments, **options):
    if kernel == decode_cuda.INFLATE[()] and next(launches) == 0:
        arguments = [numpy.uint64(8)]
    launch(lane, kernel, blocks, threads, *arguments, **options)
lanes.Lane.launch = crash
gpuproc.cli.console()
"""


@pytest.mark.real_gpu
def test_a_lost_context_exits_3(tmp_path):
    save(tmp_path / "in", [noise((30, 30, 3), seed=n) for n in range(2000)])
    command = ["pyrdown", tmp_path / "in", "-o", tmp_path / "out", "--device", "cuda"]
    done = subprocess.run(
        [sys.executable, "-c", CRASHING_COMMAND, *command],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 3
    assert "the GPU failed" in done.stderr and "Traceback" not in done.stderr, done.stderr[-2000:]
    for path in (tmp_path / "out").glob("*"):
        np.testing.assert_array_equal(read(path), cv2.pyrDown(read(tmp_path / "in" / path.name)))


@dataclass(frozen=True)
class Spy(gpuproc.PyrDown):
    """Notes how many images each launch was given."""

    batches: tuple = ()

    def cuda(self, lane, operands):
        self.batches[0].append(operands.images.count)
        return super().cuda(lane, operands)


def test_the_loader_reads_only_so_far_ahead_and_frees_all_when_left(emulated_gpu, tmp_path):
    paths, batches = save(tmp_path, [noise((128, 128), seed=n) for n in range(600)]), []
    for path, image in gpuproc.load(paths, Spy(batches=(batches,)), device="cuda", memory=2 << 20):
        np.testing.assert_array_equal(image.to_host(), cv2.pyrDown(read(path)))
        if path == str(paths[20]):
            break
    most_waiting = (2 << 20) // (image.pitch * image.height)
    del image
    gc.collect()
    assert 20 < sum(batches) <= 21 + most_waiting < len(paths) // 2
    assert emulated_gpu.peak <= 2 << 20
    assert emulated_gpu.allocated == 0
    names = {thread.name.partition("_")[0] for thread in threading.enumerate()}
    # An earlier test may have started the pool that compiles, which belongs to no run.
    assert not {name for name in names if name.startswith("gpuproc-")} - {"gpuproc-compile"}


def test_the_loader_keeps_the_order_given_and_tells_of_bad_files(device, tmp_path):
    paths = save(tmp_path, [noise((5, 7), seed=n) for n in range(20)])[::-1]
    paths[3].write_bytes(b"")
    with pytest.raises(gpuproc.InputError, match=r"0016\.png: the file is empty"):
        list(gpuproc.load(paths, device=device))
    with pytest.warns(RuntimeWarning, match="the file is empty"):
        loaded = list(gpuproc.load(paths, device=device, skip_bad=True))
    assert [path for path, _ in loaded] == [str(path) for path in paths if path != paths[3]]
    for path, image in loaded:
        np.testing.assert_array_equal(image if device == "cpu" else image.to_host(), read(path))


def test_a_python_built_for_an_old_c_library_will_do(device, tmp_path, monkeypatch):
    """As conda's is."""
    monkeypatch.delattr("os.memfd_create", raising=False)
    (path,) = save(tmp_path, [noise((8, 8))])
    (result,) = gpuproc.run(path, gpuproc.PyrDown(), tmp_path / "out", device=device)
    np.testing.assert_array_equal(read(result.outputs[0]), cv2.pyrDown(read(path)))
