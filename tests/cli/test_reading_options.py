"""--frame, --bands, --no-orient and --strict, slack, names that lie, and the kinds of error."""

import csv
import io
import tarfile

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import gpuproc
from tests.cli.runner import records, run_cli, succeed
from tests.codecs.files import by_pillow, chunk, exif_block, noise, photograph

PAGES = [noise(1, "u2", 9, 11) // (page + 1) for page in range(3)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def save_pages(path):
    with tifffile.TiffWriter(path) as file:
        for page in PAGES:
            file.write(page, compression="zlib")


def with_bad_text(png, at):
    spoiled = chunk(b"tEXt", b"Title\0a")[:-4] + b"\0\0\0\0"
    return png[:at] + spoiled + png[at:]


SLACK = {
    "early.png": lambda image: with_bad_text(by_pillow(image, "PNG"), 33),
    "late.png": lambda image: with_bad_text(by_pillow(image, "PNG"), -12),
    "padded.jpg": lambda image: by_pillow(image, "JPEG")[:-2] + b"\x01" * 40 + b"\xff\xd9",
    "long.ppm": lambda image: by_pillow(image, "PPM") + b"junk",
}


def test_the_advice_to_choose_a_frame_works(folder, device):
    save_pages(folder / "scan.tif")
    status, _, stderr = run_cli("pyrdown", "in", "-o", "out", "--device", device)
    assert status == 1 and "from 0 to 2 with --frame" in stderr
    succeed("convert", "in", "-o", "out", "--frame", 2, "--device", device)
    np.testing.assert_array_equal(tifffile.imread("out/scan.tif"), PAGES[2])


def test_all_frames_get_an_output_each(folder, device, tmp_path):
    save_pages(folder / "scan.tif")
    Image.fromarray(PAGES[0]).save(folder / "still.png")
    (folder / "torn.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    status, stdout, _ = run_cli("convert", "in", "-o", "out", "--frame", "all", "--json", "--device", device)
    assert status == 1
    assert [(each["input"], each.get("frame"), each["outputs"]) for each in records(stdout)] == [
        *[("in/scan.tif", page, [f"out/scan_F000{page}.tif"]) for page in range(3)],
        ("in/still.png", 0, ["out/still_F0000.png"]),
        ("in/torn.png", None, []),
    ]
    for number, page in enumerate(PAGES):
        np.testing.assert_array_equal(tifffile.imread(f"out/scan_F000{number}.tif"), page)
    (tmp_path / "out/scan_F0001.tif").unlink()
    resumed = gpuproc.run(
        "in/scan.tif", gpuproc.Convert(), "out", frame="all", existing="skip", device=device
    )
    assert [(each.frame, each.status) for each in resumed] == [(0, "skipped"), (1, "ok"), (2, "skipped")]


def test_all_frames_are_measured_loaded_sharded_and_packed(folder):
    save_pages(folder / "scan.tif")
    lines = succeed("minmax", "in", "--frame", "all", "--csv").splitlines()[1:]
    assert [row[0] for row in csv.reader(lines)] == [f"in/scan.tif[{page}]" for page in range(3)]
    with tarfile.open("in.tar", "w") as archive:
        archive.add("in/scan.tif", "scan.tif")
    loaded = [image for _, image in gpuproc.load("in.tar", frame="all", device="cpu")]
    np.testing.assert_array_equal(loaded, PAGES)
    for shard in "0/2", "1/2":
        succeed("convert", "in", "-o", "out", "--frame", "all", "--shard", shard)
    np.testing.assert_array_equal([tifffile.imread(f"out/scan_F000{page}.tif") for page in range(3)], PAGES)
    succeed("convert", "in.tar", "-o", "out.tar", "--frame", "all")
    with tarfile.open("out.tar") as archive:
        packed = [tifffile.imread(io.BytesIO(archive.extractfile(each).read())) for each in archive]
    np.testing.assert_array_equal(packed, PAGES)


def test_a_frame_s_output_never_replaces_an_input(folder):
    save_pages(folder / "scan.tif")
    save_pages(folder / "scan_F0001.tif")
    status, _, stderr = run_cli("convert", "in", "-o", "in", "--frame", "all", "--overwrite")
    assert status == 2 and "scan_F0001.tif" in stderr


def test_bands_are_the_input_s_and_not_its_mask_s(folder, device):
    bands = np.random.default_rng(0).integers(0, 60000, (9, 11, 7), np.uint16)
    tifffile.imwrite(folder / "scene.tif", bands, photometric="minisblack", planarconfig="contig")
    status, _, stderr = run_cli("pyrdown", "in", "-o", "out", "--device", device)
    assert status == 1 and "--bands" in stderr
    succeed("convert", "in", "-o", "out", "--bands", "6, 2,1", "--device", device)
    np.testing.assert_array_equal(tifffile.imread("out/scene.tif"), bands[..., [6, 2, 1]])
    Image.fromarray(np.eye(9, 11, dtype=np.uint8)).save("mask.png")
    (found,) = records(
        succeed("minmax", "in", "--bands", 5, "--mask", "mask.png", "--json", "--device", device)
    )
    assert found["channels"][0]["max"] == bands[..., 5].diagonal().max()


@pytest.mark.parametrize(
    "option", ["--frame=-1", "--frame=last", "--bands=0,1,2,3,4", "--bands=r", "--bands="]
)
def test_a_bad_choice_is_a_usage_error(option):
    status, _, stderr = run_cli("minmax", "in", option)
    assert status == 2 and option.partition("=")[0] in stderr


@pytest.mark.parametrize("plugin", ["JPEG", "PNG"])
def test_no_orient_keeps_the_stored_grid(folder, device, plugin):
    (path := folder / f"a.{plugin.lower()}").write_bytes(by_pillow(photograph(), plugin, exif=exif_block(6)))
    succeed("convert", path, "-o", "stored.npy", "--no-orient", "--device", device)
    succeed("convert", path, "-o", "upright.npy", "--device", device)
    np.testing.assert_array_equal(np.load("stored.npy"), Image.open(path))
    np.testing.assert_array_equal(np.load("upright.npy"), ImageOps.exif_transpose(Image.open(path)))


@pytest.mark.parametrize("name", SLACK)
def test_slack_draws_a_warning_and_fails_under_strict(folder, device, name):
    (folder / name).write_bytes(SLACK[name](photograph()))
    arguments = "convert", "in", "--format", "npy", "--json", "--device", device
    (record,) = records(succeed(*arguments, "-o", "out"))
    assert len(record["warnings"]) == 1
    clean = Image.open(io.BytesIO(by_pillow(photograph(), "JPEG"))) if "jpg" in name else photograph()
    np.testing.assert_array_equal(np.load(record["outputs"][0]), clean)
    status, stdout, _ = run_cli(*arguments, "-o", "strict", "--strict")
    assert status == 1 and records(stdout)[0]["error_kind"] == "damaged"


def test_a_companion_s_slack_is_named_for_every_input(folder, device, tmp_path):
    for name in "ab":
        Image.fromarray(noise(1)).save(folder / f"{name}.png")
    (tmp_path / "mask.png").write_bytes(SLACK["late.png"](noise(1)))
    found = records(succeed("minmax", "in", "--mask", "mask.png", "--json", "--device", device))
    assert [[warning[:10] for warning in each["warnings"]] for each in found] == [["mask.png: "]] * 2


def test_a_name_that_lies_keeps_its_content_s_type_unless_one_is_asked_for(folder, device):
    (folder / "alpha.jpg").write_bytes(by_pillow(noise(4), "PNG"))
    (folder / "opaque.jpg").write_bytes(by_pillow(noise(3), "PNG"))
    alpha, opaque = records(
        succeed("crop", "in", "--size", "19x13", "-o", "out", "--json", "--device", device)
    )
    assert "PNG file named .jpg" in alpha["warnings"][0] and not opaque["warnings"]
    assert [Image.open(f"out/{name}.jpg").format for name in ("alpha", "opaque")] == ["PNG", "JPEG"]
    np.testing.assert_array_equal(Image.open("out/alpha.jpg"), noise(4))
    for asking in ("-o", "asked", "--format", "jpg"), ("-o", "asked.jpg"):
        status, _, stderr = run_cli("convert", "in/alpha.jpg", *asking, "--device", device)
        assert status == 1 and "JPEG cannot hold" in stderr


def test_each_failure_has_its_kind(folder, device, tmp_path):
    good = by_pillow(noise(1), "PNG")
    files = {
        "damaged": good[:-40],
        "exists": good,
        "limit": by_pillow(noise(1, height=40, width=40), "PNG"),
        "unsupported": b"%PDF-1.7" + bytes(50),
    }
    for kind, data in files.items():
        (folder / f"{kind}.png").write_bytes(data)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/exists.png").touch()
    options = "--json", "--max-pixels", 1000, "--device", device
    stdout = run_cli("pyrdown", "in", "io.png", "-o", "out", *options)[1]
    assert [each["error_kind"] for each in records(stdout)] == [*files, "io"]
    for mask, kind in ("in/limit.png", "mismatch"), ("in/damaged.png", "damaged"):
        (record,) = records(
            run_cli("minmax", "in/exists.png", "--mask", mask, "--json", "--device", device)[1]
        )
        assert record["error_kind"] == kind
    (tmp_path / "none").mkdir()
    for kind, *command in [
        ("mismatch", "reproject", "--calib", "none", "-o", "cloud.ply"),
        ("mismatch", "score", "--truth", "in/limit.png"),
        ("mismatch", "crop", "--size", "9x9", "--at", "15,0", "-o", "part.png"),
        ("limit", "resize", "--factor", 9, "--max-pixels", 1000, "-o", "large.png"),
    ]:
        stdout = run_cli(*command, "in/exists.png", "--json", "--device", device)[1]
        assert records(stdout)[0]["error_kind"] == kind
    with pytest.raises(gpuproc.InputError) as caught:
        list(gpuproc.load("in/damaged.png", device=device))
    assert caught.value.kind == "damaged"


def test_an_archive_s_failures_have_kinds(folder, tmp_path):
    (folder / "a.png").write_bytes(by_pillow(noise(3, height=40), "PNG"))
    with tarfile.open("in.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        archive.add("in/a.png", "../a.png")
        archive.add("in/a.png", "b.png")
    data = (tmp_path / "in.tar").read_bytes()
    (tmp_path / "cut.tar").write_bytes(data[: data.rindex(b"IDAT")])
    for flags in (), ("--dry-run",):
        stdout = run_cli("minmax", "cut.tar", "--json", *flags)[1]
        assert [each["error_kind"] for each in records(stdout)] == ["unsupported", "damaged", "damaged"]


def test_frames_stay_in_the_sample_that_has_their_label(folder):
    save_pages(folder / "7.tif")
    (folder / "7.cls").write_text("3")
    with tarfile.open("in.tar", "w") as archive:
        archive.add("in", "")
    succeed("convert", "in.tar", "--frame", "all", "--pack", 1, "-o", "shards")
    with tarfile.open("shards/shard-000000.tar") as shard:
        assert shard.getnames() == ["7.cls", "7.F0000.tif", "7.F0001.tif", "7.F0002.tif"]


def test_the_advice_on_a_mask_of_several_pages_works(folder):
    save_pages("masks.tif")
    tifffile.imwrite("in/a.tif", PAGES[0])
    status, _, stderr = run_cli("minmax", "in", "--mask", "masks.tif")
    assert status == 1 and "--frame (in Python, frame=), in a gpuproc convert of its own" in stderr
    succeed("convert", "masks.tif", "--frame", 1, "-o", "mask.tif")
    (found,) = records(succeed("minmax", "in", "--mask", "mask.tif", "--json"))
    assert found["channels"][0]["count"] == np.count_nonzero(PAGES[1])
