"""Worker processes: crashes, hangs and signals, each brought about for real, and machines that are tight."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

import gpuproc
from gpuproc.core import machine
from gpuproc.engine import engine
from gpuproc.ops.step import Findings
from tests.cli.corpus import fill, noise, read, save, wait_for_outputs
from tests.cli.runner import (
    assert_all_end,
    environment,
    finish,
    records,
    run_cli,
    start_cli,
    start_python,
    usable,
)

FILES = 40
# A step is bound to each size once, so the file at which it misbehaves has a width of its own.
VICTIM_WIDTH = 31


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return fill("in", FILES) | {"0022.png": save("in/0022.png", noise(22, (21, VICTIM_WIDTH, 3)))}


def misbehave(how):
    if how == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif (how == "kill once" and not os.path.exists("killed")) or (
        how == "kill" and os.path.exists("killing")
    ):
        Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "exit":
        os._exit(7)
    elif how == "freeze":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif how == "stall":
        Path("stalled").touch()
        os.read(os.pipe()[0], 1)
    elif how == "bug":
        raise ZeroDivisionError("a fault of ours")
    elif how == "orphan" and not os.path.exists("orphaned"):
        Path("orphaned").touch()
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)


@dataclass(frozen=True)
class Faulty(gpuproc.PyrDown):
    """Misbehaves when the header of 0022.png has been read."""

    how: str = ""

    def bind(self, image, *members):
        if image.spec.width == VICTIM_WIDTH:
            misbehave(self.how)
        return super().bind(image, *members)


def crash_if_marked(tally):
    if tally[0]:
        misbehave("crash")
    return Findings()


@dataclass(frozen=True)
class CrashesLate(gpuproc.PyrDown):
    """Kills the worker that is to write a narrow image, once it has written the images before it."""

    def cuda(self, lane, operands):
        queued = super().cuda(lane, operands)
        queued.tallies = (lane.upload((operands.images.spec.width == 2).astype(np.uint8)),)
        queued.findings = crash_if_marked
        return queued


@dataclass(frozen=True)
class Slow(gpuproc.PyrDown):
    """Computes, or else freezes, in the middle of the steps of a narrow image."""

    freezes: bool = False

    def cpu(self, image, *members):
        if image.shape[1] == 2:
            misbehave("freeze" if self.freezes else "")
            deadline = time.monotonic() + 2.5
            while time.monotonic() < deadline:
                pass
        return super().cpu(image, *members)


def failures(step, **options):
    """By input. Every other file must be right, and reported once and in order."""
    results = list(gpuproc.run("in", step, "out", workers=2, **options))
    assert [result.input for result in results] == [f"in/{name}" for name in sorted(os.listdir("in"))]
    written = [result for result in results if result.status == "ok"]
    for result in written:
        np.testing.assert_array_equal(read(result.outputs[0]), cv2.pyrDown(read(result.input)))
    assert len(os.listdir("out")) == len(written)
    return {result.input: result.error for result in results if result.status != "ok"}


@pytest.mark.parametrize(("how", "cause"), [("crash", "Segmentation fault"), ("exit", "exit status 7")])
def test_a_worker_that_dies_fails_its_own_file(device, how, cause):
    assert failures(Faulty(how=how), device=device) == {
        "in/0022.png": f"the worker that took this file died ({cause})"
    }


def test_what_a_dead_worker_had_written_is_not_failed_as_existing(gpu):
    save("in/0022.png", np.zeros((2, 2, 3), np.uint8))
    assert list(failures(CrashesLate(), device="cuda")) == ["in/0022.png"]


@pytest.mark.parametrize("how", ["stall", "freeze"])
def test_a_worker_that_hangs_fails_its_own_file(device, monkeypatch, how):
    monkeypatch.setenv("GPUPROC_STALL_SECONDS", "2")
    ((path, cause),) = failures(Faulty(how=how), device=device).items()
    assert path == "in/0022.png"
    assert "no progress" in cause and "GPUPROC_STALL_SECONDS" in cause


@pytest.mark.parametrize("freezes", [False, True])
def test_steps_may_take_any_time_while_they_compute(monkeypatch, freezes):
    monkeypatch.setenv("GPUPROC_STALL_SECONDS", "1")
    save("in/0022.png", np.zeros((2, 2, 3), np.uint8))
    assert list(failures(Slow(freezes=freezes), device="cpu")) == ["in/0022.png"] * freezes


def test_a_stall_timeout_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("GPUPROC_STALL_SECONDS", "soon")
    status, _, stderr = run_cli("minmax", "in", "--device", "cpu")
    assert status == 2 and "GPUPROC_STALL_SECONDS" in stderr


def test_the_death_of_the_workers_parent_costs_no_file(device):
    assert failures(Faulty(how="orphan"), device=device) == {}
    assert os.path.exists("orphaned")


def test_a_fault_in_a_worker_reaches_the_caller_with_its_traceback(device):
    with pytest.raises(ZeroDivisionError, match="a fault of ours") as raised:
        failures(Faulty(how="bug"), device=device)
    assert "in misbehave" in raised.value.__notes__[0]


@pytest.mark.parametrize("executable", ["/bin/false", "/no/such/python", ""])
def test_without_an_interpreter_threads_do_the_work_and_it_is_said(monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    with pytest.warns(RuntimeWarning, match="using threads"):
        assert failures(gpuproc.PyrDown(), device="cpu") == {}


@pytest.mark.parametrize(
    ("files", "processes"), [(engine.MAX_THREADED_SAMPLES, 0), (engine.MAX_THREADED_SAMPLES + 1, 3)]
)
def test_a_few_files_from_python_start_no_process_and_none_outlives_a_run(files, processes):
    before = set(psutil.Process().children(recursive=True))
    paths = sorted(Path("in").absolute().iterdir())[:files]
    for _ in gpuproc.run(paths, gpuproc.MinMax(), device="cpu", workers=2):
        started = set(psutil.Process().children(recursive=True)) - before
    assert len(started) == processes
    assert not any(process.is_running() for process in started)


STALLED = """
import os, sys, gpuproc, gpuproc.cli
from tests.engine.test_workers import Faulty
if sys.argv[1] == "python":
    inputs, output = map(os.path.abspath, (sys.argv[2], "out"))
    list(gpuproc.run(inputs, Faulty(how="stall"), output, device="cpu"))
