"""Files that gpuproc 1.0.0 wrote are still read whole, and its unfinished runs can be resumed."""

import os
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
import plyfile
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gpuproc
from tests.cli.corpus import contents, read, save
from tests.cli.runner import records, succeed
from tests.stored_files import scene

pytestmark = pytest.mark.usefixtures("here")

STORED = Path(__file__).parent / "stored"
IMAGE = scene.ramp((7, 9), "u1")


def on_host(image):
    return image if isinstance(image, np.ndarray) else image.to_host()


def along_and_across(theta):
    y, x = np.mgrid[-2:3, -2:3]
    cos, sin = np.cos(np.radians(theta)), np.sin(np.radians(theta))
    return x * cos + y * sin, x * sin - y * cos


def gabor():
    """`scene.GABOR` by the manual's formula."""
    u, v = along_and_across(30)
    taps = np.cos(2 * np.pi * u / 4 + np.radians(60)) * np.exp(-(u**2) / 8 - v**2 / 2)
    return taps - taps.mean()


def bank():
    """`scene.BANK` by the manual's formula."""
    axes = {f"dog_sigma=1_theta={theta}_half=2": along_and_across(theta) for theta in (0, 45)}
    return {name: (u**2 - 1) * np.exp(-(u**2 + v**2) / 2) for name, (u, v) in axes.items()}


def points():
    """`scene.RIG` by similar triangles, with NaN at the holes."""
    y, x = np.indices(scene.DISPARITY.shape)
    z = np.where(np.isfinite(scene.DISPARITY), 128 * 2 / scene.DISPARITY, np.nan)
    return np.dstack([(x - 1) * z / 128, (y - 0.5) * z / 128, z]).astype("f4")


@pytest.mark.parametrize("name", scene.LOSSLESS)
def test_an_image_is_read_whole(name):
    assert_array_equal(gpuproc.imread(STORED / "images" / name), scene.LOSSLESS[name], strict=True)


def test_a_jpeg_is_read_as_opencv_reads_it():
    image = gpuproc.imread(STORED / "images/smooth.jpg")
    assert_array_equal(image, read(STORED / "images/smooth.jpg")[..., ::-1], strict=True)
    assert_allclose(image.astype(int), scene.SMOOTH, atol=3)


def test_the_images_go_through_a_batch(device):
    names = [*scene.LOSSLESS] * 2
    loaded = gpuproc.load([STORED / "images" / name for name in names], device=device)
    for name, (_, image) in zip(names, loaded, strict=True):
        assert_array_equal(on_host(image), scene.LOSSLESS[name], strict=True, err_msg=name)


@pytest.mark.parametrize("name", ["gray.pfm", "rgb.pfm", "gray16.pgm", "rgb.ppm", "signed.npy", "table.csv"])
def test_uncompressed_formats_are_written_in_the_same_bytes(name):
    gpuproc.imwrite(name, scene.LOSSLESS.get(name, scene.TABLE))
    assert Path(name).read_bytes() == (STORED / "images" / name).read_bytes()


def test_a_table_holds_the_exact_numbers():
    assert_array_equal(np.loadtxt(STORED / "images/table.csv", delimiter=","), scene.TABLE)


def test_encoded_disparities_come_back():
    succeed("convert", STORED / "images/kitti.png", "--encoding", "kitti", "-o", "d.npy")
    found, valid = np.load("d.npy"), np.isfinite(scene.DISPARITY)
    assert_array_equal(np.isfinite(found), valid)
    assert_array_equal(found[valid], scene.DISPARITY[valid], strict=True)


@pytest.mark.parametrize("extension", ["npy", "csv", "tif", "pfm"])
def test_a_kernel_file_filters(extension):
    np.save("a.npy", IMAGE)
    path = STORED / f"kernels/gabor.{extension}"
    succeed("filter", "a.npy", "--kernel", path, "-o", "out.npy")
    expected = ndimage.correlate(IMAGE.astype("f8"), gabor(), mode="mirror")
    assert_allclose(np.load("out.npy"), expected, rtol=0, atol=1e-3)
    assert_allclose(gpuproc.filter(IMAGE, path), expected, rtol=0, atol=1e-3)


