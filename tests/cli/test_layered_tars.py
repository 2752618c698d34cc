"""Compressed tars, tars inside tars, and brace patterns."""

import bz2
import gzip
import lzma
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
import zstandard

from gpuproc.io.sources import streams
from tests.cli.archives import picture, pictures, read_tar, samples, write_tar
from tests.cli.runner import records, run_cli, succeed
from tests.cli.tables import pixels

pytestmark = pytest.mark.usefixtures("here")

COPY = "convert", "--format", "png"
COMPRESSORS = {
    "tar.gz": gzip.compress,
    "tar.zst": zstandard.ZstdCompressor(write_checksum=True).compress,
    "tar.bz2": bz2.compress,
    "tar.xz": lzma.compress,
}


def tar_bytes(members, **options):
    write_tar("scratch", members, **options)
    data = Path("scratch").read_bytes()
    os.remove("scratch")
    return data


def outcomes(*inputs):
    _, stdout, _ = run_cli("minmax", *inputs, "--json", "--device", "cpu")
    return {each["input"]: each.get("error") for each in records(stdout)}


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_a_compressed_tar_gives_what_the_plain_one_does(ending, device):
    members = samples(7) | {"s/link.png": {"type": tarfile.LNKTYPE, "linkname": "s/002.png"}}
    data = tar_bytes(members | pictures("n" * 150 + ".png"), format=tarfile.PAX_FORMAT)
    Path("a.tar").write_bytes(data)
    # In two parts, as parallel compressors write it.
    Path(f"b.{ending}").write_bytes(COMPRESSORS[ending](data[:5000]) + COMPRESSORS[ending](data[5000:]))
    for name, output in ("a.tar", "plain.tar"), (f"b.{ending}", "out.tar"):
        succeed("pyrdown", name, "-o", output, "--shuffle", "--device", device)
    assert list(read_tar("out.tar").items()) == list(read_tar("plain.tar").items())
    assert len(read_tar("out.tar")) == 23


def test_compression_is_told_from_the_content():
    write_tar("a.tar", pictures("a.png"), mode="w:gz")
    write_tar("b.tar.gz", pictures("b.png"))
    assert outcomes("a.tar", "b.tar.gz") == {"a.tar/a.png": None, "b.tar.gz/b.png": None}


