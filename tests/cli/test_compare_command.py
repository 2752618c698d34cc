"""compare on files: limits, pairing, what lacks on either side, and pictures."""

import csv
import io
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuproc
from tests.cli.runner import records, run_cli, succeed
from tests.ops.test_compare import expected_of, random_pair
from tests.stereo.frames import read_image, save

pytestmark = pytest.mark.usefixtures("here")
COMPARE = "compare", "ours", "--to", "theirs"
FIGURES = "psnr", "ssim", "max_diff", "differing"


def lay_out():
    """a and c are equal, and b is not."""
    pairs = [random_pair((9, 11 + seed, 3), seed=seed) for seed in range(3)]
    for name, (image, other) in zip("abc", pairs, strict=True):
        save(f"ours/{name}.png", image)
        save(f"theirs/{name}.png", other if name == "b" else image)
    return pairs[1]


def outcome(*line):
    """The exit status, and each file's record by its name."""
    status, stdout, _ = run_cli(*line, "--json")
    return status, {os.path.basename(each["input"]): each for each in records(stdout) if "input" in each}


def statuses(*line):
    status, found = outcome(*line)
    return status, {name: record["status"] for name, record in found.items()}


ONE_DIFFERS = 1, {"a.png": "ok", "b.png": "failed", "c.png": "ok"}


def test_any_difference_fails_and_keeps_its_figures_and_its_picture(device):
    pair = lay_out()
    status, found = outcome(*COMPARE, "-o", "diffs", "--device", device)
    assert status == 1
    assert [found["a.png"][name] for name in ("status", *FIGURES)] == ["ok", "inf", 1, 0, 0]
    failed = found["b.png"]
    assert [failed[name] for name in FIGURES] == pytest.approx(expected_of(*pair), abs=1e-6)
    assert (failed["status"], failed["outputs"], failed["error_kind"]) == (
        "failed",
        ["diffs/b.png"],
        "mismatch",
    )
    np.testing.assert_array_equal(read_image("diffs/b.png").any(axis=2), (pair[0] != pair[1]).any(axis=2))
    assert not read_image("diffs/a.png").any()


def test_each_limit_sets_the_exit_status_and_its_end_is_included():
    psnr, ssim, most, _ = expected_of(*lay_out())
    limits = ("--min-psnr", psnr - 1e-6, 2e-6), ("--min-ssim", ssim - 1e-5, 2e-5), ("--max-diff", most, -1)
    for (flag, limit, step), words in zip(
        limits, ("its PSNR is", "its SSIM is", "which is above"), strict=True
    ):
        succeed(*COMPARE, flag, limit)
        status, _, stderr = run_cli(*COMPARE, flag, limit + step)
        assert (
            status == 1 and "ours/b.png: it" in stderr and words in stderr and "3 files, 1 failed" in stderr
        )
    assert run_cli(*COMPARE, "--min-psnr", 1, "--max-diff", 1)[0] == 1


def test_a_pair_too_small_for_ssim_does_not_pass_its_limit():
    save("a.png", np.uint8([[1]]))
    save("b.png", np.uint8([[2]]))
    assert "it has no SSIM" in run_cli("compare", "a.png", "--to", "b.png", "--min-ssim", 0.5)[2]
    succeed("compare", "a.png", "--to", "a.png", "--min-ssim", 1)


def test_a_file_that_lacks_on_either_side_or_does_not_fit_fails(device):
    lay_out()
    os.remove("ours/a.png")
    os.remove("theirs/b.png")
    save("theirs/c.png", np.zeros((2, 2, 3), np.uint8))
    save("ours/d.png", np.zeros((2, 2), np.uint8))
    save("theirs/d.png", Path("ours/d.png").read_bytes()[:45])
    save("theirs/deep/e.png", np.zeros((2, 2), np.uint8))
    status, found = outcome(*COMPARE, "--min-psnr", 0, "--device", device)
    causes = {
        "a": "has no input",
        "b": "no reference: looked for b.*",
        "c": "reference is 2 x 2",
        "d": "theirs/d.png",
        "e": "has no input",
    }
    assert status == 1 and len(found) == 5
    for stem, cause in causes.items():
        assert cause in found[f"{stem}.png"]["error"] and found[f"{stem}.png"]["psnr"] is None
    assert sorted(outcome(*COMPARE, "--subset")[1]) == ["b.png", "c.png", "d.png"]


def test_files_that_were_not_chosen_are_not_lacking():
    lay_out()
    assert statuses(*COMPARE, "--include", "a.*") == (0, {"a.png": "ok"})
    assert statuses("compare", "ours/c.png", "--to", "theirs") == (0, {"c.png": "ok"})