def test_a_bank_keeps_its_names_and_their_order():
    np.save("a.npy", IMAGE)
    stdout = succeed("filter", "a.npy", "--kernel", STORED / "kernels/bank.npz", "-o", "out/", "--json")
    outputs = records(stdout)[0]["outputs"]
    assert outputs == [f"out/a_{name}.tif" for name in bank()]
    for path, kernel in zip(outputs, bank().values(), strict=True):
        assert_allclose(read(path), ndimage.correlate(IMAGE.astype("f8"), kernel, mode="mirror"), atol=1e-3)


def test_the_same_command_makes_the_same_bank():
    succeed("makefilter", *scene.BANK.split(), "-o", "bank.npz")
    with np.load("bank.npz") as new, np.load(STORED / "kernels/bank.npz") as old:
        assert list(new) == list(old) == list(bank())
        for name in old:
            assert_allclose(new[name], old[name], atol=1e-7, strict=True)


@pytest.mark.parametrize("name", ["plain.ply", "colored.ply"])
def test_a_cloud_holds_its_points_and_is_written_the_same_today(name, device):
    cloud, valid = plyfile.PlyData.read(STORED / "clouds" / name)["vertex"], np.isfinite(scene.DISPARITY)
    colored = name == "colored.ply"
    assert cloud.data.dtype.names == ("x", "y", "z", *("red", "green", "blue") * colored)
    expected = np.dstack([points(), *[scene.LEFT] * colored])[valid]
    assert_array_equal(cloud.data.tolist(), expected)

    np.save("d.npy", scene.DISPARITY)
    np.save("left.npy", scene.LEFT)
    options = *scene.RIG.split(), *("--color", "left.npy") * colored, "--device", device
    succeed("reproject", "d.npy", *options, "-o", name)
    # The rig's numbers are powers of two, so no rounding can differ.
    assert Path(name).read_bytes() == (STORED / "clouds" / name).read_bytes()


def test_a_dense_cloud_is_read_whole():
    assert_array_equal(gpuproc.imread(STORED / "clouds/dense.npy"), points(), strict=True)


@pytest.fixture
def leftover():
    """The hidden file in `out`, where a run on another machine was killed while it converted `frames`."""
    for name, image in scene.FRAMES.items():
        save(f"frames/{name}", image)
    shutil.copytree(STORED / "half_done", "out", copy_function=shutil.copyfile)
    (path,) = Path("out").glob(".gpuproc-*.tmp")
    return path


def identities(paths):
    return [(path.stat().st_ino, path.stat().st_mtime_ns, path.read_bytes()) for path in paths]


@pytest.mark.parametrize("minutes", [1, 70])
def test_a_half_done_folder_is_resumed(leftover, minutes, device):
    then = time.time() - 60 * minutes
    for path in Path("out").iterdir():
        os.utime(path, (then, then))
    done = sorted(Path("out").glob("*.png"))
    before = identities(done)

    options = "--format", "png", "--skip-existing", "--json", "--device", device
    statuses = [record["status"] for record in records(succeed("convert", "frames", "-o", "out", *options))]
    assert statuses == ["skipped"] * scene.FRAMES_DONE + ["ok"] * (len(scene.FRAMES) - scene.FRAMES_DONE)
    assert identities(done) == before
    images = {name.replace(".pgm", ".png"): image for name, image in scene.FRAMES.items()}
    # For an hour, the other machine's run may still be alive.
    assert set(contents("out")) == {*images, *[leftover.name] * (minutes < 60)}
    for name, image in images.items():
        assert_array_equal(read(f"out/{name}"), image, strict=True)


def test_a_leftover_is_not_taken_for_an_input(leftover):
    assert cv2.haveImageReader(str(leftover))
    paths = [path for path, _ in gpuproc.load("out")]
    assert paths == [f"out/{index:02}.png" for index in range(scene.FRAMES_DONE)]
