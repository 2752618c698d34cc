"""Runs on a FUSE mount that waits. They are skipped where it cannot be mounted."""

import contextlib
import errno
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import gpuproc
from benchmarks.slow_mount import mounted
from gpuproc.io.sources import prefetch
from tests.cli.corpus import contents, fill, noise, save
from tests.cli.runner import finish, start_cli

FILES = 48


@pytest.fixture(autouse=True)
def images(here):
    return fill("in", FILES)


@pytest.fixture
def mount(tmp_path):
    """Mounts `in` as `slow`. The server is another process, so it reports through files."""
    with contextlib.ExitStack() as stack:

        def start(wait):
            (tmp_path / "slow").mkdir()
            try:
                stack.enter_context(mounted(tmp_path / "in", tmp_path / "slow", wait))
            except OSError as error:
                pytest.skip(f"FUSE cannot be mounted: {error}")

        yield start


def logging(seconds=0.002):
    """Each request adds a line: its kind, its file, and the number of files that are then waiting."""
    waiting = []

    def wait(kind, name):
        waiting.append(name)
        with open("requests.log", "a") as log:
            print(kind, name, len(set(waiting)), file=log)
        time.sleep(seconds)
        waiting.remove(name)

    return wait


def requests(kind):
    lines = [line.split() for line in Path("requests.log").read_text().splitlines()]
    return [(name, int(together)) for own, name, together in lines if own == kind]


def halve(folder, output, device="cpu", **options):
    return list(gpuproc.run(folder, gpuproc.PyrDown(), output, device=device, workers=1, **options))


def failures(results):
    return {result.input: result.error for result in results if result.status == "failed"}


def test_one_worker_has_many_reads_in_flight_and_gives_the_same_files(device, mount):
    for number in range(FILES):
        Path(f"in/{number:04}.txt").write_text(f"caption {number}")
    mount(logging(0.005))
    for folder in "in", "slow":
        assert not failures(halve(folder, f"from_{folder}", device, members={"copy": ".txt"}))
    assert contents("from_slow") == contents("from_in") and len(contents("from_in")) == 2 * FILES
    for extension in ".png", ".txt":
        assert max(together for name, together in requests("open") if name.endswith(extension)) > 1


def test_long_waits_do_not_shrink_the_orders_to_single_files(mount):
    mount(logging(0.04))
    assert not failures(halve("slow", "out"))
    assert max(together for name, together in requests("open") if name > "0024") > 2


def test_files_that_are_skipped_are_not_read(mount):
    halve("in", "out")
    mount(logging())
    assert {result.status for result in halve("slow", "out", existing="skip")} == {"skipped"}
    assert not os.path.exists("requests.log") or len(requests("read")) < FILES // 4


def test_a_read_that_fails_and_a_damaged_file_fail_alone(device, mount):
    def wait(kind, name):
        if (kind, name) == ("read", "0020.png"):
            raise OSError(errno.EIO, "")

    Path("in/0030.png").write_bytes(Path("in/0030.png").read_bytes()[:60])
    mount(wait)
    failed = failures(halve("slow", "out", device))
    assert failed.keys() == {"slow/0020.png", "slow/0030.png"}
    assert os.strerror(errno.EIO) in failed["slow/0020.png"] and "truncated" in failed["slow/0030.png"]


def test_a_file_that_shrinks_while_it_is_read_fails_alone(mount):
    mount(lambda kind, name: (kind, name) == ("read", "0020.png") and os.truncate("in/0020.png", 100))
    assert list(failures(halve("slow", "out"))) == ["slow/0020.png"]
    assert len(os.listdir("out")) == FILES - 1


def stalling(kind, name):
    if (kind, name) == ("read", "0020.png"):
        Path("stalled").touch()
        threading.Event().wait()


def test_a_read_that_stalls_fails_its_own_file(device, mount, monkeypatch):
    monkeypatch.setenv("GPUPROC_STALL_SECONDS", "2")
    mount(stalling)
    ((path, cause),) = failures(halve("slow", "out", device)).items()
    assert path == "slow/0020.png" and "no progress" in cause
    assert len(os.listdir("out")) == FILES - 1


def test_ctrl_c_ends_a_run_that_is_stalled(mount):
    mount(stalling)
    process = start_cli("pyrdown", "slow", "-o", "out", "--device", "cpu", "--workers", "1")
    while not os.path.exists("stalled") and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] in (-signal.SIGINT, 128 + signal.SIGINT)


@pytest.mark.parametrize("room", [1, 3, 1000])
def test_what_is_held_ahead_is_bounded(mount, monkeypatch, room):
    """There is room for so many files' bytes, beside the next file."""
    paths = [f"slow/{number:04}.png" for number in range(FILES)]
    for path in paths:
        Path("in", Path(path).name).write_bytes(path.encode() * 100)
    monkeypatch.setattr(prefetch, "BYTES_AHEAD", room * 100 * len(paths[0]))
    mount(logging(0))
    with prefetch.Prefetcher(lambda: paths):
        for number, path in enumerate(paths):
            fetched = prefetch.prefetched(path)
            assert fetched is None or fetched.data == path.encode() * 100
            time.sleep(0.005)
            assert len(requests("read")) <= number + 1 + min(room + 1, prefetch.FILES_AHEAD)
    assert len(requests("read")) > FILES // 2


def test_a_loader_reads_large_files_ahead(mount):
    for name in os.listdir("in"):
        os.remove(f"in/{name}")
    images = [save(f"in/{number:02}.png", noise(number, (300, 300, 3))) for number in range(20)]
    mount(logging(0.005))
    with gpuproc.batches(
        "slow", [gpuproc.Crop((300, 300))], 20, dtype="uint8", device="cpu", workers=1
    ) as loader:
        ((batch, _),) = loader
    np.testing.assert_array_equal(batch.transpose(0, 2, 3, 1)[..., ::-1], images)  # As OpenCV has them.
    assert max(together for _, together in requests("read")) > 1
