"""Both ways of making each call give what `os` does."""

import os

import pytest

from gpuproc import syscalls


@pytest.fixture(params=["holding the GIL", "through os"], autouse=True)
def way(request, monkeypatch):
    monkeypatch.setattr(syscalls, "_SLOW_SECONDS", 1e9)
    monkeypatch.setattr(syscalls, "_patient_calls", 0 if request.param == "holding the GIL" else 10**9)


def test_status_and_reads_past_four_gigabytes(tmp_path):
    path = os.path.join(tmp_path, os.fsdecode(b"not utf-8 \xff"))
    with open(path, "wb") as sparse:
        sparse.seek(5 << 30)
        sparse.write(b"a\0b")
    file, expected = syscalls.open(path, os.O_RDONLY), os.stat(path)
    assert syscalls.status(file) == (
        expected.st_mode,
        expected.st_ino,
        expected.st_size,
        expected.st_mtime_ns,
    )
    assert syscalls.read_at(file, 5 << 30, 100) == b"a\0b"
    assert not os.get_inheritable(file)
    syscalls.close(file)
    with pytest.raises(OSError):
        os.fstat(file)


def test_errors_are_those_of_os(tmp_path):
    with pytest.raises(FileNotFoundError):
        syscalls.open(f"{tmp_path}/absent", os.O_RDONLY)
    with pytest.raises(ValueError):
        syscalls.open(f"{tmp_path}\0more", os.O_RDONLY)
    folder = syscalls.open(str(tmp_path), os.O_RDONLY)
    with pytest.raises(IsADirectoryError):
        syscalls.read_at(folder, 0, 1)
    syscalls.close(folder)


def test_a_dangling_link_exists(tmp_path):
    (tmp_path / "link").symlink_to("absent")
    assert syscalls.exists(f"{tmp_path}/link")
    assert not syscalls.exists(f"{tmp_path}/absent")


def test_a_slow_call_sends_the_next_ones_through_os(monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr(syscalls, "_SLOW_SECONDS", -1)
    monkeypatch.setattr(os.path, "lexists", asked.append)
    syscalls.exists("first")
    syscalls.exists("second")
    assert "second" in asked