@pytest.mark.parametrize("ending", ["tar.gz", "tar.zst", "tar.xz"])
def test_a_cut_keeps_the_earlier_members_and_is_reported(ending):
    members = {f"{at}.bmp": picture(at, ".bmp", (200, 200, 3)) for at in range(6)}
    packed = COMPRESSORS[ending](tar_bytes(members))
    Path(f"a.{ending}").write_bytes(packed[: len(packed) * 3 // 5])
    status, _, stderr = run_cli(*COPY, f"a.{ending}", "-o", "out")
    assert status == 1 and "cut short" in stderr
    kept = sorted(Path("out").glob("*.png"))
    assert 2 <= len(kept) <= 3
    for path in kept:
        assert np.array_equal(pixels(path.read_bytes()), pixels(members[f"{path.stem}.bmp"]))


def test_a_missing_checksum_is_reported():
    Path("a.tgz").write_bytes(gzip.compress(tar_bytes(pictures("a.png")))[:-8])
    assert "cut short before its gzip checksum" in outcomes("a.tgz")["a.tgz"]


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_a_flipped_bit_never_gives_wrong_bytes(ending):
    from gpuproc.io.archives.contents import open_archive
    from gpuproc.io.sources.source import Source

    random = np.random.default_rng(0)
    members = {f"{at}.bin": random.integers(20, size=1500, dtype=np.uint8).tobytes() for at in range(3)}
    packed, reported = COMPRESSORS[ending](tar_bytes(members)), 0
    for place in range(10, len(packed), 23):
        damaged = bytearray(packed)
        damaged[place] ^= 1 << place % 8
        Path(path := f"{place}.{ending}").write_bytes(damaged)
        found = open_archive(path, lambda _: False)
        reported += bool(found.losses)
        assert found.losses or found.names == list(members)
        for name, entry in zip(found.names, found.entries, strict=False):
            assert entry.refusal or Source(name, entry).read(9999) == members[name], place
    assert reported > len(packed) // 25


def test_a_tar_that_inflates_without_end_is_refused_early(monkeypatch):
    header = tarfile.TarInfo("a.png")
    header.size = 1 << 40
    zeros = zstandard.compress(bytes(16 << 20))
    Path("a.tar.zst").write_bytes(zstandard.compress(header.tobuf()) + zeros * 4096)
    pieces, advance = [], streams.Inflated._advance
    monkeypatch.setattr(streams.Inflated, "_advance", lambda *given: pieces.append(1) or advance(*given))
    assert "more than 200 times its size" in outcomes("a.tar.zst")["a.tar.zst"]
    assert len(pieces) < 1500  # Of 262,144.


@pytest.mark.parametrize(("outer", "inner"), [("tar", "tar"), ("tar.gz", "tar"), ("tar", "tar.zst")])
def test_each_inner_tar_is_a_class(outer, inner, device):
    def packed(ending, members):
        return COMPRESSORS.get(ending, bytes)(tar_bytes(members))

    classes = {"n02": pictures("./c.png"), "n01": pictures("a.png", "b.png")}
    members = {f"{name}.{inner}": packed(inner, own) for name, own in classes.items()}
    Path(f"train.{outer}").write_bytes(packed(outer, members))
    succeed(*COPY, f"train.{outer}", "--classes", "folders", "-o", "out.tar", "--device", device)
    written = read_tar("out.tar")
    assert Path("classes.txt").read_text() == "n01\nn02\n"
    assert [written[f"{key}.cls"] for key in ("n01/a", "n01/b", "n02/c")] == [b"0", b"0", b"1"]
    assert np.array_equal(pixels(written["n01/b.png"]), pixels(classes["n01"]["b.png"]))


def test_damage_stays_inside_its_inner_tar():
    cut = tar_bytes(pictures("a.png", "b.png"))[:4000]
    write_tar("t.tar", {"x.tar": cut, "y.tar": b"junk" * 200, "z.tar": tar_bytes(pictures("c.png"))})
    _, stdout, _ = run_cli("minmax", "t.tar", "--json")
    lines = [(each["input"], each.get("error") or "") for each in records(stdout)]
    assert [name for name, error in lines if not error] == ["t.tar/x/a.png", "t.tar/z/c.png"]
    assert "the archive ends after" in dict(lines)["t.tar/x/b.png"]
    assert "in x.tar: the archive is cut short" in stdout and "in y.tar: this is not a tar" in stdout


def test_nesting_has_a_limit():
    data = tar_bytes(pictures("a.png"))
    for depth in range(2, 6):
        data = tar_bytes({"i.tar": data})
        Path(f"{depth}.tar").write_bytes(data)
    Path("twice.tgz").write_bytes(gzip.compress(tar_bytes({"i.tgz": gzip.compress(data)})))
    found = outcomes("4.tar", "5.tar", "twice.tgz")
    assert found["4.tar/i/i/i/a.png"] is None
    assert "nested more than 4 deep" in found["5.tar/i/i/i/i.tar"]
    assert "unpack the outer one" in found["twice.tgz"]


def test_a_tar_that_is_a_field_of_a_sample_is_copied():
    inner = tar_bytes(pictures("x.png"))
    write_tar("a.tar", pictures("0.png") | {"0.tar": inner})
    succeed(*COPY, "a.tar", "-o", "out.tar")
    assert read_tar("out.tar")["0.tar"] == inner


def test_braces_are_expanded_and_a_missing_name_fails():
    for name in "s-08", "s-09", "s-11", "val":
        write_tar(f"{name}.tar", pictures(f"{name}.png"))
    found = outcomes("{s-{08..11},v*}.tar")
    assert list(found) == [
        "s-08.tar/s-08.png",
        "s-09.tar/s-09.png",
        "s-10.tar",
        "s-11.tar/s-11.png",
        "val.tar/val.png",
    ]
    assert [name for name, error in found.items() if error] == ["s-10.tar"]


def test_a_name_with_braces_is_not_a_pattern():
    os.mkdir("{a,b}")
    for name in "{1..2}.png", "{a,b}/0.png", "{a,b}/1.png", "x{.png":
        Path(name).write_bytes(picture())
    assert outcomes("{1..2}.png", "{a,b}/{0,1}.png", "x{*") == dict.fromkeys(
        ["{1..2}.png", "{a,b}/0.png", "{a,b}/1.png", "x{.png"]
    )


@pytest.mark.parametrize("pattern", ["{0..99999999999999}.tar", "{x," + "{a,b}" * 60 + "}", "{a..z}" * 4])
def test_a_pattern_past_the_limit_is_refused(pattern):
    status, _, stderr = run_cli("minmax", pattern)
    assert status == 2 and "more than 100,000 names" in stderr