else:
    from gpuproc.engine.engine import Engine
    start = Engine.__init__
    Engine.__init__ = lambda engine, _, *rest: start(engine, [Faulty(how="stall")], *rest)
    sys.argv[1:2] = "pyrdown", "--device", "cpu", "-o", "out"
    gpuproc.cli.console()
"""


@pytest.mark.parametrize("inputs", ["in", "in/002[0-4].png"], ids=["many", "few"])
@pytest.mark.parametrize(
    ("front", "number", "status"),
    [
        ("shell", signal.SIGINT, 130),
        ("shell", signal.SIGTERM, 130),
        ("shell", signal.SIGKILL, -signal.SIGKILL),
        ("python", signal.SIGINT, -signal.SIGINT),
    ],
)
def test_a_read_that_never_ends_does_not_hold_up_a_signal(inputs, front, number, status):
    process = start_python("-c", STALLED, front, inputs)
    while not os.path.exists("stalled"):
        assert process.poll() is None
        time.sleep(0.01)
    family = psutil.Process(process.pid).children(recursive=True)
    assert all((each.cmdline() == process.args) == (front == "shell") for each in family), "only it may fork"
    process.send_signal(number)
    assert finish(process, timeout=30)[0] == status
    assert bool(family) == (inputs == "in" or front == "shell")
    assert_all_end(family)


CRASHING = """
import gpuproc.cli
from gpuproc.ops.pyrdown.step import PyrDown
from tests.engine.test_workers import VICTIM_WIDTH, misbehave
bind = PyrDown.bind
def crashing(step, image, *members):
    misbehave("crash" if image.spec.width == VICTIM_WIDTH else "")
    return bind(step, image, *members)
