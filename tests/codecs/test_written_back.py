"""What is read can be written in its own format, as a command does unless it is told another."""

import imagecodecs
import numpy as np
import pytest

import gpuproc
from gpuproc.core.errors import InputError
from tests.codecs.files import assert_same, encoded, in_pillow, noise, photograph, written_by


def cropped(tmp_path, name, data, device):
    (tmp_path / name).write_bytes(data)
    list(gpuproc.run(tmp_path / name, gpuproc.Crop(size=(8, 8), at=(0, 0)), tmp_path / "out", device=device))
    return (tmp_path / "out" / name).read_bytes()


def test_a_bmp_with_alpha(tmp_path, device):
    output = cropped(tmp_path, "a.bmp", imagecodecs.bmp_encode(noise(4)), device)
    assert_same(np.asarray(in_pillow(output)), noise(4)[:8, :8])


def test_a_jpeg_of_twelve_bits(tmp_path, device):
    image = photograph()[..., 1] * np.uint16(16)
    output = cropped(tmp_path, "a.jpg", imagecodecs.jpeg8_encode(image, 100, bitspersample=12), device)
    assert np.abs(imagecodecs.jpeg8_decode(output).astype(int) - image[:8, :8]).max() < 32
    with pytest.raises(InputError, match="cannot hold"):
        gpuproc.imwrite(tmp_path / "b.jpg", image)


@pytest.mark.parametrize("bits", [10, 12])
def test_a_heif_of_many_bits(tmp_path, device, bits):
    heif = pytest.importorskip("pillow_heif")
    image = noise(3, "u2", 64, 64) >> 16 - bits
    how = {"quality": -1, "chroma": 444, "matrix_coefficients": 0, "bit_depth": bits}
    data = written_by(lambda file: heif.encode(f"RGB;{bits}", (64, 64), image.tobytes(), file, **how))
    theirs = heif.open_heif(
        cropped(tmp_path, "a.heic", data, device), convert_hdr_to_8bit=False, hdr_to_16bit=False
    )
    assert theirs.info["bit_depth"] == bits
    assert_same(np.asarray(theirs), image[:8, :8])
    with pytest.raises(InputError, match="cannot hold samples of 16 bits"):
        encoded("heic", image)
