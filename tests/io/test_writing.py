import errno
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpuproc.core.errors import FatalError, InputError
from gpuproc.io import writing
from gpuproc.io.writing import check_existing, sweep, write_files
from tests.cli.runner import ROOT


def failing(code):
    def fail(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.fixture(params=["unnamed files", "hidden names", "no hard links"])
def folder(request, tmp_path, monkeypatch):
    """On each kind of file system: ext4's, NFS's and FAT's."""
    if request.param == "hidden names":
        monkeypatch.setattr(writing, "_UNNAMED", 0)
    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", failing(errno.EPERM))
    return tmp_path


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_pieces_of_any_kind_are_joined_and_folders_made(folder):
    pixels = np.arange(12, dtype="<u2").reshape(3, 4)
    pieces = [b"head", b"", memoryview(pixels), memoryview(np.empty((0, 3))), bytearray(b"!")]
    write_files([(f"{folder}/a/b/one", pieces), (f"{folder}/two", [b"x"] * 3000)], "fail")
    assert contents(folder) == {"a/b/one": b"head" + pixels.tobytes() + b"!", "two": b"x" * 3000}


def test_a_piece_is_written_before_the_next_is_asked_for(folder):
    def reusing_one_buffer():
        buffer = bytearray(2)
        for value in b"abc":
            buffer[:] = [value] * 2
            yield buffer

    write_files([(f"{folder}/a", reusing_one_buffer())], "fail")
    assert contents(folder) == {"a": b"aabbcc"}


@pytest.mark.parametrize("most", [1, 3, 4, 7])
def test_short_writes_are_finished(folder, monkeypatch, most):
    write = os.write
    monkeypatch.setattr(os, "write", lambda fd, data: write(fd, bytes(data)[:most]))
    monkeypatch.setattr(os, "writev", lambda fd, pieces: write(fd, b"".join(pieces)[:most]))
    write_files([(f"{folder}/a", [b"0123", b"45", b"6789abcdef"])], "fail")
    assert contents(folder) == {"a": b"0123456789abcdef"}


def test_permissions_follow_the_umask(folder):
    previous = os.umask(0o027)
    try:
        write_files([(f"{folder}/a", [b"x"])], "fail")
    finally:
        os.umask(previous)
    assert (folder / "a").stat().st_mode & 0o777 == 0o640


def test_each_rule_for_an_existing_file(folder):
    (folder / "b").write_bytes(b"old")
    files = [(f"{folder}/a", [b"new"]), (f"{folder}/b", [b"new"])]
    with pytest.raises(InputError, match="b exists"):
        write_files(files, "fail")
    assert contents(folder) == {"b": b"old"}
    write_files(files, "skip")
    assert contents(folder) == {"a": b"new", "b": b"old"}
    write_files(files, "overwrite")
    assert contents(folder) == {"a": b"new", "b": b"new"}


@pytest.mark.parametrize("error", [InputError("bad"), KeyboardInterrupt()])
def test_a_failure_in_the_last_output_leaves_all_as_it_was(folder, error):
    def breaking():
        yield b"half"
        raise error

    (folder / "a").write_bytes(b"old")
    with pytest.raises(type(error)):
        write_files(
            [(f"{folder}/a", [b"1"]), (f"{folder}/b", [b"2"]), (f"{folder}/c", breaking())], "overwrite"
        )
    assert contents(folder) == {"a": b"old"}


def test_overwriting_replaces_a_link_and_not_what_it_leads_to(folder):
    (folder / "precious").write_bytes(b"old")
    (folder / "soft").symlink_to("precious")
    write_files([(f"{folder}/soft", [b"new"])], "overwrite")
    assert contents(folder) == {"precious": b"old", "soft": b"new"}


def test_of_many_writers_exactly_one_wins(tmp_path):
    def attempt(number):
        try:
            write_files([(f"{tmp_path}/a", [bytes([number]) * 100_000])], "fail")
        except InputError:
            return None
        return number

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(attempt, range(1, 17)))
    assert contents(tmp_path) == {"a": bytes([winner]) * 100_000}


@pytest.mark.parametrize(
    ("code", "kind"), [(errno.ENOSPC, FatalError), (errno.EDQUOT, FatalError), (errno.EIO, InputError)]
)
def test_only_a_full_disk_is_fatal(folder, monkeypatch, code, kind):
    monkeypatch.setattr(os, "write", failing(code))
    with pytest.raises(kind, match=os.strerror(code)):
        write_files([(f"{folder}/a", [b"x"])], "fail")
    assert contents(folder) == {}


@pytest.mark.parametrize("name", ["file/a", "folder", "n" * 300])
def test_an_impossible_name_is_that_files_trouble(folder, name):
    (folder / "file").write_bytes(b"x")
    (folder / "folder").mkdir()
    with pytest.raises(InputError, match="cannot write"):
        write_files([(f"{folder}/{name}", [b"y"])], "overwrite")
    assert contents(folder) == {"file": b"x"}


def test_an_input_is_skipped_only_when_all_its_outputs_exist(tmp_path):
    there, absent = f"{tmp_path}/a", f"{tmp_path}/b"
    (tmp_path / "a").touch()
    assert check_existing([there], "skip")
    assert not check_existing([there, absent], "skip")
    assert not check_existing([], "skip")
    assert not check_existing([there], "overwrite")
    assert not check_existing([absent], "fail")
    with pytest.raises(InputError, match="--overwrite"):
        check_existing([absent, there], "fail")
    with pytest.raises(InputError, match="folder"):
        check_existing([str(tmp_path)], "skip")


def test_sweeping_spares_a_live_writer_and_takes_a_killed_ones_file(tmp_path):
    script = (
        "import sys, time\nfrom gpuproc.io import writing\nwriting._UNNAMED = 0\n"
        "def pieces():\n yield b'half'\n print(flush=True)\n time.sleep(60)\n"
        "writing.write_files([(sys.argv[1], pieces())], 'fail')"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.png"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as writer:
        try:
            writer.stdout.readline()
            sweep(str(tmp_path))
            (hidden,) = os.listdir(tmp_path)
            assert hidden.startswith(".")
        finally:
            writer.kill()
    sweep(str(tmp_path))
    assert os.listdir(tmp_path) == []


def test_another_machines_files_are_swept_by_age_and_a_users_never(tmp_path):
    old, recent, users = ".gpuproc-00000000-1-a.tmp", ".gpuproc-00000000-1-b.tmp", ".gpuproc-notes.tmp"
    for name, age in (old, 7200), (recent, 60), (users, 7200):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    sweep(str(tmp_path))
    assert set(os.listdir(tmp_path)) == {recent, users}
