"""A file that begins as the last one did gets its header. Any difference that matters must be seen."""

import io

import numpy as np
import pytest
from PIL import Image

from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.reading import from_memory
from gpuproc.codecs.registry import decode_unchanged, read_header, read_header_of
from gpuproc.core.errors import InputError
from tests.codecs.files import chunk, exif_block, srgb_profile

OPTIONS = ReadOptions()


def tile(seed, format, mode="RGB", **options):
    pixels = np.random.default_rng(seed).integers(0, 40 * seed, (16, 24, 3), np.uint8)
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def outcome(read, *arguments):
    try:
        return read(*arguments)._replace(parsed=None)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("format", ["png", "jpeg"])
def test_tiles_share_a_header_and_keep_their_pixels(format):
    first, second = tile(1, format), tile(2, format)
    header = read_header_of(first, OPTIONS)
    assert len(first) != len(second) and read_header_of(second, OPTIONS) is header
    assert np.array_equal(decode_unchanged(second, header).image, Image.open(io.BytesIO(second)))


@pytest.mark.parametrize("format", ["png", "jpeg"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_no_changed_byte_and_no_cut_is_missed(format, mode):
    file = tile(1, format, mode, dpi=(300, 300), exif=b"Exif\0\0" + exif_block(6), icc_profile=srgb_profile())
    for at in range(len(file)):
        for other in file[:at] + bytes([file[at] ^ 0x21]) + file[at + 1 :], file[:at]:
            read_header_of(file, OPTIONS)
            alone = outcome(read_header, from_memory(other), len(other), OPTIONS)
            assert outcome(read_header_of, other, OPTIONS) == alone


def test_other_options_give_another_header():
    file = tile(1, "jpeg", exif=b"Exif\0\0" + exif_block(6))
    assert [read_header_of(file, ReadOptions(orient=orient)).spec.width for orient in (True, False)] == [
        16,
        24,
    ]


def test_text_after_the_pixels_is_each_files_own():
    file, options = tile(1, "png"), ReadOptions(metadata=True)
    for title in "one", "two":
        titled = file[:-12] + chunk(b"tEXt", b"Title\0" + title.encode()) + file[-12:]
        assert read_header_of(titled, options).tags.text == (("Title", title),)
