"""A file's white, the meaning of its second channel and its physical size stay true."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image

import gpuproc
from tests.cli.runner import run_cli, succeed

pytestmark = pytest.mark.usefixtures("here")


def save_white(path, white):
    """Eight white pixels, in as few bits as hold them."""
    bits = white.bit_length()
    pixels = np.full((2, 4), white, "u1" if bits <= 8 else "u2" if bits <= 16 else "u4")
    if path.endswith(".pgm"):
        Path(path).write_bytes(
            b"P5 4 2 %d\n" % white + pixels.astype(pixels.dtype.newbyteorder(">")).tobytes()
        )
    elif path.endswith(".jp2"):
        Path(path).write_bytes(imagecodecs.jpeg2k_encode(pixels, bitspersample=bits, reversible=True))
    else:
        rasterio = pytest.importorskip("rasterio")
        place = rasterio.Affine(2, 0, 0, 0, -2, 0)
        with rasterio.open(
            path, "w", "GTiff", 4, 2, 1, dtype=pixels.dtype, nbits=bits, transform=place
        ) as file:
            file.write(pixels, 1)


def as_float(path):
    succeed("convert", path, "--type", "float32", "-o", "float.npy", "--overwrite")
    return np.load("float.npy")


@pytest.mark.parametrize("bits", [1, 3, 4, 7, 9, 15])
@pytest.mark.parametrize("extension", ["tif", "pgm", "jp2"])
def test_samples_of_any_width_have_their_own_white(extension, bits):
    save_white(f"in.{extension}", 2**bits - 1)
    np.testing.assert_array_equal(as_float(f"in.{extension}"), 1)


@pytest.mark.parametrize("white", [31, 4095])
@pytest.mark.parametrize("extension", ["tif", "pgm", "jp2"])
def test_white_is_kept_on_writing(device, extension, white):
    save_white("in.pgm", white)
    status, _, said = run_cli("pyrdown", "in.pgm", "-o", f"out.{extension}", "--device", device)
    assert status == 0 and "do not keep" not in said
    np.testing.assert_array_equal(gpuproc.imread(f"out.{extension}"), white)
    np.testing.assert_array_equal(as_float(f"out.{extension}"), 1)


@pytest.mark.parametrize("maxval", [100, 1000, 60000])
def test_any_maxval_is_kept_and_bounds_an_overshoot(device, maxval):
    edge = np.repeat([[0, maxval]], 4, axis=1).astype(">u2" if maxval > 255 else "u1")
    Path("in.pgm").write_bytes(b"P5 8 1 %d\n" % maxval + edge.tobytes())
    succeed("resize", "in.pgm", "--factor", "4", "--filter", "lanczos", "-o", "out.tif", "--device", device)
    succeed("convert", "out.tif", "-o", "out.pgm", "--device", device)
    assert Path("out.pgm").read_bytes().startswith(b"P5\n32 4\n%d\n" % maxval)
    assert gpuproc.imread("out.pgm").max() == maxval < gpuproc.imread("out.tif").max()
    assert f"note that white is {maxval}" in run_cli("convert", "in.pgm", "-o", "out.jp2")[2]


def test_the_border_of_labels_is_not_clamped_to_the_maxval():
    save_white("in.pgm", 20)
    succeed("crop", "in.pgm", "--labels", "--size", "8x8", "--at", "center", "--fill", "255", "-o", "out.pgm")
    assert set(gpuproc.imread("out.pgm").flat) == {20, 255}


@pytest.mark.parametrize("extension", ["tif", "exr", "npy"])
@pytest.mark.parametrize("writer", ["imwrite", "convert"])
def test_two_channels_of_an_array_are_not_alpha(device, extension, writer):
    flow = np.random.default_rng(0).uniform(-5, 3, (32, 48, 2)).astype(np.float32)
    if writer == "imwrite":
        gpuproc.imwrite(f"flow.{extension}", flow)
    else:
        np.save("in.npy", flow)
        assert (
            "do not keep"
            not in run_cli("convert", "in.npy", "-o", f"flow.{extension}", "--device", device)[2]
        )
    succeed(
        "resize",
        f"flow.{extension}",
        "--factor",
        "0.5",
        "--filter",
        "box",
        "-o",
        "out.npy",
        "--device",
        device,
    )
    np.testing.assert_allclose(np.load("out.npy"), flow.reshape(16, 2, 24, 2, 2).mean((1, 3)), atol=1e-5)


@pytest.mark.parametrize("extension", ["tif", "jp2", "j2k"])
def test_a_second_channel_that_the_file_does_not_call_alpha_weights_nothing(extension):
    pixels = np.array([[[100, 0], [200, 250]]] * 2, np.uint8)
    gpuproc.imwrite(f"in.{extension}", pixels)
    if extension == "tif":
        # Give ExtraSamples the number of a tag that means nothing.
        data = Path("in.tif").read_bytes()
        Path("in.tif").write_bytes(
            data.replace(struct.pack("<HHI", 338, 3, 1), struct.pack("<HHI", 337, 3, 1))
        )
    succeed("resize", f"in.{extension}", "--factor", "0.5", "--filter", "box", "-o", "out.npy")
    assert np.load("out.npy").tolist() == [[[150, 125]]]


@pytest.mark.parametrize("extension", ["tif", "jp2"])
def test_alpha_stays_alpha(extension):
    Image.fromarray(np.array([[[100, 0], [200, 250]]] * 2, np.uint8)).save("in.png")
    succeed("convert", "in.png", "-o", f"in.{extension}")
    succeed("resize", f"in.{extension}", "--factor", "0.5", "--filter", "box", "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), [[[200, 125]]], atol=1)


@pytest.mark.parametrize(
    ("steps", "orientation", "dpi"),
    [
        ("resize --size 24x8 --fit stretch", 1, (102, 24.5)),
        ("pyrdown", 1, (102, 49)),
        ("crop --size 8x8 --at center + convert --channels rgb", 1, (204, 98)),
        ("resize --size 16x12 --fit stretch", 6, (49, 51)),
    ],
)
@pytest.mark.parametrize("extension", ["tif", "jp2"])
def test_the_physical_size_follows_the_geometry(device, extension, steps, orientation, dpi):
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite(
        "in.tif", np.zeros((32, 48), "u1"), resolution=(204, 98), resolutionunit=2, extratags=tags
    )
    command, *rest = steps.split()
    succeed(command, "in.tif", *rest, "-o", f"out.{extension}", "--device", device)
    succeed("convert", f"out.{extension}", "-o", "again.tif")
    for name in f"out.{extension}", "again.tif":
        with Image.open(name) as image:
            assert tuple(map(float, image.info["dpi"])) == pytest.approx(dpi, rel=1e-6)


def test_imagejs_microns():
    tifffile.imwrite(
        "in.tif", np.zeros((8, 8), "u2"), imagej=True, resolution=(4, 4), metadata={"unit": "um"}
    )
    succeed("pyrdown", "in.tif", "-o", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].get_resolution("micrometer") == pytest.approx((2, 2))


def test_a_ratio_alone_is_kept_and_only_its_loss_is_reported():
    tifffile.imwrite("wide.tif", np.zeros((8, 8), "f4"), resolution=(1, 2), resolutionunit=1)
    succeed("resize", "wide.tif", "--size", "4x8", "--fit", "stretch", "-o", "out.exr")
    assert OpenEXR.File("out.exr").header()["pixelAspectRatio"] == 4
    succeed("convert", "out.exr", "-o", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].resolution, file.pages[0].resolutionunit) == ((1, 4), 1)
    assert "pixels are not square" in run_cli("convert", "wide.tif", "-o", "wide.npy")[2]
    tifffile.imwrite("square.tif", np.zeros((8, 8), "f4"), resolution=(72, 72), resolutionunit=2)
    said = run_cli("resize", "square.tif", "--size", "4x8", "--fit", "stretch", "-o", "square.npy")[2]
    assert "do not keep" not in said


def test_a_sample_above_the_maxval_is_slack(device):
    Path("in.pgm").write_bytes(b"P5 2 1 100\n\x05\xc8")
    assert "samples go up to 200" in run_cli("convert", "in.pgm", "-o", "out.npy", "--device", device)[2]
    assert np.load("out.npy").tolist() == [[5, 200]]


def test_alpha_that_overshoots_is_still_multiplied_into_an_exr():
    pixels = np.array([[[0.8, 0.8, 0.8, 0.5], [0.8, 0.8, 0.8, 1.05]]], np.float32)
    tifffile.imwrite("in.tif", pixels, photometric="rgb", extrasamples=["unassalpha"])
    succeed("convert", "in.tif", "-o", "out.exr")
    assert OpenEXR.File("out.exr", separate_channels=True).channels()["R"].pixels[0, 0] == pytest.approx(0.4)
