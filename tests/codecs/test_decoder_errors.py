"""A decoding library's failure is sorted by its cause: a lack of memory does not mean a damaged file."""

import logging

import imagecodecs
import numpy as np
import pytest
import simplejpeg

import gpuproc
from gpuproc.codecs.reading import blame_file

CAUSES = [
    ("avifDecoderNextImage returned 'Out of memory'", "limit"),
    ("WebPDecode returned VP8_STATUS_OUT_OF_MEMORY", "limit"),
    ("Insufficient memory (case 4)", "limit"),
    ("Not enough memory to decode tiles", "limit"),
    pytest.param("x" * 300 + ": out of memory", "limit", id="long"),
    ("avifDecoderParse returned 'Truncated data'", "damaged"),
    ("index out of range", "damaged"),
]


@pytest.mark.parametrize(("message", "kind"), CAUSES)
def test_an_error_that_a_decoder_raises(message, kind, tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError(message)

    gpuproc.imwrite(tmp_path / "a.avif", np.zeros((8, 8, 3), np.uint8))
    monkeypatch.setattr(imagecodecs, "avif_decode", fail)
    with pytest.raises(gpuproc.InputError) as caught:
        gpuproc.imread(tmp_path / "a.avif")
    assert caught.value.kind == kind
    assert str(caught.value).endswith("not enough memory to read this AVIF") == (kind == "limit")


@pytest.mark.parametrize(("message", "kind"), CAUSES)
def test_an_error_that_a_decoder_logs(message, kind):
    with pytest.raises(gpuproc.InputError) as caught, blame_file("TIFF"):
        logging.getLogger("tifffile").error(message)
    assert caught.value.kind == kind


@pytest.mark.parametrize(("message", "kind"), CAUSES)
def test_an_error_of_the_strict_jpeg_decoder(message, kind, tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise ValueError(message)

    gpuproc.imwrite(tmp_path / "a.jpg", np.zeros((8, 8, 3), np.uint8))
    monkeypatch.setattr(simplejpeg, "decode_jpeg", fail)
    with pytest.raises(gpuproc.InputError) as caught:
        gpuproc.imread(tmp_path / "a.jpg")
    assert caught.value.kind == kind
