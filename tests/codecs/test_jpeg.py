import struct

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

from gpuproc.core.errors import InputError
from tests.codecs.files import assert_same, by_pillow, decoded, encoded, header_of, in_pillow, photograph

PHOTO = photograph()
END = b"\xff\xd9"


def by_opencv(*options):
    return cv2.imencode(".jpg", PHOTO, options)[1].tobytes()


KINDS = {
    "420": by_pillow(PHOTO, "JPEG"),
    "422": by_pillow(PHOTO, "JPEG", subsampling=1),
    "444": by_pillow(PHOTO[:41, :53], "JPEG", subsampling=0),
    "440": by_opencv(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440),
    "411": by_opencv(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411),
    "grey": by_pillow(PHOTO[..., 1], "JPEG"),
    "optimised": by_pillow(PHOTO, "JPEG", optimize=True),
    "restarts": by_opencv(cv2.IMWRITE_JPEG_RST_INTERVAL, 2),
    "progressive": by_pillow(PHOTO, "JPEG", progressive=True),
    "rgb": by_pillow(PHOTO, "JPEG", keep_rgb=True),
    "cmyk": by_pillow(Image.frombytes("CMYK", (64, 48), np.dstack([PHOTO, PHOTO[::-1, :, 0]])), "JPEG"),
}
BASELINE = KINDS["420"]
SCAN = BASELINE.index(b"\xff\xda")
TWELVE_BITS = imagecodecs.jpeg8_encode(PHOTO.astype("u2") * 16, level=95, bitspersample=12)


@pytest.mark.parametrize("kind", KINDS)
def test_pixels_equal_pillows(kind):
    expected = np.asarray(in_pillow(KINDS[kind]).convert("L" if kind == "grey" else "RGB"))
    assert_same(decoded(KINDS[kind]), expected)
    assert header_of(KINDS[kind]).plain == (kind not in ("rgb", "cmyk"))
    assert header_of(KINDS[kind]).progressive == (kind == "progressive")


def test_twelve_bits_are_kept():
    image = decoded(TWELVE_BITS)
    assert image.dtype == np.uint16
    assert np.abs(image / 16 - PHOTO).mean() < 3


@pytest.mark.parametrize("ending", [b"", END], ids=["cut", "end marker put back"])
@pytest.mark.parametrize("kind", [*KINDS, "12 bits"])
def test_a_file_cut_anywhere_fails_or_lost_nothing(kind, ending):
    data = KINDS.get(kind, TWELVE_BITS)
    whole = decoded(data)
    for size in [*range(3, len(data) - 40, 7), *range(len(data) - 40, len(data) - 2)]:
        try:
            image = decoded(data[:size] + ending)
        except InputError:
            continue
        assert size >= len(data) - 4
        assert_same(image, whole)


def test_truncation_is_named():
    for data in (BASELINE[:-200], BASELINE[:-200] + END, BASELINE[:100]):
        with pytest.raises(InputError, match="truncated"):
            decoded(data)


def test_a_progressive_file_cut_between_scans_fails():
    data = KINDS["progressive"]
    with pytest.raises(InputError, match="last scans are missing"):
        decoded(data[: data.rindex(b"\xff\xda")] + END)


def test_a_lost_restart_interval_fails():
    data = KINDS["restarts"]
    scan = data.index(b"\xff\xda")
    with pytest.raises(InputError, match="damaged"):
        decoded(data[: data.index(b"\xff\xd1", scan)] + data[data.index(b"\xff\xd2", scan) :])


@pytest.mark.parametrize(
    "data",
    [
        BASELINE + b"a video, as phones append" + END,
        BASELINE[:SCAN] + b"\0\0\0" + BASELINE[SCAN:],
        BASELINE[:SCAN] + b"\xff\xff" + BASELINE[SCAN:],
        BASELINE[:-2] + bytes(500) + END,
        BASELINE[: SCAN + 11] + bytes(3) + BASELINE[SCAN + 14 :],
        BASELINE.replace(b"JFIF\0\1", b"JFIF\0\2"),
        BASELINE[:2]
        + b"\xff\xe1"
        + (len(KINDS["444"]) + 8).to_bytes(2)
        + b"Exif\0\0"
        + KINDS["444"]
        + BASELINE[2:],
    ],
    ids=["trailer", "stray bytes", "fill bytes", "padded scan", "zeroed scan fields", "JFIF 2", "thumbnail"],
)
def test_the_habits_of_cameras_change_no_pixel(data):
    assert_same(decoded(data), np.asarray(in_pillow(BASELINE)))


@pytest.mark.parametrize("order", "<>")
def test_a_stereo_pair_is_refused_and_a_preview_is_not(order):
    def with_index(*kinds):
        index = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "IH", 8, 2)
        index += struct.pack(order + "HHIIHHIII", 0xB001, 4, 1, 2, 0xB002, 7, 32, 38, 0)
        index += b"".join(struct.pack(order + "I12x", kind) for kind in kinds)
        return BASELINE[:2] + b"\xff\xe2" + (len(index) + 6).to_bytes(2) + b"MPF\0" + index + BASELINE[2:]

    pair = with_index(0x20020002, 0x020002)
    assert in_pillow(pair).mpinfo[0xB002][1]["Attribute"]["MPType"] == "Multi-Frame Image: (Disparity)"
    with pytest.raises(InputError, match="several views"):
        header_of(pair)
    assert_same(decoded(with_index(0x20030000, 0x010002)), np.asarray(in_pillow(BASELINE)))


def test_lossless_jpeg_is_refused_by_name():
    with pytest.raises(InputError, match="lossless"):
        header_of(imagecodecs.jpeg8_encode(PHOTO, lossless=True))


@pytest.mark.parametrize(("options", "quality"), [({}, 95), ({"quality": 40}, 40)])
@pytest.mark.parametrize("image", [PHOTO, PHOTO[..., 0], PHOTO[::-1, :33]], ids=["colour", "grey", "view"])
def test_output_equals_pillows_at_that_quality(image, options, quality):
    ours = in_pillow(encoded("jpg", image, **options))
    assert_same(np.asarray(ours), np.asarray(in_pillow(by_pillow(image, "JPEG", quality=quality))))
    assert image.ndim == 2 or JpegImagePlugin.get_sampling(ours) == 2
