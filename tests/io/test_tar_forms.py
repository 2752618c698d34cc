"""Valid tars in their less usual forms lose nothing, and zeros in place of members are still a loss."""

import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

import gpuproc
from gpuproc.io.archives.pax import pax_comment
from gpuproc.io.archives.tar_index import index_tar, scan_stretch, stretch_starts
from gpuproc.io.sources.entries import OFFSET, SIZE
from tests.cli.archives import offsets, write_tar
from tests.cli.runner import succeed


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in "a", "b", "c":
        Path(folder, "sub").mkdir(parents=True)
        for number in range(9):
            Path(folder, "sub" * (number % 2), f"{number}.png").write_bytes(os.urandom(333 * number + 1))
        os.link(f"{folder}/2.png", f"{folder}/sub/second name.png")


def run(script):
    if "bsdtar" in script:
        if not shutil.which("bsdtar"):
            pytest.skip("needs bsdtar")
    elif not shutil.which("tar") or b"GNU" not in subprocess.check_output(["tar", "--version"]):
        pytest.skip("needs GNU tar")
    subprocess.run(["sh", "-ec", script], check=True)


def index(path, apart=None):
    with open(path, "rb") as file:
        place = file.fileno(), os.path.getsize(path)
        starts = stretch_starts(*place, apart) if apart else []
        bounds = zip(starts, [*starts[1:], place[1]], strict=False)
        return index_tar(*place, {start: scan_stretch(*place, start, stop) for start, stop in bounds})


def members(path, apart=None):
    found, data = index(path, apart), Path(path).read_bytes()
    assert (found.losses, found.refusals) == ({}, {})
    places = found.table[:, [OFFSET, SIZE]].tolist()
    return sorted((name, data[at : at + size]) for name, (at, size) in zip(found.names, places, strict=True))


def on_disk(*folders):
    paths = [path for folder in folders for path in Path(folder).rglob("*.png")]
    return sorted((str(path), path.read_bytes()) for path in paths)


@pytest.mark.parametrize(
    "script",
    [
        *(f"tar -cf x.tar -b {blocks} a" for blocks in (1, 7, 126, 2047, 3000, 4096, 10000, 32768)),
        "tar -cf x.tar --record-size=10M a",
        *(
            f"tar -cf x.tar --format={format} {option} a"
            for format in ("gnu", "oldgnu", "posix")
            for option in ("-g snapshot", "-G", "-V 'my label'", "-V label.png -g snapshot")
        ),
        "tar -cf x.tar --format=v7 a",
        "tar -cf x.tar --format=posix --pax-option=comment=hello --xattrs --acls a",
        "tar -cf x.tar --owner=me:3000000 --mtime=1960-01-01 a",
        "tar -cf x.tar a/sub; tar -rf x.tar a/*.png",
        "tar -cf x.tar a/sub; tar -cf y.tar a/*.png; tar -Af x.tar y.tar",
        "tar -cf x.tar a a/2.png a/sub/second*",
        *(f"bsdtar -cf x.tar --format={format} a" for format in ("ustar", "pax", "paxr", "gnutar", "v7")),
        "bsdtar -cf - -b 4096 a > x.tar",
    ],
)
def test_one_tar(script):
    run(script)
    assert members("x.tar") == members("x.tar", 3000) == on_disk("a")


@pytest.mark.parametrize(
    "programs",
    [
        *(
            [f"tar {option}"] * 3
            for option in ("", "-b 1", "-b 126", "-b 4096", "-V label", "--format=v7", "--format=posix -V x")
        ),
        ["tar -b 4096", "tar", "tar"],
        ["tar", "tar -b 1", "tar -b 4096"],
        ["bsdtar"] * 3,
    ],
    ids=" + ".join,
)
def test_tars_joined_by_cat(programs):
    for program, folder in zip(programs, "abc", strict=True):
        run(f"{program} -cf part.tar {folder}; cat part.tar >> x.tar")
    assert members("x.tar") == members("x.tar", 3000) == on_disk("a", "b", "c")