def test_subfolders_do_not_pass_unread():
    image, other = lay_out()
    for side, pixels in ("ours", image), ("theirs", other):
        os.remove(f"{side}/b.png")
        save(f"{side}/deep/b.png", pixels)
    status, found = outcome(*COMPARE)
    assert status == 1 and "give -r" in found["b.png"]["error"]
    assert [each.status for each in gpuproc.run("ours", gpuproc.Compare("theirs"))] == ["ok", "ok", "failed"]
    assert outcome(*COMPARE, "-r")[1]["b.png"]["differing"] == (image != other).any(axis=2).sum()
    succeed(*COMPARE, "--subset")
    succeed(*COMPARE, "--include", "a.*")
    succeed("compare", "ours/*.png", "--to", "theirs")


def test_the_same_name_comes_first_and_then_the_same_stem():
    image = lay_out()[0]
    for name in "ours/b.tif", "theirs/b.tif", "theirs/c.bmp":
        save(name, read_image("ours/c.png") if "c." in name else image)
    os.remove("theirs/c.png")
    assert statuses(*COMPARE) == (1, ONE_DIFFERS[1] | {"b.tif": "ok"})


def pack(folder, name):
    if name.endswith(".parquet"):
        succeed("convert", folder, "-o", name)
    elif name.endswith(".zip"):
        with zipfile.ZipFile(name, "w") as archive:
            for path in sorted(Path(folder).iterdir()):
                archive.write(path)
    else:
        with tarfile.open(name, "w:gz" if name.endswith(".gz") else "w") as archive:
            archive.add(folder)
    return name


@pytest.mark.parametrize(
    ("ours", "theirs"), [(".tar", ".zip"), (".parquet", ".parquet"), ("", ".parquet"), (".tar.gz", "")]
)
def test_archives_on_either_side(ours, theirs, device):
    lay_out()
    save("theirs/d.png", np.zeros((2, 2), np.uint8))
    first, second = (
        pack(name, name + ending) if ending else name for name, ending in (("ours", ours), ("theirs", theirs))
    )
    assert statuses("compare", first, "--to", second, "--device", device) == (
        1,
        ONE_DIFFERS[1] | {"d.png": "failed"},
    )


def test_a_shard_finds_the_shard_of_its_name_and_none_may_lack():
    lay_out()
    for side in "ours", "theirs":
        succeed("convert", side, "--pack", 1, "-o", f"{side}_shards")
    line = "compare", "ours_shards/*.tar", "--to", "theirs_shards"
    assert statuses(*line) == ONE_DIFFERS
    os.remove(gone := sorted(Path("ours_shards").glob("*.tar"))[1])
    assert statuses(*line) == (1, {"a.png": "ok", "c.png": "ok", gone.name: "failed"})


@pytest.mark.parametrize("ending", ["", ".tar"])
@pytest.mark.parametrize("more", [(), ("-o", "diffs"), ("-o", "diffs.tar")])
def test_every_image_of_a_sample_is_compared_and_masks_by_their_ids(ending, more):
    for side, id in ("ours", 1), ("theirs", 2):
        save(f"{side}/7.jpg", np.zeros((8, 8, 3), np.uint8))
        save(f"{side}/7.depth.png", np.ones((8, 8), np.uint16))
        save(f"{side}/7.txt", side)
        mask = Image.new("P", (8, 8), id)
        mask.putpalette([0, 0, 0, 9, 0, 0, 9, 0, 0, 1, 2, 3])
        mask.save(f"{side}/7.seg.png")
    inputs = pack("ours", "ours.tar") if ending else "ours"
    found = statuses("compare", inputs, "--to", "theirs", *more)
    assert found == (1, {"7.jpg": "ok", "7.depth.png": "ok", "7.seg.png": "failed"})
    if "diffs.tar" in more:
        with tarfile.open("diffs.tar") as archive:
            pictures = [
                np.array(Image.open(io.BytesIO(archive.extractfile(each).read()))) for each in archive
            ]
        assert sorted(picture.any() for picture in pictures) == [False, False, True]


def test_frames_and_bands_are_chosen_on_both_sides():
    pages = np.zeros((2, 8, 8, 6), np.uint8)
    for name, value in ("a.tif", 0), ("b.tif", 5):
        pages[1, 0, 0, 4] = value
        tifffile.imwrite(name, pages, photometric="minisblack", planarconfig="contig")
    stdout = run_cli("compare", "a.tif", "--to", "b.tif", "--frame", "all", "--bands", "3,4", "--json")[1]
    assert [(each["frame"], each["max_diff"]) for each in records(stdout)] == [(0, 0), (1, 5)]


@pytest.mark.parametrize(("ours", "theirs"), [(1, 2), (2, 3), (3, 2), (2, 1)])
def test_a_frame_that_lacks_on_either_side_fails(ours, theirs, device):
    for name, count in ("a.tif", ours), ("b.tif", theirs):
        tifffile.imwrite(name, np.zeros((count, 8, 8), np.uint8), photometric="minisblack")
    line = "compare", "a.tif", "--to", "b.tif", "--device", device, "--frame"
    status, stdout, _ = run_cli(*line, "all", "--json")
    assert (status, [each["status"] for each in records(stdout)]) == (1, ["ok"] * (ours - 1) + ["failed"])
    succeed(*line, 0)


