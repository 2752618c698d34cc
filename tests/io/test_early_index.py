"""Tars that are listed in stretches, and ahead of the plan, give what `tarfile` finds."""

import os
import signal
import tarfile
import time
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from gpuproc.core import machine
from gpuproc.core.forking import in_child
from gpuproc.engine.workers import early_fork
from gpuproc.io.archives import early_index
from gpuproc.io.archives.tar_index import index_tar, scan_stretch, stretch_starts
from tests.cli.archives import offsets, picture, pictures, write_tar, write_zip
from tests.cli.runner import assert_all_end, records, run_cli, start_python
from tests.io.test_tar_index import FORMATS, expected, files, index, mixture


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(machine, "usable_cores", lambda: 4)


def in_stretches(path, apart):
    """The index, and whether each stretch ends where the next begins."""
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        starts = stretch_starts(file.fileno(), size, apart)
        bounds = zip(starts, [*starts[1:], size], strict=True)
        known = {start: scan_stretch(file.fileno(), size, start, stop) for start, stop in bounds}
        assert len(known) > 1
        return index_tar(file.fileno(), size, known), all(known[a].end == b for a, b in pairwise(starts))


@pytest.mark.parametrize("apart", [1, 3000, 50_000])
@pytest.mark.parametrize("format", FORMATS)
def test_stretches_join(format, apart):
    write_tar("a.tar", mixture(200, format), format, mtime=1.5 if format == tarfile.PAX_FORMAT else 1)
    found, joined = in_stretches("a.tar", apart)
    assert files(found) == expected("a.tar")
    with tarfile.open("a.tar") as archive:
        links = [each.name for each in archive if each.issym()]
    assert [found.names[at] for at in found.refusals] == links and not found.losses
    assert joined


def test_the_members_of_a_tar_within_the_tar_are_not_its_own():
    write_tar("inner.tar", {f"inner{number}.png": b"x" for number in range(60)})
    members = {f"{number}.png": b"x" * 600 for number in range(90)}
    write_tar("a.tar", members | {"40.png": Path("inner.tar").read_bytes()})
    found, joined = in_stretches("a.tar", 8000)
    assert files(found) == expected("a.tar") and found.names == list(members)
    assert not joined


@pytest.mark.parametrize("harm", ["cut", "header", "blank"])
def test_damage_is_told_alike(harm):
    write_tar("a.tar", {f"{number}.png": b"x" * 600 for number in range(90)})
    data, at = bytearray(Path("a.tar").read_bytes()), offsets("a.tar")["50.png"]
    if harm == "cut":
        del data[at + 700 :]
    else:
        data[at : at + 512] = b"?" * 512 if harm == "header" else bytes(512)
    Path("a.tar").write_bytes(data)
    whole = index("a.tar")
    for apart in 1, 5000, 60_000:
        found, _ = in_stretches("a.tar", apart)
        lost = range(50, 90 if harm == "cut" else 51)
        assert [name for name, *_ in files(found)] == [f"{n}.png" for n in range(90) if n not in lost]
        assert (found.refusals, found.losses) == (whole.refusals, whole.losses) and found.losses


@pytest.fixture
def listed_late(monkeypatch):
    """Return the archives that this process lists itself."""
    from gpuproc.io.archives import contents as archives

    listed, real = [], archives._index
    monkeypatch.setattr(early_index, "LEAST_BYTES", 0)
    monkeypatch.setattr(early_index, "_pending", {})
    monkeypatch.setattr(machine, "may_fork", lambda: True)
    monkeypatch.setattr(early_fork, "has_forked", False)  # Restored afterwards, as a command sets it.
    monkeypatch.setattr(archives, "_index", lambda *given: listed.append(given[0].path) or real(*given))
    return listed


def inputs_of(*named):
    _, stdout, _ = run_cli("minmax", *named, "--json", "--device", "cpu")
    return [(each["input"], each["status"]) for each in records(stdout)]


def test_a_command_takes_the_early_index(listed_late):
    names = [f"{number}.png" for number in range(5)]
    Path("shards").mkdir()
    for path in "a.tar", "shards/0.tar", "shards/1.tar":
        write_tar(path, pictures(*names))
    write_zip("zip.tar", pictures("z.png"))
    Path("picture.tar").write_bytes(picture())
    inside = [f"{path}/{name}" for path in ("a.tar", "shards/0.tar", "shards/1.tar") for name in names]
    assert inputs_of("a.tar", "shards/*.tar", "zip.tar", "picture.tar") == [
        (path, "ok") for path in [*inside, "zip.tar/z.png", "picture.tar"]
    ]
    assert listed_late == ["zip.tar", "picture.tar"]


def test_a_tar_that_has_changed_since_is_listed_again(listed_late, monkeypatch):
    write_tar("a.tar", pictures("old.png"))
    early_index.index_early(["a.tar"])
    assert early_index._pending[os.path.realpath("a.tar")]()
    write_tar("a.tar", pictures("new.png"))
    os.utime("a.tar", (1, 1))
    monkeypatch.setattr(early_index, "index_early", lambda inputs: None)
    assert inputs_of("a.tar") == [("a.tar/new.png", "ok")]


@pytest.mark.parametrize(
    "victim", ["gpuproc.io.archives.early_index.list_tars", "gpuproc.io.archives.tar_index.scan_stretch"]
)
def test_nothing_is_lost_with_a_process_that_dies(listed_late, monkeypatch, victim):
    write_tar("a.tar", pictures("1.png", "2.png"))
    monkeypatch.setattr(victim, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    assert inputs_of("a.tar") == [("a.tar/1.png", "ok"), ("a.tar/2.png", "ok")]


def test_no_answer_comes_where_no_process_can_be_made(monkeypatch):
    def refuse():
        raise BlockingIOError

    before = psutil.Process().num_fds()
    monkeypatch.setattr(os, "fork", refuse)
    assert in_child(lambda: 1)() is None
    assert psutil.Process().num_fds() == before


def test_children_die_with_a_killed_parent():
    script = (
        "import time; from gpuproc.core.forking import in_child;"
        "in_child(lambda: in_child(lambda: time.sleep(600))())()"
    )
    with start_python("-c", script) as parent:
        while len(family := psutil.Process(parent.pid).children(recursive=True)) < 2:
            assert parent.poll() is None
            time.sleep(0.02)
        parent.kill()
    assert_all_end(family)
