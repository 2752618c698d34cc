"""imread and imwrite, and what holds for every format."""

import os
import subprocess
import sys
import tarfile

import cv2
import numpy as np
import pytest
from PIL import Image

import gpuproc
from gpuproc import codecs
from gpuproc.core.errors import InputError, UsageError
from tests.codecs.files import assert_same, by_pillow, decoded, encoded, header_of, noise, written_by
from tests.support import ROOT

LOSSLESS = {
    "png": (3, "u2"),
    "tif": (2, "i2"),
    "pfm": (3, "f4"),
    "ppm": (3, "u2"),
    "npy": (4, "f8"),
    "exr": (3, "f4"),
    "webp": (3, "u1"),
    "avif": (4, "u1"),
    "jp2": (3, "u2"),
    "j2k": (1, "i2"),
    "jxl": (2, "u2"),
    "bmp": (3, "u1"),
    "gif": (1, "u1"),
    "tga": (4, "u1"),
}


@pytest.mark.parametrize("extension", LOSSLESS)
def test_any_view_is_written_and_read_back_under_any_name(tmp_path, extension):
    image = noise(*LOSSLESS[extension])
    swapped = image.astype(image.dtype.newbyteorder(">"))
    path = tmp_path / "new folder" / f"image.{extension.upper()}"
    for view in (image, image[::-1, ::2], image.swapaxes(0, 1), image[:1, :1], swapped):
        gpuproc.imwrite(path, view)
        back = gpuproc.imread(path.rename(tmp_path / "misnamed.jpg"))
        assert_same(back, view.astype(image.dtype))
        assert back.flags.c_contiguous and back.flags.writeable
    assert os.listdir(path.parent) == []


@pytest.mark.parametrize("extension", [*LOSSLESS, "jpg"])
def test_a_single_row_or_column_is_written_whatever_its_strides(tmp_path, extension):
    line = noise(*LOSSLESS.get(extension, (3, "u1")))[0]
    views = [line[:, None], line[None], line[None].swapaxes(0, 1), np.broadcast_to(line, (1, *line.shape))]
    for view in views:
        gpuproc.imwrite(tmp_path / f"view.{extension}", view)
        gpuproc.imwrite(tmp_path / f"copy.{extension}", view.copy())
        assert_same(*(gpuproc.imread(tmp_path / f"{name}.{extension}") for name in ("view", "copy")))


@pytest.mark.parametrize("extension", ["png", "tif", "pgm", "npy", "bmp", "gif", "tga"])
def test_a_channel_axis_of_one_is_grey(extension):
    assert_same(decoded(encoded(extension, noise(1)[..., None])), noise(1))


