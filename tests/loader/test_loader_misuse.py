"""Forks, threads, interrupts and `os.chdir` around a loader give right pairs or a clear error."""

import os
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuproc
from gpuproc.cuda.kernel import PACKAGE
from gpuproc.engine import engine
from gpuproc.engine.workers.reader import Reader
from tests.support import SAMPLE_DATA


def write(folder, count, first=0):
    """Every pixel of a file has the file's number."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.new("L", (4, 4), first + number).save(f"{folder}/{number:03}.pgm")
    return folder


def host(images):
    return images if isinstance(images, np.ndarray) else images.to_host()


def checked(batches):
    indices = []
    for batch in batches:
        assert host(batch.images)[:, 0, 0, 0].tolist() == batch.indices.tolist()
        indices += batch.indices.tolist()
    return indices


def loader_of(folder, device, **options):
    return gpuproc.batches(folder, (), 2, dtype="uint8", shuffle=True, device=device, workers=2, **options)


def succeeds_in_a_child(work):
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_refused_and_the_parent_goes_on(tmp_path, device, monkeypatch):
    monkeypatch.setattr(engine, "KEPT_BYTES", 4000)
    with loader_of(write(tmp_path, 40), device) as loader:
        batches, images = iter(loader), gpuproc.load(tmp_path, device=device)
        first, _ = next(batches), next(images)

        def in_the_child():
            for used in batches, loader, images:
                with pytest.raises(gpuproc.UsageError, match="forked"):
                    list(used)
                used.close()

        assert succeeds_in_a_child(in_the_child)
        assert sorted(checked([first, *batches])) == sorted(checked(loader)) == list(range(40))
        assert [host(image).max() for _, image in images] == list(range(1, 40))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_loader_that_is_not_running_works_in_a_forked_child(tmp_path):
    loader = loader_of(write(tmp_path, 6), "cpu")
    checked(loader)
    loader.close()

    def in_the_child():
        assert sorted(checked(loader)) == list(range(6))

    assert succeeds_in_a_child(in_the_child)


def test_threads_share_one_pass(tmp_path, device):
    with loader_of(write(tmp_path, 60), device) as loader, ThreadPoolExecutor(3) as pool:
        shares = list(pool.map(checked, [iter(loader)] * 3))
        assert sorted(index for share in shares for index in share) == list(range(60))
        assert sorted(checked(pool.map(next, [loader] * 30))) == list(range(60))
        loaded = pool.map(next, [gpuproc.load(tmp_path, device=device)] * 60)
        assert sorted((int(path[-7:-4]), host(image).max()) for path, image in loaded) == [
            (number, number) for number in range(60)
        ]


def test_of_two_loops_on_two_threads_each_is_whole_or_says_why_not(tmp_path, device):
    def loop(_):
        try:
            return sorted(checked(loader))
        except gpuproc.UsageError as error:
            assert "make two loaders" in str(error)

    with loader_of(write(tmp_path, 16), device) as loader, ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(loop, range(12)))
    assert list(range(16)) in outcomes
    assert all(outcome in (None, list(range(16))) for outcome in outcomes)


def test_close_wakes_a_thread_that_waits_for_a_batch(tmp_path, device, monkeypatch):
    stalled, resumed, run = threading.Event(), threading.Event(), Reader.run
    # A run of so few files has threads for workers, which see the patch.
    monkeypatch.setattr(Reader, "run", lambda self: (stalled.set(), resumed.wait(30), run(self)))
    loader = loader_of(write(tmp_path, 6), device)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(checked, loader)
        assert stalled.wait(30)
        loader.close()
        with pytest.raises(gpuproc.UsageError, match="by close"):
            waiting.result(30)
    resumed.set()
    assert sorted(checked(loader)) == list(range(6))


def lines_of_ours(work, interrupted_at=None):
    """The places in the package that `work` passes on this thread. It is interrupted on reaching one."""
    places = {}

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(str(PACKAGE)):
            return None
        places[place := (Path(frame.f_code.co_filename).name, frame.f_lineno)] = None
        if place == interrupted_at:
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(before)
    return list(places)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_loader_is_right_after_an_interrupt_at_any_line(tmp_path, device):
    with loader_of(write(tmp_path, 4), device) as loader:
        checked(loader)
        files = "batches.py", "passes.py", "epochs.py", "engine.py", "shelf.py"
        places = [place for place in lines_of_ours(lambda: list(loader)) if place[0] in files]
        assert len(places) > 100
        for place in places:
            lines_of_ours(lambda: list(loader), place)
            assert sorted(checked(loader)) == [0, 1, 2, 3], place


@pytest.mark.parametrize("make", [lambda folder: loader_of(folder, "cpu"), gpuproc.load])
def test_an_interrupted_loop_does_not_pass_for_a_finished_one(tmp_path, make, monkeypatch, emulated_gpu):
    def interrupt(*_):
        raise KeyboardInterrupt

    items = iter(make(write(tmp_path, 4)))
    monkeypatch.setattr(engine.Engine, "_keeps_images", interrupt)
    with pytest.raises(KeyboardInterrupt):
        next(items)
    with pytest.raises(gpuproc.UsageError, match="start a new one"):
        next(items)


@pytest.mark.parametrize("count", [4, 20])
def test_changing_folder_does_not_change_the_files(tmp_path, device, monkeypatch, count):
    write(tmp_path / "here/in", count)
    write(tmp_path / "there/in", count, first=100)
    monkeypatch.chdir(tmp_path / "here")
    loader, images = loader_of("in", device), gpuproc.load("in", device=device, workers=1)
    monkeypatch.chdir(tmp_path / "there")
    names = [f"in/{number:03}.pgm" for number in range(count)]
    with loader:
        assert (sorted(checked(loader)), list(loader.paths)) == (list(range(count)), names)
    assert [(path, host(image).max()) for path, image in images] == list(
        zip(names, range(count), strict=True)
    )


def test_files_of_another_folder_do_not_stand_in_for_those_of_one_that_is_gone(tmp_path, monkeypatch):
    write(tmp_path / "here", 2)
    monkeypatch.chdir(tmp_path / "here")
    loader = loader_of(".", "cpu")
    monkeypatch.chdir(write(tmp_path / "there", 2, first=100))
    shutil.rmtree(tmp_path / "here")
    with loader, pytest.raises(gpuproc.InputError, match="No such file"):
        list(loader)


@pytest.mark.parametrize(
    "step",
    [
        lambda: gpuproc.Score("truth.pfm", mask="mask.png", pictures=True),
        lambda: gpuproc.Reproject("cameras", form="depth"),
    ],
    ids=["mask", "calibration"],
)
def test_changing_folder_does_not_change_the_files_of_a_step(tmp_path, device, monkeypatch, step):
    stereo = SAMPLE_DATA / "stereo"
    (tmp_path / "cameras").mkdir()
    shutil.copy(stereo / "calib.txt", tmp_path / "cameras/disparity.txt")
    shutil.copy(stereo / "disparity.pfm", tmp_path / "truth.pfm")
    shutil.copy(stereo / "mask.png", tmp_path)
    monkeypatch.chdir(tmp_path)
    (expected,) = gpuproc.run(stereo / "disparity.pfm", step(), device=device)
    images = gpuproc.load(stereo / "disparity.pfm", step(), device=device)
    monkeypatch.chdir("cameras")
    ((_, image),) = images
    np.testing.assert_array_equal(host(image), host(expected.images[0]))
