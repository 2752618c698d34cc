import errno
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpuproc.core.errors import FatalError, InputError
from gpuproc.io.output import writing
from gpuproc.io.output.hidden import sweep
from gpuproc.io.output.writing import check_existing, write_files
from tests.cli.corpus import fill
from tests.cli.runner import ROOT, run_cli, succeed
from tests.io.disks import failing, without_unnamed_files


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
        "import sys, time\nfrom gpuproc.io.output import writing\nwriting._UNNAMED = 0\n"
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


@pytest.mark.parametrize("ending", [None, InputError("bad")])
def test_what_another_run_counted_on_is_never_taken_away(folder, ending):
    a, b = f"{folder}/a", f"{folder}/b"

    def overtaken():
        write_files([(a, [b"other"]), (b, [b"other"])], "skip")
        if ending:
            raise ending
        yield b"mine"

    with pytest.raises(InputError):
        write_files([(a, [b"mine"]), (b, overtaken())], "fail")
    assert contents(folder) == {"a": b"other", "b": b"other"}


def test_a_name_stays_when_a_later_one_cannot_be_given(tmp_path, monkeypatch):
    link = os.link
    monkeypatch.setattr(
        os, "link", lambda old, new, **how: (failing(errno.ENOSPC) if new == "b" else link)(old, new, **how)
    )
    with pytest.raises(FatalError, match="cannot write b"):
        write_files([("a", [b"1"]), ("b", [b"2"])], "fail")
    assert contents(tmp_path) == {"a": b"1"}


def test_a_large_bank_is_staged_lazily_with_few_descriptors(folder):
    def files():
        buffer = bytearray(2)
        for number in range(1024):
            buffer[:] = number.to_bytes(2)
            yield f"{folder}/{number}", [buffer]
        assert all(name.startswith(".") for name in os.listdir(folder))

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 32, limits[1]))
    try:
        write_files(files(), "fail")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert contents(folder) == {str(number): number.to_bytes(2) for number in range(1024)}


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o775])
def test_overwriting_keeps_the_mode_and_owner(folder, mode):
    path = folder / "a"
    path.touch()
    path.chmod(mode)
    owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    write_files([(str(path), [b"new"])], "overwrite")
    status = path.stat()
    assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (mode, *owner)
    assert contents(folder) == {"a": b"new"}


def test_overwriting_keeps_an_access_list(folder):
    # Version 2, then user::rw-, user:12:rw-, group::---, mask::rw-, other::--- (linux/posix_acl_xattr.h).
    entries = "01000600ffffffff 020006000c000000 04000000ffffffff 10000600ffffffff 20000000ffffffff"
    name, value = "system.posix_acl_access", bytes.fromhex(f"02000000 {entries}")
    (folder / "a").touch()
    try:
        os.setxattr(folder / "a", name, value)
    except OSError:
        pytest.skip("needs access lists")
    write_files([(f"{folder}/a", [b"new"])], "overwrite")
    assert os.getxattr(folder / "a", name) == value


@pytest.mark.parametrize("code", [errno.EACCES, errno.EIO, errno.ENOSYS])
def test_links_that_fail_are_given_up(tmp_path, monkeypatch, code):
    attempts = []
    monkeypatch.setattr(os, "link", lambda *names, **how: attempts.append(names) or failing(code)())
    for name in "abcd":
        write_files([(f"{tmp_path}/{name}", [b"x"])], "fail")
    assert contents(tmp_path) == dict.fromkeys("abcd", b"x")
    assert len(attempts) <= 2


@pytest.mark.parametrize("deletes", [True, False])
def test_a_disk_with_no_link_or_rename_is_refused_before_any_work(tmp_path, monkeypatch, deletes):
    fill(tmp_path / "in", 3)
    os.mkdir("bucket")
    command = "convert", "in", "--format", "npy", "--device", "cpu", "--json", "-o"
    with monkeypatch.context() as patch:
        without_unnamed_files(patch, errno.EOPNOTSUPP)
        for name in "link", "rename", "replace", *["unlink"] * (not deletes):
            patch.setattr(os, name, failing(errno.ENOSYS))
        status, stdout, stderr = run_cli(*command, "bucket/out")
    assert (status, stdout, len(stderr.splitlines())) == (3, "", 1)
    assert "write to a local folder" in stderr
    left = os.listdir("bucket")
    assert len(left) == (not deletes)
    assert all(name in stderr for name in left)
    succeed(*command, "local")
    assert len(os.listdir("local")) == 3


def test_a_single_write_to_such_a_disk_is_fatal_too(tmp_path, monkeypatch):
    for name in "link", "rename":
        monkeypatch.setattr(os, name, failing(errno.ENOSYS))
    with pytest.raises(FatalError, match="neither link nor rename"):
        write_files([(f"{tmp_path}/a", [b"x"])], "fail")
    assert contents(tmp_path) == {}


def test_one_output_takes_four_system_calls(tmp_path, monkeypatch):
    calls = []

    class Recording:
        def __getattr__(self, name):
            calls.append(name)
            return getattr(os, name)

    monkeypatch.setattr(writing, "os", Recording())
    write_files([(f"{tmp_path}/a", [b"head", b"body"])], "fail")
    assert calls == ["open", "writev", "link", "close"]
