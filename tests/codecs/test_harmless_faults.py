"""Faults that leave every pixel there are read with a warning, on either codec, and fail under `strict`."""

import io
import random
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile

import gpuproc
from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.gpu_registry import DECODERS
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from tests.codecs.files import (
    IEND,
    assert_same,
    by_pillow,
    chunk,
    decoded,
    encoded,
    exif_block,
    header_of,
    ihdr,
    in_pillow,
    noise,
    photograph,
    png_of,
    read,
    srgb_profile,
    written_by,
)
from tests.support import decode_on_gpu

GREY, PHOTO = noise(1, height=6, width=9), photograph()
ROWS = np.insert(GREY, 0, 0, axis=1).tobytes()
STREAM = zlib.compress(ROWS)
HEAD, DATA, TEXT = ihdr(9, 6), (b"IDAT", STREAM), (b"tEXt", b"Comment\0words")
GREYS = b"PLTE", np.arange(256, dtype="u1").repeat(3).tobytes()
END, JUNK = b"\xff\xd9", bytes(range(1, 41))
BASELINE, PROGRESSIVE = by_pillow(PHOTO, "JPEG"), by_pillow(PHOTO, "JPEG", progressive=True)
RESTARTS = cv2.imencode(".jpg", PHOTO, (cv2.IMWRITE_JPEG_RST_INTERVAL, 2))[1].tobytes()
WEBP = by_pillow(PHOTO, "WEBP", lossless=True, xmp=b"<words/>" * 9)


def bad_crc(spoiled, *chunks):
    whole = chunk(*spoiled)
    return png_of(*chunks).replace(whole, whole[:-1] + bytes([whole[-1] ^ 1]))


def before(data, marker, junk=JUNK):
    at = data.rindex(marker)
    return data[:at] + junk + data[at:]


def tiff_with(tag, layout, offset, value, **options):
    """With a number put into a tag's entry, or with no tag into the link to the next page."""
    data = bytearray(written_by(tifffile.imwrite, GREY, **options))
    page = tifffile.TiffFile(io.BytesIO(data)).pages[0]
    at = page.tags[tag].offset + offset if tag else page.offset + 2 + 12 * len(page.tags)
    struct.pack_into(layout, data, at, value)
    return bytes(data)


def pixels(jpeg):
    return np.asarray(in_pillow(jpeg))


