"""audit's keep list: masks stay or go with their pictures, and other commands can read it."""

import os
import tarfile
import zipfile
from pathlib import Path

import pytest
from PIL import Image

import gpuproc
from tests.cli.audited import FLAGS, KEPT, audit, flags_in, lay_out_sets
from tests.cli.runner import run_cli, succeed
from tests.ops.photos import texture


@pytest.fixture(autouse=True)
def pictures(here):
    lay_out_sets()


def test_a_run_that_stops_early_writes_no_list():
    Path("set/b_cut.png").write_bytes(b"no picture")
    status, _, stderr = run_cli("audit", "set", "--fail-fast", "--keep-list", "keep")
    assert status == 1 and "not written: keep" in stderr and not os.path.exists("keep")


def lay_out_samples(picture, mask):
    """Picture 2 is a copy of 0, and 3 is blank. The masks are empty, but for those of these two."""
    for number, made in enumerate(
        (texture(1), texture(2), texture(1), Image.new("RGB", (80, 64)), texture(3))
    ):
        ids = texture(10 + number).convert("L") if number in (2, 3) else Image.new("L", (80, 64))
        for name, image in (picture, made), (mask, ids):
            path = Path("data", name.format(number))
            path.parent.mkdir(parents=True, exist_ok=True)
            image.save(path)


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("{}.jpg", "{}.seg.png"),
        ("{}.jpg", "{}.depth.png"),
        ("{}.jpg", "{}_mask.png"),
        ("{}.jpg", "{}_panoptic.png"),
        ("{}.jpg", "{}.obj_map.png"),
        ("{}.jpg", "masks/{}.png"),
        ("images/{}.jpg", "masks/{}.png"),
        ("images/{}.tif", "masks/{}.tif"),
        ("segmentation/images/{}/0.jpg", "segmentation/labels/{}/0.png"),
        ("{}/originals/0.jpg", "{}/masks/0.png"),
        ("train/{}.jpg", "train_masks/{}_mask.png"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png"),
        ("image_2/00000{}_10.png", "obj_map/00000{}_10.png"),
        ("leftImg8bit/val/ulm_{}_leftImg8bit.png", "gtFine/val/ulm_{}_gtFine_labelIds.png"),
    ],
)
def test_a_mask_is_kept_if_its_picture_is(picture, mask):
    lay_out_samples(picture, mask)
    _, stdout, stderr = run_cli("audit", "data", "-r", "--keep-list", "keep")
    expected = sorted("data/" + name.format(number) for name in (picture, mask) for number in (0, 1, 4))
    assert sorted(Path("keep").read_text().split()) == expected
    assert "6 to keep" in stdout and "--keep-list" not in stderr


@pytest.mark.parametrize("folder", ["images", "originals"])
def test_a_damaged_file_takes_its_whole_sample_off_the_list(folder):
    lay_out_samples(folder + "/{}.png", "masks/{}.png")
    for name in f"{folder}/1.png", "masks/4.png":
        Path("data", name).write_bytes(b"no picture")
    assert sorted(gpuproc.audit_files("data", recursive=True).kept) == sorted(
        [f"data/{folder}/0.png", "data/masks/0.png"]
    )


def test_a_member_is_not_blank_and_its_picture_is_no_copy_of_it():
    for folder in "gt", "images":
        os.mkdir(folder)
    truths = texture(1), texture(2), Image.new("L", (80, 64))
    for name, truth, picture in zip(
        "abc", truths, (texture(1), texture(2).convert("L"), texture(3)), strict=True
    ):
        truth.save(f"gt/{name}.png")
        picture.save(f"images/{name}.png")
    found = gpuproc.audit_files(["gt", "images"])
    assert (len(found.kept), found["gt/c.png"].flags) == (6, ())


def test_a_class_named_mask_holds_pictures():
    lay_out_samples("cat/{}.jpg", "mask/{}.jpg")
    kept = gpuproc.audit_files("data", recursive=True).kept
    assert kept == [f"data/{name}.jpg" for name in ("cat/0", "cat/1", "cat/4", "mask/2", "mask/3")]


