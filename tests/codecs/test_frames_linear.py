"""Taking every frame of a file reads about the same for each, however many there are."""

import os
import tarfile
import zipfile

import numpy as np
import OpenEXR
import psutil
import pytest
import tifffile

import gpuproc
from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.image_file import ImageFile
from gpuproc.codecs.tiff.decode_cuda import TiffDecoder
from gpuproc.cuda.arrays import to_host
from tests.cli.runner import run_cli


def frames(count, dtype):
    return np.random.default_rng(0).integers(0, 256, (count, 40, 64)).astype(dtype)


def save(path, count):
    """Gives the frames."""
    kind = path.suffix
    pixels = frames(count, "f4" if kind in (".pfm", ".exr") else "f2" if kind == ".npy" else "u1")
    if kind == ".tif":
        tifffile.imwrite(path, pixels, compression="zlib", rowsperstrip=16, photometric="minisblack")
    elif kind == ".exr":
        OpenEXR.File([OpenEXR.Part({}, {"Y": each}, str(at)) for at, each in enumerate(pixels)]).write(
            str(path)
        )
    else:
        with path.open("wb") as file:
            for each in pixels:
                if kind == ".npy":
                    np.save(file, each)
                else:
                    file.write(
                        b"Pf 64 40 -1\n" + each[::-1].tobytes()
                        if kind == ".pfm"
                        else b"P5 64 40 255\n" + each.tobytes()
                    )
    return pixels


def bytes_read():
    return psutil.Process().io_counters().read_chars


@pytest.mark.parametrize("extension", ["tif", "pfm", "pgm", "npy", "exr"])
def test_a_frame_costs_no_more_in_a_longer_file(tmp_path, extension):
    def cost(count):
        pixels = save(path := tmp_path / f"{count}.{extension}", count)
        ImageFile.open(str(path), ReadOptions(frame=0)).decode()
        before = bytes_read()
        for frame in range(count):
            np.testing.assert_array_equal(
                ImageFile.open(str(path), ReadOptions(frame=frame)).decode(), pixels[frame]
            )
        return (bytes_read() - before) / count

    assert cost(200) < 1.5 * cost(20)


def test_only_a_pages_own_bytes_go_to_the_gpu(tmp_path):
    pixels = save(path := tmp_path / "a.tif", 50)
    source = ImageFile.open(str(path), ReadOptions(frame=30))
    assert TiffDecoder().extent(source.header, source.size)[1] < 1.1 * pixels[0].nbytes


def test_a_replaced_file_is_indexed_anew(tmp_path):
    save(path := tmp_path / "a.tif", 5)
    assert ImageFile.open(str(path), ReadOptions(frame=1)).header.frames == 5
    pixels = save(tmp_path / "b.tif", 9)
    os.replace(tmp_path / "b.tif", path)
    np.testing.assert_array_equal(ImageFile.open(str(path), ReadOptions(frame=8)).decode(), pixels[8])


def test_a_tiled_part_of_an_exr(tmp_path):
    tiles = OpenEXR.TileDescription()
    tiles.xSize = tiles.ySize = 16
    headers, pixels = [{}, {"type": OpenEXR.tiledimage, "tiles": tiles}, {}], frames(3, "f4")
    parts = [OpenEXR.Part(header, {"Y": pixels[at]}, str(at)) for at, header in enumerate(headers)]
    OpenEXR.File(parts).write(path := str(tmp_path / "a.exr"))
    for frame in range(3):
        np.testing.assert_array_equal(ImageFile.open(path, ReadOptions(frame=frame)).decode(), pixels[frame])


@pytest.mark.parametrize("name", ["a.tif", "a.tar", "a.zip"])
def test_all_the_pages_on_either_device(tmp_path, device, name):
    pixels = save(path := tmp_path / "a.tif", 6)
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(path, "a.tif")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, "a.tif")
    images = gpuproc.load([tmp_path / name], frame="all", device=device)
    np.testing.assert_array_equal([to_host(image) for _, image in images], pixels)


def test_the_gpu_decodes_every_page_itself(tmp_path, gpu):
    save(path := tmp_path / "a.tif", 6)
    said = run_cli(
        "convert", path, "--frame", "all", "-o", f"{tmp_path}/out/", "--device", "cuda", "--stats"
    )[2]
    assert "decode tiff gpu" in said and "decode tiff cpu" not in said
