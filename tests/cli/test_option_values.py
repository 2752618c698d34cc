"""What the options take, and what they default to."""

import hashlib
import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage, stats

from tests.cli.corpus import contents, fill, noise, read, save
from tests.cli.runner import records, run_cli, succeed

pytestmark = pytest.mark.usefixtures("here")

DISPARITY = np.float32([[4, 8, 1, 16], [2, 5, 10, 20], [40, 1, 8, 4]])
GRAY = noise(shape=(9, 12))
PYRDOWN = "pyrdown a.png -o out"
COLORDISP = "colordisp d.npy -o out"
REPROJECT = "reproject d.npy -o out --focal 100 --baseline 2"
FILTER = "filter a.png -o out --kernel k.npy"
BORDERS = "reflect101 replicate reflect wrap constant"
ENCODINGS = "raw kitti cityscapes sintel sgbm"
STEPS = [PYRDOWN, "minmax d.npy", REPROJECT, COLORDISP, FILTER, "convert d.npy -o out --format tif"]

# A command that ends in an option, values that it takes, and values that are usage errors.
BATCH_VALUES = [
    (f"{PYRDOWN} --levels", "1 20", "0 21 1.5 x"),
    (f"{PYRDOWN} --border", BORDERS, "mirror WRAP"),
    (f"{PYRDOWN} --border constant --border-value", "0 -1 2.5 1e3", "x"),
    (f"{FILTER} --border", BORDERS, "mirror"),
    (f"{FILTER} --border constant --border-value", "0 -1 2.5", "x nan inf 1e39"),
    ("filter a.png -o out --kernel bank.npz --reduce", "max max-abs argmax", "min max_abs"),
    ("minmax d.npy --ignore", "0 -1 2.5 inf -inf nan", "x"),
    (f"{COLORDISP} --ndisp", "0.5 64", "0 -1 inf x"),
    (f"{COLORDISP} --range", "image batch 0:1 -2.5:1e2", "all 1 1: 2:1 0:inf nan:1"),
    (f"{COLORDISP} --colormap", "hue turbo jet viridis magma inferno gray kitti hue_r kitti_r", ""),
    (f"{COLORDISP} --layout", "rgb rgba bgra", "bgr"),
    (f"{COLORDISP} --legend", "bar.png bar.jpg bar.tif", "bar bar.pfm bar.ply"),
    ("reproject d.npy -o out --baseline 2 --focal", "0.5 1e3", "0 -1 nan inf x"),
    ("reproject d.npy -o out --focal 100 --baseline", "0.16 160", "0 nan inf x"),
    *((f"{REPROJECT} {option}", "0 -1.5 300", "nan inf x") for option in ("--cx", "--cy", "--doffs")),
    (f"{REPROJECT} --min-depth", "0 2.5", "nan x"),
    (f"{REPROJECT} --max-depth", "2.5 inf", "nan x"),
    (f"{REPROJECT} --min-depth 5 --max-depth", "6", "4"),
    (f"{REPROJECT} --stride", "1 2147483647", "0 1.5 2147483648"),
    (f"{REPROJECT} --axes", "opencv opengl ros", "x"),
    (f"{REPROJECT} --depth --axes", "opencv", "opengl ros"),
    (f"{REPROJECT} --depth --depth-scale", "0.5 1000", "0 -1 inf nan x"),
    (f"{REPROJECT} --format", "ply npy tif pfm exr", "png jpg"),
    (f"{REPROJECT} --depth --format", "png npy tif pfm exr", "ply jpg"),
    (f"{REPROJECT} --cameras", "", "2,3"),
    ("reproject d.npy -o out --calib kitti.txt --cameras", "0,1 2,3", "2 2,2 2,4 -1,2 a,b 0,1,2"),
    ("convert d.npy -o out --to-encoding", ENCODINGS, "x"),
    *(
        row
        for step in STEPS
        if step != FILTER
        for row in [
            (f"{step} --encoding", ENCODINGS, "KITTI 256"),
            (f"{step} --scale", "0.5 256 -4", "0 nan inf x"),
            (f"{step} --scale 1 --invalid", "0 -1 2.5 nan", "x"),
        ]
    ),
    (f"{PYRDOWN} --format", "png .png PNG jpg jpeg tif tiff npy pgm webp bmp", "xyz a/b"),
    (f"{PYRDOWN} --format jpg --quality", "1 100", "0 101 9.5"),
    (
        f"{PYRDOWN} --name",
        "{stem}_half {stem}_{ext} plain",
        "{stem}.{ext} {stem}.png {other} {stem {} ../{stem}",
    ),
    (f"{PYRDOWN} --device", "auto cpu cuda cuda:0 cuda:7", "gpu 0 cuda: cuda:-1 cuda:x"),
    (f"{PYRDOWN} --device auto --codec", "auto cpu", "gpu cuda"),
    (f"{PYRDOWN} --workers", "1 1024", "0 1025 1.5"),
    (f"{PYRDOWN} --memory", "1M 1024K 1048576 1.5G 8g 512MB 512MiB 1T", "1023K 1048575 0.9M -1G 1P G"),
    (f"{PYRDOWN} --max-pixels", "1 99999999999", "0 1.5 1e6"),
    (f"{PYRDOWN} --shard", "0/1 7/8", "1/1 0/0 -1/2 1 0.5/2"),
]
GABOR = "gabor --major 1 --minor 1 --period 4"
KERNEL_VALUES = [
    ("gaussian --sigma", "0.5 2 1,2", "0 -1 nan inf x auto"),
    ("gaussian --sigma 1 --coeff", "0 2.5 1,2", "nan x"),
    ("gaussian --sigma 1 --max-half", "0 2 1,2", "-1 1.5"),
    ("gaussian --sigma 1 --threshold", "0.1 100", "0 101"),
    ("gaussian --sigma 1 --normalize", "sum l2 zero-mean-l2", "max"),
    ("gaussian --sigma 1 --device", "auto cpu", "gpu"),
    ("dog --sigma 1 --half", "0 2", "-1 1.5"),
    ("dog --sigma 1 --theta", "-30 400.5 0,90", "nan inf"),
    ("diff-of-gaussians --sigma 1 --sigma2", "2 1.5,2", "0 -1"),
    ("gabor --minor 1 --period 4 --major", "0.5 1,2", "0 -1"),
    ("gabor --major 1 --period 4 --minor", "0.5 1,2", "0 -1"),
    ("gabor --major 1 --minor 1 --period", "2.5 3,4", "0 -1"),
    (f"{GABOR} --phase", "-90 0,90", "nan"),
    (f"{GABOR} --size", "auto 4 3,5", "1.5 1025"),
    ("hmax --div 4 --size", "4 7,9", "0 auto 1.5"),
    ("hmax --size 7 --div", "3.95 3,4", "0 -1"),
    ("hmax --size 7 --div 4 --gamma", "0.5 1,2", "nan"),
]