def test_masks_with_no_picture_draw_a_notice():
    lay_out_samples("images/{}.jpg", "masks/other{}.png")
    assert (
        "5 maps alone, such as data/masks/other0.png"
        in run_cli("audit", "data", "-r", "--keep-list", "keep")[2]
    )


@pytest.mark.parametrize(("mask", "source"), [("{}.seg.png", ".seg.png"), ("masks/{}.png", "../masks")])
def test_a_list_of_pictures_alone_gets_its_masks_later(mask, source, monkeypatch):
    for folder in "data/masks", "data/images":
        os.makedirs(folder)
    for number, seed in enumerate((1, 2, 1)):
        texture(seed).save(f"data/{'images/' * ('/' in mask)}{number}.jpg")
        Image.new("L", (80, 64)).save("data/" + mask.format(number))
    monkeypatch.chdir(next(Path("data").rglob("*.jpg")).parent)
    succeed("audit", ".", "--include", "*.jpg", "--keep-list", "keep")
    succeed("resize", "--files-from", "keep", "--shorter", 32, "--with", f"mask={source}", "-o", "clean")
    made = sorted(path.name[0] + path.suffix for path in Path("clean").rglob("*.*"))
    assert made == ["0.jpg", "0.png", "1.jpg", "1.png"]


def pack(name):
    """The set with a caption for each picture, as an archive or a table."""
    for picture in FLAGS:
        Path("set", picture).with_suffix(".txt").write_text(picture)
    if name.endswith(".parquet"):
        pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        cells = [{"bytes": Path("set", each).read_bytes(), "path": each} for each in FLAGS]
        parquet.write_table(pa.table({"image": cells, "txt": list(FLAGS)}), name)
        return
    is_zip = name.endswith(".zip")
    with (
        zipfile.ZipFile(name, "w")
        if is_zip
        else tarfile.open(name, "w:gz" if "gz" in name else "w") as archive
    ):
        for each in sorted(os.listdir("set")):
            (archive.write if is_zip else archive.add)(f"set/{each}", f"in/{each}")


@pytest.mark.parametrize("name", ["set.tar", "set.tar.gz", "set.zip", "set.parquet"])
def test_the_keep_list_of_an_archive_feeds_other_commands(name):
    pack(name)
    lines, _ = audit(name, "--keep-list", "keep")
    assert flags_in(lines) == FLAGS
    succeed("crop", "--files-from", "keep", "--size", "8x8", "-o", "clean.tar")
    with tarfile.open("clean.tar") as archive:
        assert [archive.extractfile(each).read().decode() for each in archive if ".txt" in each.name] == KEPT
        assert [os.path.basename(each) for each in archive.getnames() if ".png" in each] == KEPT
    kept = Path("keep").read_text().split()[::-1]
    results = list(gpuproc.run([kept[0], f"{name}/missing.png", *kept[1:]], gpuproc.Audit()))
    assert [each.channels and each.channels.phash for each in results] == [
        lines[5]["phash"], None, lines[2]["phash"], lines[0]["phash"]
    ]  # fmt: skip


def test_the_keep_list_of_two_equal_tables_names_rows_of_the_first():
    for name in "one.parquet", "two.parquet":
        pack(name)
    succeed("audit", "one.parquet", "two.parquet", "--keep-list", "keep")
    assert [line["flags"] for line in audit("--files-from", "keep")[0]] == [[], [], ["grey"]]


@pytest.mark.parametrize("name", ["#1.png", ' "x", y.png', "two\nlines.png", os.fsdecode(b"\xff.png")])
def test_the_keep_list_holds_any_name(name):
    os.rename("set/a.png", name)
    _, _, stderr = run_cli("audit", name, "set/c.png", "--keep-list", "keep")
    lines, _ = audit("--files-from", "keep", *["-0"] * ("give -0" in stderr))
    assert [os.path.normpath(line["input"]) for line in lines] == [name, "set/c.png"]


def test_beside_shuffled_shards():
    succeed("audit", "set", "--keep-list", "keep", "+", "pyrdown", "--pack", 2, "--shuffle", "-o", "shards")
    kept = sorted(os.path.basename(name) for name in Path("keep").read_text().split())
    assert kept in (KEPT, ["a.png", "d_equal.png", "f_grey.png"])
