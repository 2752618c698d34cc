"""Under `ulimit -v`, a run is either right or ends with status 3 and one line that names the limit."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.cli.corpus import contents, fill, wait_for_outputs
from tests.cli.runner import assert_all_end, environment, finish, start_cli, succeed

COMMAND = "pyrdown", "in", "--device", "cpu", "--workers", "2", "-q"
AMPLE = 8000


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def limited(mebibytes, kind=resource.RLIMIT_AS):
    def set_limits():
        resource.setrlimit(kind, (mebibytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    return {"preexec_fn": set_limits}


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA], ids=["-v", "-d"])
@pytest.mark.parametrize("files", [3, 20], ids=["threads", "processes"])
def test_any_limit_gives_a_right_run_or_one_line(files, kind):
    fill("in", files)
    succeed(*COMMAND, "-o", "plain")
    statuses = set()
    for limit in 40, 85, 170, 300, 640, AMPLE:
        status, _, stderr = finish(start_cli(*COMMAND, "-o", limit, **limited(limit, kind)))
        statuses.add(status)
        if status == 0:
            assert contents(str(limit)) == contents("plain")
        else:
            assert (status, len(stderr.splitlines())) == (3, 1), (limit, stderr)
            assert f"limited to {limit} MiB by ulimit" in stderr
    assert statuses == {0, 3}


def test_the_advised_limit_is_enough_to_compile_and_run(tmp_path):
    fill("in", 20)
    succeed(*COMMAND, "-o", "plain")
    status, _, stderr = finish(start_cli(*COMMAND, "-o", "out", **limited(300)))
    assert status == 3
    advised = limited(int(stderr.split()[-1]) >> 10)
    cold = {"GPUPROC_CACHE_DIR": str(tmp_path / "cache")}
    assert finish(start_cli(*COMMAND, "-o", "out", env=cold, **advised)) == (0, "", "")
    assert contents("out") == contents("plain")
    assert finish(start_cli("pyrdown", "--help", **limited(300)))[0] == 0


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("os.write(2, b'LLVM ERROR: out of memory\\nAllocation failed\\n'); os.abort()", "Allocation failed"),
        ("os._exit(1)", "exit status 1"),
        ("os.kill(os.getpid(), 11)", "Segmentation fault"),
        ("threading.Thread(target=bytearray, args=[1 << 40]).start(); time.sleep(600)", "MemoryError"),
    ],
)
def test_an_ending_that_the_command_did_not_choose(fault, cause):
    script = (
        f"import os, threading, time\nfrom gpuproc.cli import process\ndef main(): {fault}\n"
        "process.main = main\nprocess.console()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=environment(),
        capture_output=True,
        text=True,
        timeout=60,
        **limited(AMPLE),
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (3, 1), done.stderr
    assert f"({cause})" in done.stderr


def test_other_statuses_and_messages_are_unchanged():
    fill("in", 2)
    Path("in/bad.png").write_bytes(b"damaged")
    for options, status in (["-o", "out", "--overwrite", "--json"], 1), (["--nonsense"], 2):
        plain = finish(start_cli(*COMMAND, *options))
        assert finish(start_cli(*COMMAND, *options, **limited(AMPLE))) == plain
        assert plain[0] == status


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 130), (os.kill, signal.SIGKILL, -9)],
)
def test_a_signal_ends_every_process(send, number, status):
    fill("in", 400)
    # It cannot end before its lines are read.
    process = start_cli(
        *COMMAND, "-o", "out", "--json", pipesize=4096, start_new_session=True, **limited(AMPLE)
    )
    wait_for_outputs(process, "out", 10)
    family = psutil.Process(process.pid).children(recursive=True)
    send(process.pid, number)
    found, _, stderr = finish(process)
    assert found == status and "Traceback" not in stderr
    assert_all_end(family)
