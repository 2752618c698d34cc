"""audit on whole sets: what it prints, the files that it writes, and its inputs."""

import csv
import io
import os
import shutil
import struct
import zlib
from pathlib import Path

import imagehash
import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuproc
from tests.cli.audited import FLAGS, KEPT, audit, flags_in, lay_out_sets
from tests.cli.corpus import contents
from tests.cli.runner import records, run_cli, succeed
from tests.ops.photos import photo, texture


@pytest.fixture(autouse=True)
def pictures(here):
    lay_out_sets()


def test_json(device):
    before = contents("set")
    lines, summary = audit("set", "--against", "other", "--device", device)
    assert flags_in(lines) == FLAGS | {"a.png": ["leak"], "b_half.jpg": ["duplicate", "leak"]}
    for line in lines:
        picture = Image.open(line["input"])
        assert (line["width"], line["height"], line["phash"]) == (
            *picture.size,
            str(imagehash.phash(picture)),
        )
    counts = {"small": 1, "odd-shape": 1, "grey": 1, "duplicate": 2, "leak": 2}
    assert summary == {
        "files": 6,
        "flags": dict.fromkeys(["blank", "dark", "bright", "blurry"], 0) | counts,
        "groups": [["set/a.png", "set/b_half.jpg"], ["set/c.png", "set/d_equal.png"]],
        "leaks": [["set/a.png", "other/x.jpg"], ["set/b_half.jpg", "other/x.jpg"]],
    }
    assert contents("set") == before


def test_white_artwork_is_kept_and_its_copies_are_found(device):
    def drawn(seed, color="white"):
        picture = Image.new("RGB", (160, 128), color)
        picture.putalpha(
            texture(seed, (32, 32)).convert("L").resize(picture.size, 0).point([0] * 128 + [255] * 128)
        )
        return picture

    os.mkdir("art")
    drawn(1).save("art/a.png")
    drawn(1).reduce(2).save("art/b.png")
    drawn(2).convert("LA").save("art/c.png")
    tifffile.imwrite("art/d.tif", np.asarray(drawn(3).convert("RGBa")), extrasamples=["assocalpha"])
    drawn(4, "yellow").save("art/e.png")
    Image.alpha_composite(Image.new("RGBA", (160, 128), "white"), drawn(4, "yellow")).convert("RGB").save(
        "art/f.png"
    )
    _, summary = audit("art", "--keep-list", "keep", "--device", device)
    assert summary["groups"] == [["art/a.png", "art/b.png"], ["art/e.png", "art/f.png"]]
    assert Path("keep").read_text().split() == ["art/a.png", "art/c.png", "art/d.tif", "art/e.png"]


def test_the_devices_save_the_same_index(gpu):
    for device in "cpu", "cuda":
        succeed("audit", "set", "--index", device, "--device", device)
    assert Path("cpu").read_bytes() == Path("cuda").read_bytes()


def test_text_and_csv():
    assert succeed("audit", "set").splitlines() == [
        "set/b_half.jpg: duplicate of set/a.png",
        "set/d_equal.png: duplicate of set/c.png",
        "set/e_wide.png: small, odd-shape",
        "summary: 6 pictures, 3 to keep; 1 small, 1 odd-shape, 1 grey, 2 duplicate",
    ]
    os.rename("set/a.png", "=1+1.png")
    rows = list(
        csv.DictReader(io.StringIO(succeed("audit", "=1+1.png", "set", "--csv", "--against", "other")))
    )
    lines, _ = audit("=1+1.png", "set")
    assert [row["sharpness"] for row in rows] == [str(line["sharpness"]) for line in lines]
    cells = [rows[1][name] for name in ("flags", "duplicate_of", "leak_of")]
    assert (rows[0]["input"], *cells) == ("./=1+1.png", "duplicate leak", "./=1+1.png", "other/x.jpg")


@pytest.mark.parametrize("against", ["other", "o*r", "other.zip/other"])
def test_the_other_sets_subfolders_are_read_without_r(against):
    os.renames("other/x.jpg", "other/people/x.jpg")
    shutil.make_archive("other", "zip", base_dir="other")
    status, stdout, _ = run_cli("audit", "set/a.png", "--against", against, "--fail-on", "leak")
    assert status == 1 and "other/people/x.jpg" in stdout
    assert len(gpuproc.audit_files("set/a.png", against=against).leaks) == 1