def test_a_device_image_is_written_in_rgb_order(tmp_path, gpu):
    gpuproc.imwrite(tmp_path / "a.png", gpuproc.DeviceImage.from_host(noise()))
    assert_same(cv2.imread(str(tmp_path / "a.png"))[..., ::-1], noise())


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("a.png", noise(1, "f4"), "PNG cannot hold .* float32; write .tif or .pfm or .npy instead"),
        ("a.png", noise(1, "i2"), "PNG cannot hold .* int16; write .tif or .npy"),
        ("a.jpg", noise(4), "JPEG cannot hold .* 4-channel uint8; write .png"),
        ("a.jpg", noise(3, "u2"), "JPEG cannot hold .* uint16; write .png"),
        ("a.jpg", noise(1, width=65501, height=1), "JPEG cannot hold 65501 x 1 pixels: a side is too long"),
        ("a.pfm", noise(1, "f8"), "PFM cannot hold .* float64; write .tif"),
        ("a.pgm", noise(3), "PGM cannot hold"),
        ("a.gif", noise(3, "u2"), "GIF cannot hold"),
        ("a.avif", noise(3, "u2"), "AVIF of 12 bits cannot hold the value 6.*write .png"),
        ("a.qoi", noise(3), "QOI is read but not written; write .png"),
        ("a.bmp", noise(2), "BMP cannot hold"),
        ("a.ply", noise(3, "f4"), "PLY cannot hold"),
        ("a.png", noise(1) > 9, "bool.*uint8"),
        ("a.png", np.zeros((0, 4), "u1"), "not empty"),
        ("a.png", np.zeros((3, 8, 8), "u1"), "1 to 4 channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_is_narrowed_and_the_old_file_stays(tmp_path, name, image, cause):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        gpuproc.imwrite(tmp_path / name, image)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_bad_arguments(tmp_path):
    with pytest.raises(UsageError, match=r"no known image format.*png"):
        gpuproc.imwrite(tmp_path / "a.xyz", noise())
    with pytest.raises(UsageError, match="can be written") as refusal:
        gpuproc.imwrite(tmp_path / "a.xyz", noise())
    for extension in str(refusal.value).rpartition(": ")[2].partition(";")[0].split(", "):
        gpuproc.imwrite(tmp_path / f"b.{extension}", noise(1, "f4" if extension == "pfm" else "u1"))
    for quality in (0, 101, 9.5):
        with pytest.raises(UsageError, match="quality"):
            gpuproc.imwrite(tmp_path / "a.jpg", noise(), quality=quality)
    with pytest.raises(FileNotFoundError):
        gpuproc.imread(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"just some notes", "not an image"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>", "HTML"),
        (b"ply\nformat ascii 1.0\n", "PLY"),
        (b"\0\0\0\x1cftypisom", "a video"),
        (bytes(128) + b"DICM", "DICOM.*save it as PNG"),
        (b"SIMPLE  =                    T", "FITS.*save it as PNG"),
        (b"\x89HDF\r\n\x1a\n", "HDF5.*save it as NPY"),
        (b"\x5c\1\0\0".ljust(344, b"\0") + b"n+1\0", "NIfTI"),
        (tarfile.TarInfo("a.png").tobuf(), "a tar archive"),
        (b"8BPS\0\1", "Photoshop.*save it as PNG"),
        (bytes(100), "begins with zeros"),
        (written_by(np.savez, noise()), "NPZ"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_image_is_named(tmp_path, data, cause):
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match=f"a.png: .*{cause}"):
        gpuproc.imread(tmp_path / "a.png")


@pytest.mark.parametrize("plugin", ["PNG", "TIFF", "GIF", "WEBP"])
def test_several_frames_are_refused_from_the_header(plugin):
    data = by_pillow(noise(), plugin, save_all=True, append_images=[Image.fromarray(255 - noise())])
    with pytest.raises(InputError, match=r"several (frames|pages)"):
        header_of(data)


@pytest.mark.parametrize("extension", LOSSLESS)
def test_a_file_cut_short_fails_or_lost_nothing(extension):
    image = noise(*LOSSLESS[extension], height=5, width=6)
    data = encoded(extension, image)
    # A GIF and a TGA end with bytes that are not pixels.
    spare = {"gif": 4, "tga": 26, "bmp": 2}.get(extension, 0)
    for size in range(len(data)):
        try:
            back = decoded(data[:size])
        except InputError:
            continue
        assert size >= len(data) - spare
        assert_same(back, image)


@pytest.mark.parametrize("replacement", [("png", noise(width=20)), ("ppm", noise())])
def test_a_file_replaced_after_its_header_was_read(replacement):
    with pytest.raises(InputError, match="changed while"):
        codecs.decode(encoded(*replacement), header_of(encoded("png", noise())))


@pytest.mark.parametrize("extension", ["png", "jpg", "pfm", "npy", "ppm", "exr", "tif", "webp", "bmp"])
def test_a_header_costs_one_small_read(extension):
    data = encoded(extension, noise(*LOSSLESS.get(extension, (3, "u1")), height=200, width=200))
    reads = []

    def read(offset, size):
        reads.append((offset, size))
        return data[offset : offset + size]

    assert codecs.read_header(read, len(data)).spec.width == 200
    assert reads == [(0, 4096)]


@pytest.mark.parametrize("extension", [*LOSSLESS, "jpg"])
def test_pixels_outlive_the_buffer_they_were_read_from(extension):
    data = encoded(extension, noise(*LOSSLESS.get(extension, (3, "u1"))))
    buffer = np.frombuffer(data, "u1").copy()
    image = codecs.decode(buffer.data, header_of(data)).image
    buffer[:] = 0
    assert_same(image, decoded(data))


def test_a_png_is_read_and_written_without_heavy_libraries(tmp_path):
    script = (
        "import sys, numpy, gpuproc;"
        "gpuproc.imwrite(sys.argv[1], numpy.zeros((1080, 1920, 3), 'u1')); gpuproc.imread(sys.argv[1]);"
        "print({'numba', 'cupy', 'PIL', 'imageio', 'tifffile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.png"], cwd=ROOT) == b"set()\n"