@pytest.fixture(autouse=True)
def inputs(here):
    save("a.png", GRAY)
    np.save("d.npy", DISPARITY)
    np.save("k.npy", np.float32([[1, 2, 4]]))
    np.savez("bank.npz", x=[[1, -1]], y=[[1], [-1]])
    cameras = [f"P{index}: 100 0 2 {-50 * index} 0 100 1 0 0 0 1 0\n" for index in range(4)]
    Path("kitti.txt").write_text("".join(cameras))


def do(line):
    return succeed(*line.split())


def check_values(line, taken, refused, *more):
    expected = dict.fromkeys(taken.split(), 0) | dict.fromkeys(refused.split(), 2)
    assert {value: run_cli(*line.split(), value, *more)[0] for value in expected} == expected


@pytest.mark.parametrize(("line", "taken", "refused"), BATCH_VALUES, ids=[row[0] for row in BATCH_VALUES])
def test_the_values_of_an_option(line, taken, refused):
    check_values(line, taken, refused, "--dry-run")


@pytest.mark.parametrize(("line", "taken", "refused"), KERNEL_VALUES, ids=[row[0] for row in KERNEL_VALUES])
def test_the_values_of_a_kernels_parameter(line, taken, refused):
    check_values(f"makefilter {line}", taken, refused)


@pytest.mark.parametrize(
    ("line", "outputs"),
    [
        ("pyrdown d.npy", "d.npy"),
        ("pyrdown a.png --levels 2", "a.png"),
        ("pyrdown a.png --all-levels", "a_L1.png"),
        ("pyrdown a.png --all-levels --levels 2 --name {stem}_{ext}", "a_png_L1.png a_png_L2.png"),
        ("colordisp d.npy", "d.png"),
        ("colordisp d.npy + pyrdown", "d.png"),
        ("reproject d.npy --calib kitti.txt", "d.ply"),
        ("reproject d.npy --calib kitti.txt --depth", "d.tif"),
        ("filter a.png --kernel k.npy", "a.tif"),
        ("filter a.png --kernel k.npy --keep-type", "a.png"),
        ("filter a.png --kernel bank.npz", "a_x.tif a_y.tif"),
        ("filter a.png --kernel bank.npz --reduce max", "a.tif"),
        ("filter d.npy --kernel bank.npz --reduce argmax", "d.png"),
        ("convert a.png --scale 4", "a.pfm"),
        ("convert d.npy --to-encoding raw", "d.pfm"),
        ("convert d.npy --to-encoding sgbm", "d.tif"),
        *((f"convert d.npy --to-encoding {name}", "d.png") for name in ("kitti", "cityscapes", "sintel")),
    ],
)
def test_default_names_and_types_of_outputs(line, outputs):
    (record,) = records(do(f"{line} -o out --dry-run --json"))
    assert record["outputs"] == [f"out/{name}" for name in outputs.split()]