def test_a_pattern_leaves_the_other_sets_subfolders_out():
    os.renames("set/a.png", "other/new/a.png")
    assert audit("other/new", "--against", "other/*.*")[1]["leaks"] == [["other/new/a.png", "other/x.jpg"]]


def test_a_damaged_file_is_one_failed_line(device):
    Path("set/b_cut.png").write_bytes(Path("set/a.png").read_bytes()[:900])
    status, stdout, stderr = run_cli("audit", "set", "--json", "--keep-list", "keep", "--device", device)
    *lines, _ = records(stdout)
    assert (status, stderr.count("b_cut.png"), lines[1]["status"]) == (1, 1, "failed")
    assert flags_in(lines) == FLAGS | {"b_cut.png": None}
    assert list(lines[1])[:5] == list(lines[0])[:5] and set(lines[1]) - set(lines[0]) == {"error_kind"}
    assert Path("keep").read_text().split() == [f"set/{name}" for name in KEPT]


def test_a_damaged_file_of_the_other_set_fails_the_run():
    Path("other/z.png").write_bytes(b"no picture")
    status, stdout, stderr = run_cli("audit", "set", "--against", "other")
    assert status == 1 and "other/z.png" in stderr and "set/a.png: leak of other/x.jpg" in stdout


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("dark,blurry", 0),
        ("dark,duplicate", 1),
        ("Duplicates; dark", 1),
        ("gray", 1),
        ("ugly", 2),
        ("leak", 2),
    ],
)
def test_fail_on(flags, status):
    assert run_cli("audit", "set", "--fail-on", flags, "--fail-on", "blank")[0] == status


def test_an_index_stands_for_its_set():
    succeed("audit", "other", "--index", "saved/other.idx")
    os.rename("other", "gone")
    _, summary = audit("set", "--against", "saved/other.idx", "--against", "set/d_equal.png")
    copies = ["other/x.jpg", "other/x.jpg", "set/d_equal.png", "set/d_equal.png"]
    assert summary["leaks"] == [[f"set/{name}", copy] for name, copy in zip(FLAGS, copies, strict=False)]


@pytest.mark.parametrize("pattern", ["*.idx", "{x,y}.idx", "other/*", "other/{x.jpg,y.png}"])
def test_a_pattern_may_name_indexes(pattern):
    for name in "x.jpg", "y.png":
        succeed("audit", f"other/{name}", "--index", f"{name[0]}.idx")
    found = gpuproc.audit_files(["set/a.png", "other/y.png"], against=pattern, device="cpu")
    assert (found.leaks, found.failures) == ([("set/a.png", "other/x.jpg"), ("other/y.png",) * 2], [])


def test_an_index_of_version_1_is_read():
    """Users have such files, so never change these bytes."""
    thumbnail = photo(0).convert("L").resize((32, 32), Image.Resampling.LANCZOS).tobytes()
    record = struct.pack("<4Q2i2I4BI", 1, 2, 6_000_000, 50_000, 240, 240, 200, 30_000, 0, 5, 240, 255, 0)
    data = (
        b"gpuproc index\n\0\0" + struct.pack("<3Q", 1, 1, 8) + record + thumbnail + bytes(128) + b"old.jpg\0"
    )
    Path("old.idx").write_bytes(data + struct.pack("<I", zlib.crc32(data)))
    assert audit("set/a.png", "--against", "old.idx")[1]["leaks"] == [["set/a.png", "old.jpg"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "damaged"),
        (lambda data: data[:24] + b"\xff" * 8 + data[32:], "cut short"),
        (lambda data: data[:16] + b"\x02" + data[17:], "version 2"),
        (lambda data: b"some other file\n" * 9, "not a picture, an archive, or an index"),
        (lambda data: b"", "not a picture, an archive, or an index"),
    ],
)
def test_a_bad_index_is_refused(change, message, capsys):
    gpuproc.audit_files("other", index="other.idx")
    Path("other.idx").write_bytes(change(Path("other.idx").read_bytes()))
    status, stdout, stderr = run_cli("audit", "set", "--against", "other.idx")
    assert (status, stdout) == (2, "") and message in stderr


