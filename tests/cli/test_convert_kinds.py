"""convert keeps what each kind of image means."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import gpuproc
from gpuproc.cuda.arrays import to_host
from tests.cli.corpus import save
from tests.cli.runner import run_cli, succeed

pytestmark = pytest.mark.usefixtures("here")

IDS = np.array([[0, 7, 20, 127]] * 2)


def made(line, device="cpu"):
    succeed(*line.split(), "-o", "out.npy", "--overwrite", "--device", device)
    return np.load("out.npy")


@pytest.mark.parametrize("target", ["uint8", "int8", "uint16", "int32", "float32", "float64"])
@pytest.mark.parametrize("source", ["u1", "u2", "i4", "f4"])
def test_a_mask_keeps_its_ids_in_any_type(device, source, target):
    np.save("ids.npy", IDS.astype(source))
    assert_array_equal(
        made(f"convert ids.npy --kind mask --type {target}", device), IDS.astype(target), strict=True
    )


@pytest.mark.parametrize(
    ("source", "value", "target"),
    [
        ("u2", 256, "uint8"),
        ("u1", 128, "int8"),
        ("i2", -1, "uint16"),
        ("f4", 1.5, "int32"),
        ("f4", np.nan, "uint8"),
        ("i4", 2**24 + 1, "float32"),
    ],
)
def test_an_id_that_does_not_fit_fails_the_file(device, source, value, target):
    ids = np.zeros((3, 900), source)
    ids[-1, -1] = value
    np.save("ids.npy", ids)
    command = f"convert ids.npy --kind mask --type {target} -o out.npy --device {device}"
    status, _, stderr = run_cli(*command.split())
    assert status == 1 and f"{target} cannot hold the ids of 1 of" in stderr
    assert not Path("out.npy").exists()
    assert_array_equal(made("convert ids.npy --kind mask --type float64", device), ids)


def test_labels_on_a_later_step_protect_the_ids_from_convert(device):
    save("ids.png", IDS.astype("u2"))
    assert_array_equal(made("convert ids.png --type uint8 + resize --factor 1 --labels", device), IDS)


def test_a_mask_known_by_its_path_gives_ids_unless_colours_are_asked_for(device):
    Path("SegmentationClass").mkdir()
    mask, palette = Image.fromarray(IDS.astype("u1")), np.arange(768, dtype="u1").reshape(256, 3)
    mask.putpalette(palette.tobytes())
    mask.save("SegmentationClass/a.png")
    assert_array_equal(made("convert SegmentationClass/a.png --type uint16", device), IDS)
    assert_array_equal(made("convert SegmentationClass/a.png --channels rgb", device), palette[IDS])
    succeed("convert", "SegmentationClass/a.png", "--channels", "rgb", "-o", "picture.jpg")
    assert run_cli("convert", "SegmentationClass/a.png", "-o", "ids.jpg")[0] != 0


def test_a_range_makes_a_picture_of_a_mask():
    np.save("ids.npy", np.uint8([[0, 1, 5]]))
    assert made("convert ids.npy --kind mask --from-range 0:5").tolist() == [[0, 51, 255]]


def test_depths_that_are_encoded_again_stay_depths(device):
    save("z.png", np.full((8, 8), 2500, "u2"))
    line = "convert z.png --kind depth --scale 1000 --to-encoding kitti + pyrdown"
    assert set(made(line, device).flat) == {2.5 * 256}
    assert set(made(f"{line} + reproject --focal 1 --depth", device).flat) == {2.5}


def test_integer_depths_need_a_scale_to_be_encoded_again():
    save("z.png", np.uint16([[0, 2500]]))
    status, _, stderr = run_cli("convert", "z.png", "--kind", "depth", "--to-encoding", "raw", "-o", "out")
    assert status == 1 and "give --scale" in stderr
    assert made("convert z.png --kind depth --to-encoding raw --scale 1000").tolist() == [[np.inf, 2.5]]


@pytest.mark.parametrize(("kind", "halved"), [("depth", 200), ("disparity", 100)])
def test_a_float_type_keeps_the_values_of_a_map(device, kind, halved):
    save("map.png", np.full((4, 4), 200, "u1"))
    assert set(made(f"convert map.png --kind {kind} --type float32 + pyrdown", device).flat) == {halved}


def test_sixteen_bit_disparities_still_need_a_scale_as_floats():
    save("d.png", np.full((4, 4), 512, "u2"))
    line = "convert d.png --kind disparity --type float32 + convert --to-encoding kitti -o out"
    status, _, stderr = run_cli(*line.split())
    assert status == 1 and "needs a scale" in stderr


def test_the_path_gives_the_encoding_or_shows_that_it_is_missing(device):
    save("disp_occ_0/a.png", np.uint16([[0, 512]]))
    assert made("convert disp_occ_0/a.png --to-encoding raw", device).tolist() == [[np.inf, 2]]
    save("disp2.png", np.uint8([[0, 8]]))
    status, _, stderr = run_cli("convert", "disp2.png", "--to-encoding", "raw", "-o", "out")
    assert status == 1 and "--scale with --invalid 0" in stderr
    assert made("convert disp2.png --scale 4 --invalid 0", device).tolist() == [[np.inf, 2]]


def test_data_has_no_alpha_and_no_colour(device):
    Image.fromarray(np.uint8([[[10, 20, 30, 0]]])).save("bands.png")
    assert made("convert bands.png --kind data --channels rgb", device).tolist() == [[[10, 20, 30]]]
    for option, expected in ("--channels gray", 1), ("--background 0,0,0", 2), ("--srgb", 2):
        status, _, stderr = run_cli("convert", "bands.png", "--kind", "data", *option.split(), "-o", "out")
        assert status == expected and "no colour and no alpha" in stderr


def test_python_hands_the_encoding_on(device):
    save("d.png", np.full((4, 4), 512, "u2"))
    steps = gpuproc.PyrDown(encoding="kitti"), gpuproc.Convert(to_encoding="raw")
    (result,) = gpuproc.run("d.png", steps, device=device)
    assert set(to_host(result.images[0]).flat) == {1}


def test_packing_is_enough_to_do():
    image = save("in/a.png")
    Path("in/a.txt").write_text("a caption")
    status, _, stderr = run_cli("convert", "in", "-o", "out")
    assert status == 2 and "say what to convert to" in stderr
    succeed("convert", "in", "--pack", 10, "-o", "shards")
    with tarfile.open("shards/shard-000000.tar") as shard:
        assert shard.extractfile("a.txt").read() == b"a caption"
        assert_array_equal(Image.open(shard.extractfile("a.png")), image[..., ::-1])