def test_a_file_of_12_bits_has_its_own_white():
    for name, value in ("a.pgm", 0), ("b.pgm", 4095):
        save(name, b"P5 1 1 4095\n" + value.to_bytes(2))
    assert outcome("compare", "a.pgm", "--to", "b.pgm")[1]["a.pgm"]["psnr"] == pytest.approx(0, abs=1e-12)


def test_equal_numbers_under_different_whites_are_different_pictures(device):
    for name, white, value in ("ten", 1023, 1023), ("dim", 65535, 1023), ("lit", 65535, 65535):
        save(f"{name}.pgm", b"P5 1 1 %d\n" % white + value.to_bytes(2))
    for ours, theirs, whites in ("ten", "dim", (1023, 65535)), ("dim", "ten", (65535, 1023)):
        line = "compare", f"{ours}.pgm", "--to", f"{theirs}.pgm", "--device", device
        status, _, stderr = run_cli(*line)
        assert status == 1 and "its white is {}, but its reference's is {}".format(*whites) in stderr
        succeed(*line, "--data-range", 1023)
        succeed(*line, "--kind", "mask")
    succeed("convert", "ten.pgm", "--type", "uint16", "+", "compare", "--to", "lit.pgm", "--device", device)
    succeed("convert", "ten.pgm", "-o", "ten.tif")
    succeed("compare", "ten.tif", "--to", "ten.pgm", "--device", device)


def test_the_advice_for_another_type_works_in_a_chain(device):
    image = lay_out()[0]
    save("wide.png", image.astype(np.uint16) * 257)
    assert "start with convert" in run_cli("compare", "wide.png", "--to", "ours/b.png")[2]
    succeed(
        "convert", "wide.png", "--type", "uint8", "+", "compare", "--to", "ours/b.png", "--device", device
    )
    succeed("pyrdown", "ours", "-o", "half")
    succeed("pyrdown", "ours", "+", "compare", "--to", "half", "--device", device)


def test_text_csv_and_the_summary():
    psnr, ssim, most, differing = expected_of(*lay_out())
    lines = run_cli(*COMPARE, "--summary")[1].splitlines()
    assert lines[2].split() == [f"{psnr:.2f}", f"{ssim:.6f}", f"{most:g}", str(differing), "ours/b.png"]
    assert lines[5:7] == [
        "3 pairs compared, 2 equal, 1 beyond the limits",
        f"worst psnr: {psnr:.2f} in ours/b.png",
    ]
    summary = records(run_cli(*COMPARE, "--summary", "--json")[1])[-1]["summary"]
    assert summary["worst"]["max_diff"] == {"value": most, "input": "ours/b.png"}
    shutil.move("ours", "=ours")
    rows = list(csv.DictReader(run_cli("compare", "=ours", *COMPARE[2:], "--csv")[1].splitlines()))
    assert [(row["input"], row["passed"]) for row in rows[:2]] == [
        ("./=ours/a.png", "1"),
        ("./=ours/b.png", "0"),
    ]


def test_no_picture_replaces_a_reference_and_the_first_failure_can_end_the_run():
    lay_out()
    assert run_cli(*COMPARE, "-o", "theirs", "--overwrite")[0] == 2
    assert "c.png" not in statuses(*COMPARE, "--fail-fast", "--workers", 1)[1]


def test_the_first_failure_ends_a_run_into_an_archive(device):
    lay_out()
    status, found = statuses(*COMPARE, "--fail-fast", "--workers", 1, "-o", "all.tar", "--device", device)
    assert (status, found) == (1, {"b.png": "failed"})
    assert sorted(os.listdir()) == ["ours", "theirs"]


def test_a_pair_that_has_failed_does_not_pass_in_a_second_run():
    lay_out()
    assert statuses(*COMPARE, "-o", "pictures") == ONE_DIFFERS
    status, _, stderr = run_cli(*COMPARE, "-o", "pictures", "--skip-existing")
    assert status == 2 and "give --overwrite" in stderr
    assert statuses(*COMPARE, "-o", "pictures", "--overwrite") == ONE_DIFFERS
    with pytest.raises(gpuproc.UsageError, match="needs every input"):
        list(gpuproc.run("ours", gpuproc.Compare("theirs", pictures=True), "pictures", existing="skip"))


def test_from_python_and_on_a_cluster():
    pytest.importorskip("distributed")
    expected, step = expected_of(*lay_out()), gpuproc.Compare("theirs")
    results = list(gpuproc.run("ours", step))
    assert [each.status for each in results] == ["ok", "failed", "ok"]
    assert results[1].channels[:4] == pytest.approx(expected, abs=1e-6)
    summary = gpuproc.summarize(step, results)
    assert (summary.files, summary.equal, summary.worst["ssim"].input) == (3, 2, "ours/b.png")
    assert statuses(*COMPARE, "--cluster", "local", "--workers", 2) == ONE_DIFFERS