PyrDown.bind = crashing
gpuproc.cli.console()
"""


def test_a_crash_in_a_small_command_fails_one_file():
    line = "pyrdown in/0021.png in/0022.png in/0023.png -o out --device cpu"
    command = [sys.executable, "-c", CRASHING, *line.split()]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert done.returncode == 1
    assert "in/0022.png: the worker that took this file died (Segmentation fault)" in done.stderr
    assert sorted(os.listdir("out")) == ["0021.png", "0023.png"]


def test_a_run_that_is_suspended_blames_no_worker():
    fill("in", 400)
    command = "convert", "in", "--format", "ppm", "-o", "out", "--device", "cpu", "--json"
    process = start_cli(*command, env={"GPUPROC_STALL_SECONDS": "2"}, pipesize=4096)
    wait_for_outputs(process, "out", 1)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for each in family:
        each.suspend()
    time.sleep(2.5)
    for each in family:
        each.resume()
    status, stdout, _ = finish(process)
    assert (status, len(records(stdout))) == (0, 400)


def test_no_space_in_dev_shm_is_needed(images):
    script = 'mount -t tmpfs -o size=4k none /dev/shm && exec "$@"'
    wrapper = usable("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh")
    code = "import gpuproc; print(sum(image.sum() for _, image in gpuproc.load('in', device='cpu')))"
    done = subprocess.run([*wrapper, sys.executable, "-c", code], env=environment(), capture_output=True)
    assert int(done.stdout) == sum(int(image.sum()) for image in images.values())


@pytest.mark.parametrize(
    ("groups", "files", "cores", "memory"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3, None),
        ("0::/", {"cpu.max": "50000 100000", "memory.max": "1048576"}, 1, 1 << 20),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        (
            "4:cpu,cpuacct:/docker/x\n3:memory:/docker/x",
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}
            | {"memory/memory.limit_in_bytes": "1073741824"},
            2,
            1 << 30,
        ),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "805306368"}, 3, 768 << 20),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64, None),
    ],
)
def test_a_containers_quotas_are_respected(monkeypatch, groups, files, cores, memory):
    for name, text in (files | {"own": groups}).items():
        Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
        Path("groups", name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_GROUPS", Path("groups"))
    monkeypatch.setattr(machine, "_OWN_GROUPS", Path("groups/own"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    # Where the group sets no limit, the machine's own memory does.
    assert engine.default_workers() == (cores if memory else min(cores, machine.usable_memory() >> 28))
    assert machine.usable_memory() == (memory or psutil.virtual_memory().total + psutil.swap_memory().total)


def test_memory_is_a_budget_on_the_cpu_too():
    save("in/0022.png", np.zeros((1000, 1000, 3), np.uint8))
    ((path, cause),) = failures(gpuproc.PyrDown(), device="cpu", memory=4 << 20).items()
    assert (path, cause) == (
        "in/0022.png",
        "it needs 11 MiB of memory, and the budget is 4 MiB; raise --memory",
    )
    assert failures(gpuproc.PyrDown(), device="cpu", memory=11 << 20, existing="overwrite") == {}


def test_a_bank_too_large_for_the_machine_is_refused_before_it_takes_memory():
    save("large.png", np.zeros((3000, 4000, 3), np.uint8))
    np.savez("bank.npz", **{f"k{number}": np.ones((1, 1)) for number in range(64)})
    capped = "sh", "-c", 'ulimit -v 4000000 && exec "$@"', "sh"
    command = "filter", "large.png", "--kernel", "bank.npz", "-o", "out", "--device", "cpu"
    status, _, stderr = finish(start_cli(*command, wrapper=capped))
    assert status == 1
    assert "it needs 9,167 MiB of memory, and there are only 3,906 MiB" in stderr


def test_memory_that_cannot_be_pinned_costs_only_speed(emulated_gpu, monkeypatch):
    monkeypatch.setattr(emulated_gpu, "pin", lambda ptr, nbytes: False)
    assert failures(gpuproc.PyrDown(), device="cuda") == {}


@pytest.mark.real_gpu
def test_a_refusal_to_pin_leaves_cuda_usable(gpu):
    pages = np.ones(1 << 20, np.uint8)
    assert gpu.pin(pages.ctypes.data, pages.size)
    try:
        assert not gpu.pin(pages.ctypes.data, pages.size)
    finally:
        gpu.unpin(pages.ctypes.data)
    assert failures(gpuproc.PyrDown(), device="cuda") == {}


def test_a_file_whose_worker_is_killed_once_is_done(device):
    results = list(gpuproc.run("in", Faulty(how="kill once"), "out", device=device))
    assert [result.status for result in results] == ["ok"] * FILES and os.path.exists("killed")


def test_a_shard_is_left_to_a_resumed_run_when_a_worker_is_killed_each_time(device):
    Path("killing").touch()
    options = {"pack": 10, "device": device, "existing": "skip"}
    failed = [result for result in gpuproc.run("in", Faulty(how="kill"), "out", **options) if result.error]
    assert len(failed) == 10 and {result.error_kind for result in failed} == {"limit"}
    assert "shard-000002.tar" not in os.listdir("out")
    os.remove("killing")
    statuses = [result.status for result in gpuproc.run("in", Faulty(how="kill"), "out", **options)]
    assert statuses == ["skipped"] * 20 + ["ok"] * 10 + ["skipped"] * 10