def test_an_incremental_tar_whose_list_of_a_folder_is_large():
    with tarfile.open("x.tar", "w", format=tarfile.PAX_FORMAT) as archive:
        folder = archive.gettarinfo("a")
        folder.pax_headers = {"GNU.dumpdir": "Y0000000.jpg\0" * 100_000}
        archive.addfile(folder)
        archive.add("a/2.png")
    assert members("x.tar") == [("a/2.png", Path("a/2.png").read_bytes())]


@pytest.mark.parametrize("size", [1, 600, 3584, 20_000, 100_000])
def test_a_zeroed_member_is_a_loss_unless_the_bytes_are_those_of_joined_tars(size):
    write_tar("x.tar", {f"{number}.png": b"x" * size for number in range(41)})
    data, starts = Path("x.tar").read_bytes(), list(offsets("x.tar").values())
    for row in range(40):
        start, end = starts[row : row + 2]
        Path("bad.tar").write_bytes(data[:start] + bytes(end - start) + data[end:])
        if end % tarfile.RECORDSIZE or size > tarfile.RECORDSIZE:
            assert f"blank from byte {start:,} to {end:,}" in index("bad.tar").losses[row]


def test_a_hard_link_to_a_lost_or_refused_member_fails():
    links = {"1.png": "gone.png", "2.png": "soft.png", "3.png": "later.png", "4.png": "./0.png"}
    hard = {name: {"type": tarfile.LNKTYPE, "linkname": target} for name, target in links.items()}
    soft = {"type": tarfile.SYMTYPE, "linkname": "0.png"}
    write_tar("x.tar", {"0.png": b"x", "soft.png": soft, **hard, "later.png": b"y"})
    found = index("x.tar")
    assert {found.names[row] for row in found.refusals} == {"soft.png", "1.png", "2.png", "3.png"}


def test_the_command_reads_hard_links(device):
    os.mkdir("in")
    images = np.random.default_rng(0).integers(0, 256, (2, 5, 7), np.uint8)
    gpuproc.imwrite("in/0.png", images[0])
    gpuproc.imwrite("in/1.png", images[1])
    os.link("in/0.png", "in/2.png")
    run("tar -cf x.tar -C in 0.png 1.png 2.png")
    succeed("convert", "x.tar", "--format", "npy", "-o", "out", "--device", device)
    assert np.array_equal([np.load(f"out/{number}.npy") for number in range(3)], images[[0, 1, 0]])


def write_with_global_header(records, count):
    with tarfile.open("x.tar", "w", format=tarfile.PAX_FORMAT, pax_headers=records) as archive:
        for number in range(count):
            member = tarfile.TarInfo(f"{number:04}.png")
            member.size = 1
            archive.addfile(member, io.BytesIO(b"x"))


def comment():
    with open("x.tar", "rb") as file:
        return pax_comment(file.fileno())


@pytest.mark.parametrize("count", [0, 3000])
def test_a_global_header_is_passed_over_and_gives_its_comment(count, monkeypatch):
    text = 'é {"a": " size=3 path=b"}\n12 comment=x\n' * 30
    write_with_global_header({"before": "1", "comment": text, "after": "2"}, count)
    opened, real = [], tarfile.TarFile
    monkeypatch.setattr(tarfile, "TarFile", lambda **options: opened.append(1) or real(**options))
    assert members("x.tar") == [(f"{number:04}.png", b"x") for number in range(count)]
    assert len(opened) == 1  # For the end.
    assert comment() == text


def test_no_comment():
    for records in {}, {"other": "1"}:
        write_with_global_header(records, 1)
        assert comment() is None
    write_with_global_header({"comment": "hello"}, 1)
    data = Path("x.tar").read_bytes()
    for damaged in b"", data[:100], data[:520], b"?" + data[1:], data[:512] + b"9" + data[513:]:
        Path("x.tar").write_bytes(damaged)
        assert comment() is None
