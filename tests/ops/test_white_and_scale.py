"""The steps use the samples' own white, and keep a band's scale true."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile

from tests.cli.runner import succeed


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def made(source, steps, device):
    command, *rest = steps.split()
    succeed(command, source, *rest, "-o", "out.tif", "--device", device)
    return tifffile.imread("out.tif")


@pytest.mark.parametrize("white", [100, 1000])
def test_convert_and_stats_take_the_maxval_as_white(device, white):
    Path("in.pgm").write_text(f"P2 3 1 {white} 0 {white // 5} {white}\n")
    assert made("in.pgm", "convert --type uint8", device).tolist() == [[0, 51, 255]]
    assert "from 0 to 1: mean=[0.4]" in succeed("stats", "in.pgm", "--summary", "--device", device)


@pytest.mark.parametrize("steps", ["resize --factor 0.5", "pyrdown --premultiply"])
@pytest.mark.parametrize(("bits", "dtype"), [(10, "u2"), (6, "u1")])
def test_opaque_colours_of_narrow_samples_keep_their_values(device, steps, bits, dtype):
    pixel = [37, 21, 5, 2**bits - 1]
    pixels = np.full((8, 8, 4), pixel, dtype)
    Path("in.jp2").write_bytes(imagecodecs.jpeg2k_encode(pixels, bitspersample=bits, reversible=True))
    assert (made("in.jp2", steps, device) == pixel).all()


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("convert --type float32", 299),
        ("convert --type uint8 --from-range 14900:15155", 299),
        ("filter --kernel twice.txt", 2 * 299),
        ("filter --kernel twice.txt --separable --keep-type", 4 * 299),
    ],
)
def test_gdal_reads_the_right_quantity(device, steps, expected):
    rasterio = pytest.importorskip("rasterio")
    with rasterio.open("in.tif", "w", "GTiff", 4, 4, 1, dtype="uint16") as file:
        file.write(np.full((1, 4, 4), 15000, "u2"))
        file.scales, file.offsets = [0.01], [149]
    Path("twice.txt").write_text("1 1\n")
    made("in.tif", steps, device)
    with rasterio.open("out.tif") as file:
        np.testing.assert_allclose(file.read(1) * file.scales[0] + file.offsets[0], expected, rtol=1e-6)