PROFILE = b"iCCP", b"a\0\0" + zlib.compress(srgb_profile())
HARMLESS = {
    "png text first": (bad_crc(TEXT, HEAD, TEXT, DATA, IEND), GREY, "bad CRC in its tEXt"),
    "png text last": (bad_crc(TEXT, HEAD, DATA, TEXT, IEND), GREY, "bad CRC in its tEXt"),
    "png profile": (bad_crc(PROFILE, HEAD, PROFILE, DATA, IEND), GREY, "bad CRC in its iCCP"),
    "png unused palette": (bad_crc(GREYS, HEAD, GREYS, DATA, IEND), GREY, "bad CRC in its PLTE"),
    "png end's crc": (bad_crc(IEND, HEAD, DATA, IEND), GREY, "bad CRC in its IEND"),
    "png no end": (png_of(HEAD, DATA), GREY, "no IEND"),
    "png cut in text": (png_of(HEAD, DATA, TEXT)[:-7], GREY, "no IEND"),
    "png junk for an end": (png_of(HEAD, DATA) + bytes(40), GREY, "no IEND"),
    "png bytes after the stream": (png_of(HEAD, (b"IDAT", STREAM + JUNK), IEND), GREY, "after the last row"),
    "png spare row": (
        png_of(HEAD, (b"IDAT", zlib.compress(ROWS + bytes(10))), IEND),
        GREY,
        "after the last row",
    ),
    "png split": (
        png_of(HEAD, (b"IDAT", STREAM[:9]), TEXT, (b"IDAT", STREAM[9:]), IEND),
        GREY,
        "not consecutive",
    ),
    "png late exif": (png_of(HEAD, DATA, (b"eXIf", exif_block(6)[6:]), IEND), GREY, "orientation.*ignored"),
    "png late alpha": (png_of(HEAD, DATA, (b"tRNS", b"\0\1"), IEND), GREY, "transparency.*ignored"),
    "png palette twice": (
        png_of(ihdr(9, 6, 8, 3), GREYS, GREYS, DATA, IEND),
        np.dstack([GREY] * 3),
        "repeats",
    ),
    "jpeg before the end": (before(BASELINE, END), pixels(BASELINE), "bytes to spare"),
    "jpeg with a marker in it": (
        before(BASELINE, END, JUNK + b"\xff\xc9ab" + JUNK),
        pixels(BASELINE),
        "to spare",
    ),
    "jpeg before a restart": (before(RESTARTS, b"\xff\xd2"), pixels(RESTARTS), "bytes to spare"),
    "jpeg between scans": (before(PROGRESSIVE, b"\xff\xc4"), pixels(PROGRESSIVE), "bytes to spare"),
    "jpeg after the last scan": (before(PROGRESSIVE, END), pixels(PROGRESSIVE), "bytes to spare"),
    "jpeg no end": (BASELINE[:-2], pixels(BASELINE), "no end marker"),
    "jpeg half an end": (PROGRESSIVE[:-1], pixels(PROGRESSIVE), "no end marker"),
    "tiff tag's place": (tiff_with("Software", "<I", 8, 1 << 30), GREY, "tag 305"),
    "tiff tag's type": (tiff_with("XResolution", "<H", 2, 99), GREY, "tag 282"),
    "tiff link past the end": (tiff_with(None, "<I", 0, 1 << 30), GREY, "further page"),
    "tiff link to itself": (tiff_with(None, "<I", 0, 8), GREY, "further page"),
    "tiff strip size": (tiff_with("StripByteCounts", "<I", 8, 900), GREY, "last strip"),
    "tiff lzw strip size": (
        tiff_with("StripByteCounts", "<I", 8, 900, compression="lzw"),
        GREY,
        "last strip",
    ),
    "webp cut in its notes": (WEBP[:-20], PHOTO, "cut short after"),
    "npy": (written_by(np.save, GREY) + b"end", GREY, "3 bytes longer"),
    "pgm": (encoded("pgm", GREY) + b"# end", GREY, "5 bytes longer"),
    "pfm": (encoded("pfm", GREY.astype("f4")) + bytes(7), GREY.astype("f4"), "7 bytes longer"),
    "pgm as text": (b"P2 2 1 255\n7 9\n\x1a", np.array([[7, 9]], "u1"), "after its last sample"),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_fault_is_read_with_a_warning_unless_strict(name):
    data, expected, cause = HARMLESS[name]
    with pytest.warns(gpuproc.InputWarning, match=cause) as caught:
        assert_same(gpuproc.imread(data), expected)
    assert len(caught) == 1
    with pytest.raises(InputError, match=f"{cause}.*without --strict") as refusal:
        gpuproc.imread(data, strict=True)
    assert refusal.value.kind == "damaged"


@pytest.mark.parametrize("name", HARMLESS)
def test_a_gpu_decoder_leaves_a_fault_to_the_host_unless_the_header_reported_it(lane, name):
    data, expected, _ = HARMLESS[name]
    header = header_of(data)
    decoder = next((each for each in DECODERS if each.takes(header, len(data))), None)
    (image,) = decode_on_gpu(lane, decoder, [data]) if decoder else [None]
    assert read(data).warnings
    if image is not None:
        assert_same(image, expected)
        assert header.warnings == read(data).warnings


@pytest.mark.parametrize("padding", [0, 300_000])
def test_a_source_has_the_warnings_of_its_decoding(tmp_path, padding):
    (tmp_path / "a.png").write_bytes(HARMLESS["png text last"][0] + bytes(padding))
    source = ImageFile.open(str(tmp_path / "a.png"), ReadOptions())
    assert source.warnings == ()
    assert_same(source.decode(), GREY)
    assert ["tEXt" in warning for warning in source.warnings] == [True]


KEY, EXIF = (b"tRNS", b"\0\1"), (b"eXIf", exif_block(6)[6:])
SPARE = before(RESTARTS, b"\xff\xd0")
DAMAGE = {
    "png pixels": bad_crc(DATA, HEAD, DATA, IEND),
    "png palette": bad_crc(GREYS, ihdr(9, 6, 8, 3), GREYS, DATA, IEND),
    "png transparency": bad_crc(KEY, HEAD, KEY, DATA, IEND),
    "png transparency's name": png_of(HEAD, KEY, DATA, IEND).replace(b"tRNS", b"tRNR"),
    "png orientation": bad_crc(EXIF, HEAD, EXIF, DATA, IEND),
    "png cut in the last crc": png_of(HEAD, DATA)[:-1],
    "png cut between chunks": png_of(HEAD, (b"IDAT", STREAM[:-4])),
    "png spare row, bad sum": png_of(HEAD, (b"IDAT", zlib.compress(ROWS + bytes(10))[:-1] + b"?"), IEND),
    "png endless": png_of(HEAD, (b"IDAT", zlib.compress(ROWS + bytes(2 << 20))), IEND),
    "jpeg cut": BASELINE[:-30],
    "jpeg extra bytes, then cut": SPARE[:-30] + END,
    "jpeg extra bytes, then a short interval": SPARE[: SPARE.rindex(b"\xff\xd3") - 30]
    + SPARE[SPARE.rindex(b"\xff\xd3") :],
    "jpeg extra bytes, then a lost interval": SPARE[: SPARE.rindex(b"\xff\xd2")]
    + SPARE[SPARE.rindex(b"\xff\xd3") :],
    "jpeg cut between scans": PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xc4")],
    "tiff compression's type": tiff_with("Compression", "<H", 2, 99, compression="lzw"),
    "tiff strip": written_by(tifffile.imwrite, GREY)[:-1],
    "tiff lzw strip": written_by(tifffile.imwrite, GREY, compression="lzw")[:-9],
    "webp": WEBP[:-200],
    "pgm with further rows": encoded("pgm", GREY).replace(b"9 6", b"9 4"),
    "pgm with further columns": encoded("pgm", GREY).replace(b"9 6", b"8 6"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_still_fails(name):
    with pytest.raises(InputError) as refusal:
        read(DAMAGE[name])
    assert refusal.value.kind == "damaged"


def test_the_advice_on_a_damaged_orientation_works():
    with pytest.raises(InputError, match="--no-orient"):
        read(DAMAGE["png orientation"])
    assert_same(read(DAMAGE["png orientation"], orient=False).image, GREY)


@pytest.mark.parametrize(
    "name",
    [
        "png text last",
        "jpeg before a restart",
        "jpeg between scans",
        "webp cut in its notes",
        "tiff lzw strip size",
    ],
)
def test_a_file_cut_anywhere_fails_or_lost_nothing(name):
    data, expected, _ = HARMLESS[name]
    failures = 0
    for size in [*range(0, len(data), 11), *range(len(data) - 60, len(data))]:
        try:
            assert_same(read(data[:size]).image, expected)
        except InputError:
            failures += 1
    assert failures > len(data) // 22


def test_no_changed_bit_of_a_png_changes_a_pixel_or_goes_unsaid():
    data = png_of(HEAD, KEY, TEXT, DATA, TEXT, IEND)
    for bit in range(8 * len(data)):
        changed = bytearray(data)
        changed[bit // 8] ^= 1 << bit % 8
        try:
            image, warnings = read(changed)
        except InputError:
            continue
        assert warnings
        assert_same(image, decoded(data))


def test_spare_bytes_are_told_from_a_decoder_that_lost_its_place():
    """A decoder that is thrown off also finishes early. Only some of the time does that look the same."""
    rng, passed = random.Random(0), 0
    for height in range(17, 77):
        data = by_pillow(
            photograph(height, 61), "JPEG", quality=rng.randrange(30, 99), subsampling=height % 3
        )
        assert_same(read(before(data, END, rng.randbytes(30).replace(b"\xff", b"a"))).image, pixels(data))
        at = data.index(b"\xff\xc0") + 5
        try:
            passed += bool(read(data[:at] + (height - 16).to_bytes(2) + data[at + 2 :]))
        except InputError:
            continue
    assert passed < 35