def test_a_pipe_is_not_replaced():
    os.mkfifo("pipe")
    status, _, stderr = run_cli("audit", "set", "--keep-list", "pipe", "--overwrite")
    assert (status, Path("pipe").is_fifo()) == (2, True) and "the name of a file" in stderr


def test_a_set_grows_by_an_index_for_each_part():
    succeed("audit", "other", "--index", "first")
    assert "give a new name" in run_cli("audit", "set", "--against", "first", "--index", "first")[2]
    succeed("audit", "set", "--against", "first", "--index", "second")
    _, summary = audit("other/x.jpg", "set/c.png", "--against", "first", "--against", "second")
    assert summary["leaks"] == [["other/x.jpg"] * 2, ["set/c.png"] * 2]


@pytest.mark.parametrize(
    "arguments",
    [
        "--report old",
        "--keep-list set/a.png --overwrite",
        "--against other --index other/x.jpg --overwrite",
        "--against old --index old --overwrite",
        "--report new --keep-list new",
        "--report set/",
        "--keep-list -",
        "--overwrite",
        "--against missing",
        "--csv --json",
        "+ audit",
        "+ pyrdown -o out --skip-existing",
    ],
)
def test_nothing_is_lost_to_a_wrong_command(arguments):
    gpuproc.audit_files("other", index="old")
    before = contents(".")
    assert run_cli("audit", "set", *arguments.split())[0] == 2
    assert contents(".") == before


def test_overwrite_replaces_the_files():
    Path("keep").write_text("old")
    succeed("audit", "set", "--keep-list", "keep", "--overwrite")
    assert Path("keep").read_text().startswith("set/a.png\n")


def test_in_a_chain():
    lines, summary = audit("set", "+", "pyrdown", "-o", "halves")
    assert flags_in(lines) == FLAGS and len(os.listdir("halves")) == 6
    *lines, last = records(succeed("stats", "set", "+", "audit", "--json"))
    assert [line["findings"][1]["flags"] for line in lines] == list(FLAGS.values())
    assert last == {"summary": summary, "step": "audit"}
    stdout = succeed(
        "tile", "set/c.png", "set/d_equal.png", "--size", "64x64", "+", "audit", "--keep-list", "keep"
    )
    assert "set/d_equal.png[16_0]: duplicate of set/c.png[16_0]" in stdout
    assert Path("keep").read_text() == "set/c.png\n"


def test_maps_get_no_flags_of_pictures():
    for name in "a", "b":
        Image.new("L", (70, 70), 3).save(f"{name}.png")
    assert flags_in(audit("a.png", "b.png", "--kind", "mask")[0]) == {"a.png": [], "b.png": ["duplicate"]}


def test_the_advice_for_floats_out_of_range_works():
    texture(1).convert("F").save("levels.tif")
    assert "convert --type uint8 --from-range" in run_cli("audit", "levels.tif")[2]
    command = "convert levels.tif --type uint8 --from-range 0:255 + audit --against set/c.png -q"
    assert run_cli(*command.split())[1].startswith("levels.tif: grey, leak of set/c.png")


def test_from_python(device):
    Path("set/z.png").write_bytes(b"no picture")
    found = gpuproc.audit_files("set", against=Path("other"), device=device)
    assert found.groups == [["set/a.png", "set/b_half.jpg"], ["set/c.png", "set/d_equal.png"]]
    assert (found.kept, found["set/a.png"].flags) == (["set/c.png", "set/f_grey.png"], ("leak",))
    step = gpuproc.Audit()
    alone = gpuproc.summarize(step, gpuproc.run("set", step, device=device))
    assert (alone.groups, alone.failures) == (found.groups, found.failures) and found.failures[0][
        0
    ] == "set/z.png"


def test_on_a_cluster():
    pytest.importorskip("distributed")
    arguments = "set", "--against", "other"
    assert audit(*arguments, "--cluster", "local", "--workers", "1") == audit(*arguments)
