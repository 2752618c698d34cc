"""The command line as tests call it: in this process, or as a user's shell starts it."""

import contextlib
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from gpuproc.cli import main
from gpuproc.cli.batch import COMPILING

ROOT = Path(__file__).parents[2]


def run_cli(*args, stdin=b""):
    """(exit status, stdout, stderr) of `gpuproc ARGS`, run in this process."""
    stdout, stderr = io.StringIO(), io.StringIO()
    real_stdin, sys.stdin = sys.stdin, io.TextIOWrapper(io.BytesIO(stdin))
    try:
        with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
            status = main([str(arg) for arg in args])
    finally:
        sys.stdin = real_stdin
    return status, stdout.getvalue(), _as_if_cached(stderr.getvalue())


def _as_if_cached(stderr):
    """Whether a run compiles depends on which tests came before it."""
    return stderr.replace(f"gpuproc: {COMPILING}\n", "") if isinstance(stderr, str) else stderr


def succeed(*args):
    """The stdout of a command that must do all its files."""
    status, stdout, stderr = run_cli(*args)
    assert status == 0, stderr
    return stdout


def do(line, status=0):
    """The stderr of a command line that must end with `status`."""
    found, _, stderr = run_cli(*shlex.split(line))
    assert found == status, stderr
    return stderr


def environment():
    """One in which a new Python finds this checkout."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))}


def start_python(*args, env=None, wrapper=(), **options):
    """`python ARGS` as a process of its own, with its output piped. `wrapper` is a command that runs it."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    command = [*wrapper, sys.executable, *map(str, args)]
    return subprocess.Popen(command, env=environment() | (env or {}), **options)


def start_cli(*args, **options):
    return start_python("-m", "gpuproc", *args, **options)


def usable(*wrapper):
    if not shutil.which(wrapper[0]) or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip(f"{wrapper[0]} cannot be used here")
    return wrapper


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_all_end(processes):
    deadline = time.monotonic() + 20
    while not all(map(has_ended, processes)):
        assert time.monotonic() < deadline, [each for each in processes if not has_ended(each)]
        time.sleep(0.02)


def kill(process):
    """`kill -9`, and wait for the workers too: they die a moment later, and may name an output meanwhile."""
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    finish(process)
    assert_all_end(family)


def finish(process, timeout=120):
    """(exit status, stdout, stderr) of a started process."""
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return process.returncode, stdout, _as_if_cached(stderr)


def records(stdout):
    """The lines of --json, refusing what strict JSON lacks."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in stdout.splitlines()]
