"""The quick scan of a tar finds what `tarfile` finds."""

import os
import random
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from gpuproc.core.errors import InputError
from gpuproc.io.archives.tar_index import index_tar
from gpuproc.io.sources.entries import OFFSET, SIZE
from tests.cli.archives import offsets, write_tar

FORMATS = [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def index(path):
    with open(path, "rb") as file:
        return index_tar(file.fileno(), os.path.getsize(path))


def files(found):
    rows = zip(found.names, found.table[:, OFFSET].tolist(), found.table[:, SIZE].tolist(), strict=True)
    return [row for at, row in enumerate(rows) if at not in found.refusals]


def expected(path):
    with tarfile.open(path) as archive:
        return [(each.name, each.offset_data, each.size) for each in archive if each.isreg()]


def mixture(count, format):
    draw, members = random.Random(count), {}
    for number in range(count):
        folders = [
            "",
            "a/",
            "é/",
            "deep/" * 25,
            "\udcff/",
            *["x" * 700 + "/"] * (format != tarfile.USTAR_FORMAT),
        ]
        other = draw.choice([{"type": tarfile.DIRTYPE}, {"type": tarfile.SYMTYPE, "linkname": "a"}])
        content = other if draw.random() < 0.05 else bytes(draw.choice([0, 1, 511, 512, 513, 3000]))
        members[f"{draw.choice(folders)}{number}.png"] = content
    return members


@pytest.mark.parametrize("format", FORMATS)
def test_it_agrees_with_tarfile(format):
    write_tar("a.tar", mixture(600, format), format, mtime=1.5 if format == tarfile.PAX_FORMAT else 1)
    found = index("a.tar")
    assert files(found) == expected("a.tar")
    assert found.refusals and not found.losses


@pytest.mark.parametrize("format", FORMATS)
def test_ordinary_members_are_not_left_to_tarfile(format, monkeypatch):
    names = [f"{'long/' * 25 * (number % 2)}{number}.jpg" for number in range(5000)]
    write_tar(
        "a.tar",
        {"d": {"type": tarfile.DIRTYPE}} | dict.fromkeys(names, b"x"),
        format,
        mtime=1.5 if format == tarfile.PAX_FORMAT else 1,
    )
    opened, real = [], tarfile.TarFile
    monkeypatch.setattr(tarfile, "TarFile", lambda **options: opened.append(1) or real(**options))
    assert index("a.tar").names == names
    assert len(opened) == 1  # For the end.


@pytest.mark.parametrize("format", ["gnu", "oldgnu", "posix", "ustar", "v7"])
def test_what_the_tar_program_writes(format):
    if not shutil.which("tar") or b"GNU" not in subprocess.check_output(["tar", "--version"]):
        pytest.skip("needs GNU tar")
    Path("in/sub").mkdir(parents=True)
    for number in range(40):
        Path("in", "sub" * (number % 2), f"{number}.png").write_bytes(b"x" * 100 * number)
    subprocess.run(["tar", "-cf", "a.tar", f"--format={format}", "in"], check=True)
    assert files(index("a.tar")) == expected("a.tar") and len(expected("a.tar")) == 40
    if format in ("gnu", "posix"):
        with open("holes.png", "wb") as file:
            for place in range(1, 40):
                os.pwrite(file.fileno(), b"x", place << 20)
        subprocess.run(["tar", "-cSf", "b.tar", f"--format={format}", "holes.png", "in"], check=True)
        found = index("b.tar")
        assert files(found)[-40:] == expected("b.tar")[-40:] and not found.losses
        assert found.names[0] == "holes.png" and "sparse" in found.refusals[0]


@pytest.mark.parametrize("format", FORMATS[1:])
def test_a_member_of_over_8_gib(format):
    huge, after = tarfile.TarInfo("huge.tif"), tarfile.TarInfo("after.png")
    huge.size = 9 << 30
    with open("a.tar", "wb") as file:
        file.write(huge.tobuf(format))
        file.seek(huge.size, os.SEEK_CUR)
        file.write(after.tobuf(format) + bytes(1024))
    assert files(index("a.tar")) == expected("a.tar") and len(expected("a.tar")) == 2


@pytest.mark.parametrize("format", FORMATS)
def test_every_cut_is_a_loss_and_keeps_the_whole_members(format):
    write_tar("a.tar", mixture(12, format), format)
    whole, data = expected("a.tar"), Path("a.tar").read_bytes()
    for size in range(whole[0][1] + 512, whole[-1][1] + whole[-1][2] + 1, 128):
        Path("cut.tar").write_bytes(data[:size])
        found = index("cut.tar")
        assert files(found) == [each for each in whole if each[1] + each[2] <= size]
        assert "cut short" in found.losses[len(found.names)]


def test_a_damaged_header_loses_only_its_member():
    write_tar("a.tar", {f"{number}.png": b"x" * 600 for number in range(9)})
    whole, data, start = expected("a.tar"), Path("a.tar").read_bytes(), offsets("a.tar")["4.png"]
    for place in range(start, start + 512):
        damaged = bytearray(data)
        damaged[place] ^= 0x11
        Path("bad.tar").write_bytes(damaged)
        found = index("bad.tar")
        if found.losses:
            assert files(found) == whole[:4] + whole[5:]
            assert f"from byte {start:,} to {start + 1536:,}, after 3.png" in found.losses[4]
        else:
            assert files(found) == whole and place - start == 155  # After the checksum's NUL.


def test_zeros_in_place_of_members_are_a_loss():
    write_tar("a.tar", {f"{number}.png": b"x" * 600 for number in range(9)})
    data = Path("a.tar").read_bytes()
    Path("hole.tar").write_bytes(data[:1536] + bytes(3072) + data[4608:])
    Path("unfinished.tar").write_bytes(data[:1536] + bytes(3 << 20))
    assert (
        len(index("hole.tar").names) == 7 and "blank from byte 1,536 to 4,608" in index("hole.tar").losses[1]
    )
    assert "blank from byte 1,536 to its end" in index("unfinished.tar").losses[1]


def test_mutated_archives_never_raise_or_lead_outside_the_file():
    draw = random.Random(0)
    for format in FORMATS:
        write_tar("a.tar", mixture(10, format), format)
        data, starts = Path("a.tar").read_bytes(), list(offsets("a.tar").values())
        for _ in range(150):
            damaged, start = bytearray(data), draw.choice(starts)
            place = start + draw.choice([0, 124, 124, 125, 135, 156, 257, 345, 512, 513])
            damaged[place] = draw.choice(b"-0127xLSKg\0\x80\xff")
            damaged[start + 148 : start + 156] = b" " * 8
            damaged[start + 148 : start + 155] = b"%06o\0" % sum(damaged[start : start + 512])
            Path("bad.tar").write_bytes(damaged)
            assert all(0 <= size <= len(data) - offset for _, offset, size in files(index("bad.tar")))


@pytest.mark.parametrize("data", [b"", b"short", b"<html>" * 500])
def test_what_is_no_tar(data):
    Path("a.tar").write_bytes(data)
    with pytest.raises(InputError, match="not a tar archive"):
        index("a.tar")