def test_pyrdown_defaults():
    do(PYRDOWN)
    assert_array_equal(read("out/a.png"), cv2.pyrDown(GRAY, borderType=cv2.BORDER_REFLECT_101))
    do("pyrdown a.png --border constant -o zero.png")
    taps = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
    sums = ndimage.correlate(GRAY.astype(int), taps, mode="constant")[::2, ::2]
    assert_array_equal(read("zero.png"), (sums + 128) // 256)


@pytest.mark.parametrize(("options", "mode"), [("", "mirror"), ("--border constant", "constant")])
def test_filter_defaults(options, mode):
    do(f"{FILTER} {options}")
    expected = ndimage.correlate(GRAY.astype("f4"), [[1, 2, 4]], mode=mode)
    assert_array_equal(read("out/a.tif"), expected, strict=True)


@pytest.mark.parametrize(("options", "doffs"), [("", 0), ("--doffs 1.5", 1.5)])
def test_reproject_defaults(options, doffs):
    command = f"reproject d.npy --focal 100 --baseline 2 {options}"
    do(f"{command} -o xyz.npy")
    do(f"{command} --depth -o z.npy")
    y, x = np.indices((3, 4), "f4")
    z = 200 / (DISPARITY + doffs)
    expected = np.dstack([(x - 1.5) * z / 100, (y - 1) * z / 100, z])
    assert_allclose(np.load("xyz.npy"), expected, rtol=1e-6, atol=1e-6, strict=True)
    assert_allclose(np.load("z.npy"), z, rtol=1e-6, strict=True)


@pytest.mark.parametrize(("options", "baseline"), [("", 0.5), ("--cameras 0,3", 1.5)])
def test_cameras_are_picked_from_a_calibration(options, baseline):
    do(f"reproject d.npy --calib kitti.txt {options} --depth -o z.npy")
    assert_allclose(np.load("z.npy"), 100 * baseline / DISPARITY, rtol=1e-6)


def test_colordisp_defaults():
    do("colordisp d.npy -o default.png")
    do("colordisp d.npy --range image --colormap hue --layout rgb -o named.png")
    do("colordisp d.npy --range 1:40 -o fixed.png")
    assert read("default.png").shape == (3, 4, 3)
    assert_array_equal(read("default.png"), read("named.png"))
    assert_array_equal(read("default.png"), read("fixed.png"))


@pytest.mark.parametrize(
    ("line", "defaults"),
    [
        ("gaussian --sigma 2", "--coeff 0 --max-half 0 --threshold 1"),
        ("dog --sigma 1", "--theta 0 --half 3"),
        ("gabor --major 2 --minor 1 --period 4", "--phase 0 --theta 0 --size 15"),
        ("hmax --size 7 --div 4", "--gamma 0.3 --theta 0"),
        ("diff-of-gaussians --sigma 1", "--sigma2 1.6"),
    ],
)
def test_makefilter_defaults(line, defaults):
    assert do(f"makefilter {line}") == do(f"makefilter {line} {defaults}") != ""


def test_makefilters_long_and_short_names():
    for output, quiet in ("-o", "-q"), ("--output", "--quiet"):
        line = f"makefilter gaussian --sigma 1 --device auto --overwrite {output} g.npy {quiet}"
        assert run_cli(*line.split()) == (0, "", "")
        assert_allclose(np.load("g.npy"), [stats.norm.pdf(range(-3, 4))], rtol=1e-6)
        os.unlink("g.npy")


@pytest.mark.parametrize(("options", "quality"), [("", 95), ("--quality 40", 40)])
def test_jpeg_quality_is_libjpegs(options, quality):
    do(f"convert a.png -o ours.jpg {options}")
    Image.fromarray(GRAY).save("theirs.jpg", quality=quality)
    with Image.open("ours.jpg") as ours, Image.open("theirs.jpg") as theirs:
        assert ours.quantization == theirs.quantization


def test_the_default_limit_on_pixels():
    for name, height in ("at.pgm", 16384), ("over.pgm", 16385):
        Path(name).write_text(f"P5 16384 {height} 255\n")
    at, over = records(run_cli("minmax", "at.pgm", "over.pgm", "--json")[1])
    assert ("--max-pixels" in at["error"], "--max-pixels" in over["error"]) == (False, True)


def test_the_device_option_beats_the_variable(monkeypatch):
    monkeypatch.setenv("GPUPROC_DEVICE", "cuda:99")
    assert [run_cli("minmax", "a.png", *more)[0] for more in ([], ["--device", "cpu"])] == [3, 0]


@pytest.mark.parametrize(
    "options", ["-r -0 -q -o out", "--recursive --null --quiet --output out", "-r0q --output=out", "-rq0oout"]
)
def test_long_and_short_names(options):
    save("in/sub/b.png")
    line = f"convert in --files-from - --format tif {options}"
    assert run_cli(*line.split(), stdin=b"a.png\0d.npy\0") == (0, "", "")
    assert sorted(contents("out")) == ["a.tif", "d.tif", "sub/b.tif"]


def test_subfolders_are_left_out_by_default_and_inputs_may_follow_options():
    save("in/b.png")
    save("in/sub/c.png")
    found = records(do("minmax in --json a.png"))
    assert [record["input"] for record in found] == ["in/b.png", "a.png"]


@pytest.mark.parametrize("step", STEPS)
def test_every_step_takes_the_shared_options(step):
    Path("list").write_bytes(b"d.npy\0a.png\0")
    shared = (
        "-r --include *.npy --files-from list -0 --device cpu --workers 2 --memory 1G --codec cpu"
        " --max-pixels 999 --shard 0/1 --fail-fast --json -q --dry-run"
    )
    command, _, options = f"{step} ".split(" ", 2)
    for line in f"{command} {options} {shared}", f"convert + {command} {options} {shared}":
        assert [(record["input"], record["status"]) for record in records(do(line))] == [("d.npy", "ok")]


@pytest.mark.parametrize("places", [[0], [1], [2], [0, 2]], ids=str)
def test_shared_options_may_stand_on_any_step_or_be_repeated(places):
    save("in/sub/b.png", GRAY)
    save("in/sub/c.bmp")
    save("out/sub/b_new.pgm", GRAY // 2)
    steps = ["convert in", "convert", "convert"]
    for place in places:
        steps[place] += " -r --include *.png -o out --format pgm --name {stem}_new --overwrite --json -q"
    status, stdout, stderr = run_cli(*" + ".join(steps).split())
    assert (status, stderr) == (0, "")
    assert [record["outputs"] for record in records(stdout)] == [["out/sub/b_new.pgm"]]
    assert_array_equal(read("out/sub/b_new.pgm"), GRAY)


def test_includes_add_up_across_steps():
    found = records(do("convert . --include a.* + minmax --include d.* --json"))
    assert [record["input"] for record in found] == ["./a.png", "./d.npy"]


def test_a_steps_own_options_stay_with_it():
    do("pyrdown a.png --levels 2 --border replicate + pyrdown -o out")
    expected = GRAY
    for border in cv2.BORDER_REPLICATE, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT_101:
        expected = cv2.pyrDown(expected, borderType=border)
    assert_array_equal(read("out/a.png"), expected)


def test_a_shard_is_chosen_by_the_hash_of_the_relative_path():
    names = [f"sub/{name}" for name in fill("in/sub", 12, (1, 1))]
    for index in range(3):
        found = [record["input"] for record in records(do(f"minmax in -r --shard {index}/3 --json"))]
        digests = {name: hashlib.sha256(name.encode()).digest() for name in names}
        assert found == [f"in/{name}" for name in names if int.from_bytes(digests[name][:8]) % 3 == index]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("", 2),
        ("--help", 0),
        ("info", 0),
        ("info extra", 2),
        ("makefilter", 2),
        ("makefilter nonesuch", 2),
        ("makefilter dog --sigma 1 --device cuda:99", 3),
        ("filter a.png -o out", 2),
        (f"{FILTER} --encoding kitti", 2),
        (f"{FILTER} --border-value 1", 2),
        (f"{PYRDOWN} --dry-run --stats", 2),
        (f"{PYRDOWN} --device cuda:99", 3),
        (f"{PYRDOWN} --device cuda:99 --dry-run", 0),
        (f"{PYRDOWN} --overwrite + pyrdown --skip-existing", 2),
        (f"{PYRDOWN} + pyrdown --ndisp 4", 2),
        (f"{REPROJECT} --calib kitti.txt", 2),
        (f"{REPROJECT} --homogeneous", 2),
        (f"{REPROJECT} --depth --color a.png", 2),
        ("minmax . --include *.none", 2),
        ("minmax a.png --max-pixels 107", 1),
        ("minmax a.png --max-pixels 108", 0),
        *(
            (f"minmax a.png {option}", 2)
            for option in ("--overwrite", "--skip-existing", "--format png", "--name x", "--quality 9")
        ),
    ],
)
def test_exit_statuses_of_commands_that_write_nothing(line, status):
    before = contents(".")
    assert run_cli(*line.split())[0] == status
    assert contents(".") == before
