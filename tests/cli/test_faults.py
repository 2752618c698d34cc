"""What goes wrong in a night's run, each brought about for real."""

import os
import random
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

import gpuproc
from gpuproc.engine.plan.router import Router
from tests.cli.corpus import contents, fill, noise, read, save, wait_for_outputs
from tests.cli.runner import (
    finish,
    kill,
    records,
    run_cli,
    start_cli,
    start_python,
    succeed,
    usable,
)

pytestmark = pytest.mark.usefixtures("here")

FILES = 300
# The lines of --json overfill a pipe this small, so a run cannot end before the test reads them.
HELD = {"pipesize": 4096}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A command line that lacks only -o, and the files that it writes when nothing goes wrong."""
    folder = tmp_path_factory.mktemp("job")
    images = fill(folder / "in", FILES, (120, 160, 3), ".ppm")
    command = "convert", folder / "in", "--format", "png", "--workers", 2, "--json"
    succeed(*command, "--device", "cpu", "-o", folder / "out")
    for name, image in images.items():
        assert np.array_equal(read(folder / "out" / name.replace(".ppm", ".png")), image)
    return command, contents(folder / "out")


def test_killed_at_random_moments_and_resumed_it_writes_what_an_unbroken_run_does(job):
    command, expected = job
    chance, done = random.Random(5), []
    for _ in range(4):
        process = start_cli(*command, "-o", "out", "--skip-existing", **HELD | {"stdout": subprocess.DEVNULL})
        wait_for_outputs(process, "out", min(max(done, default=0) + chance.randint(1, 30), FILES))
        kill(process)
        visible = {name: data for name, data in contents("out").items() if not name.startswith(".")}
        assert visible.items() <= expected.items()
        done.append(len(visible))
    assert done[0] < FILES
    statuses = [record["status"] for record in records(succeed(*command, "-o", "out", "--skip-existing"))]
    assert statuses.count("skipped") == done[-1]
    assert contents("out") == expected


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_with_whole_files_and_whole_lines(job, number):
    command, expected = job
    process = start_cli(*command, "-o", "out", **HELD)
    wait_for_outputs(process, "out", 5)
    process.send_signal(number)
    status, stdout, stderr = finish(process)
    assert (status, stderr.splitlines()[-1]) == (130, "gpuproc: interrupted")
    assert "Traceback" not in stderr
    written = contents("out")
    assert written.items() <= expected.items()
    assert {Path(record["outputs"][0]).name for record in records(stdout)} <= set(written)


@pytest.mark.real_gpu
def test_a_run_on_the_gpu_is_stopped_and_resumed(job):
    command = *job[0], "-o", "out", "--device", "cuda"
    process = start_cli(*command, **HELD)
    wait_for_outputs(process, "out", 1)
    process.terminate()
    assert finish(process)[0] == 130
    succeed(*command, "--skip-existing")
    assert sorted(os.listdir("out")) == sorted(job[1])
    for name in job[1]:
        assert np.array_equal(read(f"out/{name}"), read(command[1] / name.replace(".png", ".ppm")))


def test_a_signal_ends_a_process_that_is_stuck_in_a_library():
    script = (
        "import ctypes\nfrom gpuproc.cli import process\n"
        "def deadlock():\n"
        " libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)\n"
        " libc.pthread_mutex_lock(mutex)\n print(flush=True)\n libc.pthread_mutex_lock(mutex)\n"
        "process.main = deadlock\nprocess.console()"
    )
    process = start_python("-c", script)
    process.stdout.readline()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.2)
    process.terminate()
    assert finish(process, timeout=20) == (130, "", "gpuproc: interrupted\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("seconds_left", "message"), [(0, ""), (600, "gpuproc: interrupted\n")])
def test_a_signal_inside_a_destructor_ends_the_run_with_no_traceback(number, seconds_left, message):
    script = (
        "import signal, time\nfrom gpuproc.cli import process\n"
        f"class Handle:\n def __del__(self): signal.raise_signal({number})\n"
        f"def work():\n Handle()\n time.sleep({seconds_left})\n return 0\n"
        "process.main = work\nprocess.console()"
    )
    process = start_python("-c", script)
    assert finish(process, timeout=20) == (130, "", message)


def test_a_full_disk_ends_the_run_and_leaves_only_whole_files(job):
    command, expected = job
    os.mkdir("small")
    # The small file system exists only for this process, so what it holds is copied out.
    script = 'mount -t tmpfs -o size=512k none small && { "$@"; status=$?; cp -r small kept; exit $status; }'
    wrapper = usable("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh")
    shutil.rmtree("kept")
    status, stdout, stderr = finish(start_cli(*command, "-o", "small", wrapper=wrapper))
    assert status == 3
    assert stderr.splitlines()[-1].endswith(": No space left on device")
    assert len(stderr.splitlines()) == 2
    kept = contents("kept")
    assert 0 < len(kept) < FILES
    assert kept.items() <= expected.items()
    assert {Path(record["outputs"][0]).name for record in records(stdout)} <= set(kept)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_stdout_is_not_a_success(job):
    with open("/dev/full", "w") as full:
        status, _, stderr = finish(start_cli(*job[0], "-o", "out", stdout=full))
    assert status == 3
    assert stderr.splitlines()[-1] == "gpuproc: cannot write to standard output: No space left on device"


@pytest.fixture
def without_privilege():
    """Root passes every permission check, unless it gives that right up."""
    if os.geteuid():
        return ()
    return usable("setpriv", "--bounding-set=-dac_override,-dac_read_search")


def test_a_locked_file_or_folder_fails_alone(without_privilege):
    for name in "a.png", "closed/b.png", "locked/c.png", "secret.png":
        save(f"in/{name}")
    os.makedirs("out/locked", mode=0o555)
    os.chmod("in/secret.png", 0)
    os.chmod("in/closed", 0)
    command = "convert", "in", "-r", "--format", "png", "-o", "out", "-q"
    status, _, stderr = finish(start_cli(*command, wrapper=without_privilege))
    os.chmod("in/closed", 0o755)
    assert status == 1
    assert [line.split(": ")[1] for line in stderr.splitlines()] == [
        "in/closed",
        "in/locked/c.png",
        "in/secret.png",
    ]
    assert all(line.endswith("Permission denied") for line in stderr.splitlines())
    assert list(contents("out")) == ["a.png"]


def test_an_unwritable_output_folder_is_said_once(job, without_privilege):
    os.mkdir("locked", 0o555)
    status, stdout, stderr = finish(start_cli(*job[0], "-o", "locked/out", wrapper=without_privilege))
    assert (status, stdout) == (3, "")
    assert stderr == "gpuproc: cannot write to locked/out/: no permission to write in locked\n"


def test_so_is_one_below_a_file(job):
    Path("file").touch()
    assert run_cli(*job[0], "-o", "file/out")[::2] == (
        3,
        "gpuproc: cannot write to file/out/: file is not a folder\n",
    )


def test_a_closed_pipe_ends_the_run_quietly(job):
    command, expected = job
    process = start_cli(*command, "-o", "out", **HELD)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)
    process.stderr.close()
    assert contents("out").items() <= expected.items()


def test_a_run_goes_on_when_nobody_reads_its_complaints():
    fill("in", 3)
    Path("in/0000.png").write_bytes(b"damaged")
    reader, writer = os.pipe()
    os.close(reader)
    process = start_cli("convert", "in", "--format", "ppm", "-o", "out", stderr=writer)
    os.close(writer)
    assert finish(process)[0] == 1
    assert sorted(os.listdir("out")) == ["0001.ppm", "0002.ppm"]


@pytest.mark.parametrize("rule", [[], ["--skip-existing"], ["--overwrite"]])
def test_two_runs_in_one_folder(job, rule):
    command, expected = job
    # Both wait for their list of files, so that they start together.
    listed = "\n".join(sorted(os.listdir(command[1])))
    arguments = "convert", "--files-from", "-", *command[2:], "-o", Path("out").absolute(), *rule
    processes = [start_cli(*arguments, cwd=command[1], stdin=subprocess.PIPE) for _ in range(2)]
    endings = []
    threads = [threading.Thread(target=lambda p=p: endings.append(p.communicate(listed))) for p in processes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert contents("out") == expected
    both = [record for stdout, _ in endings for record in records(stdout)]
    failed = [record for record in both if record["status"] == "failed"]
    assert len(both) == 2 * FILES
    assert all("exists" in record["error"] for record in failed)
    assert sorted(record["input"] for record in failed) == ([] if rule else listed.split())


def test_an_input_that_vanishes_after_planning_fails_alone(device):
    fill("in", 3)
    results = gpuproc.run("in", gpuproc.PyrDown(), "out", device=device)
    os.unlink("in/0001.png")
    first, gone, last = results
    assert (first.status, gone.status, last.status) == ("ok", "failed", "ok")
    assert "No such file" in gone.error
    assert sorted(os.listdir("out")) == ["0000.png", "0002.png"]


CHANGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, os.path.getsize(path) // 2),
    "grown": lambda path: save(path, noise(7, (90, 70, 3))),
    "turned": lambda path: save(path, noise(7, (64, 48, 3))),
    "repainted": lambda path: (save(path, noise(7, (48, 64, 3))), os.utime(path, (1, 1))),
    "removed": os.unlink,
}


@pytest.mark.parametrize("extension", [".png", ".ppm", ".tif"])
def test_an_input_that_changes_after_its_header_is_read_is_never_misread(device, extension, monkeypatch):
    pending, open_sample = {}, Router.open

    def open_and_change(router, sample, position):
        opened = open_sample(router, sample, position)
        if change := pending.pop(path := os.path.relpath(sample[0].path), None):
            change(path)
        return opened

    # A few files with absolute paths are done by threads, which see the patch.
    monkeypatch.setattr(Router, "open", open_and_change)
    original = noise(1, (48, 64, 3))
    for name, change in CHANGES.items():
        save(f"in/{name}{extension}", original)
        pending[f"in/{name}{extension}"] = change
    save(f"in/still{extension}", original)
    inputs, output = map(os.path.abspath, ("in", "out"))
    results = list(gpuproc.run(inputs, gpuproc.Convert(), output, format="png", device=device))
    assert not pending
    assert [result.status for result in results if "in/still" in result.input] == ["ok"]
    for result in results:
        if result.status == "ok":
            assert np.array_equal(read(result.outputs[0]), original)
    assert len(os.listdir("out")) == sum(result.status == "ok" for result in results)
