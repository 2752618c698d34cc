"""What is measured in one picture, and the flags that follow from it."""

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.ops.audit.options import FLAGS

THUMBNAIL, COLOR_CELLS = 32, 8
# What copies are found by. The colours are half of red less grey, and half of blue less grey.
FINGERPRINT = np.dtype(
    [("thumbnail", "u1", (THUMBNAIL, THUMBNAIL)), ("colors", "i1", (2, COLOR_CELLS, COLOR_CELLS))]
)

# Levels are of the grey picture, from 0 to 255.
MEASURES = np.dtype(
    [
        ("digest", "<u8"),  # of the decoded pixels
        ("phash", "<u8"),
        ("total", "<u8"),  # of the levels
        ("detail", "<u8"),  # how many pixels have the fine detail that compression removes first
        ("width", "<i4"),
        ("height", "<i4"),
        ("color", "<u4"),  # the most that two channels of a pixel differ by
        ("edges", "<u4"),  # the square of the sharpness, where 65536 is the most
        ("least", "u1"),
        ("low", "u1"),  # the 1st percentile
        ("high", "u1"),  # the 99th
        ("greatest", "u1"),
        ("content", "<u4"),
    ]
)
# `Record` of measure.cu. An index stores these, so a change needs a new version of that format.
RECORD = np.dtype([*MEASURES.descr, *FINGERPRINT.descr])
# Places in a record's bytes, since NumPy is slow for one record.
_OFFSETS = {name: field[1] for name, field in (MEASURES.fields or {}).items()}
_DIGEST_BYTES, _LEVELS = MEASURES["digest"].itemsize, slice(_OFFSETS["least"], _OFFSETS["greatest"] + 1)
# The values of `content`. A deep picture has more than 8 bits, and a map is a mask, depths or other data.
PICTURE, DEEP_PICTURE, MAP = range(3)

# The grounds that a transparent picture is laid over.
BLACK, WHITE = 0, 255

BITS = {name: 1 << at for at, name in enumerate(FLAGS)}
# The names in each set of bits.
NAMES = [tuple(name for name, bit in BITS.items() if bits & bit) for bits in range(1 << len(FLAGS))]
# The flags that leave a picture off the list to keep.
FAULTS = sum(BITS.values()) - BITS["grey"]

MOST_ASPECT = 4
MOST_BLANK_RANGE = 8
DARK_BELOW, BRIGHT_ABOVE = 70, 185
# A small subject on black or white is not badly exposed. It has levels beyond these.
LIT_ABOVE, INK_BELOW = 185, 128
BLURRY_BELOW = 43
# Lossy formats give a grey picture a little colour.
_MOST_GREY_COLOR = 3


def brightness(measures: Array) -> Array:
    return (measures["total"] / (measures["width"].astype(np.float64) * measures["height"])).round(2)


def sharpness(measures: Array) -> Array:
    return (np.sqrt(measures["edges"]) * (100 / 256)).round(1)


def flags_of(measures: Array, min_side: int) -> Array:
    """The bits of the flags that depend on no other picture."""
    width, height = (measures[side].astype(np.int64) for side in ("width", "height"))
    shorter, longer = np.minimum(width, height), np.maximum(width, height)
    content = measures["content"]
    is_picture = content != MAP
    # A deep picture often fills only a small part of its type's range.
    is_blank = measures["greatest"] - measures["least"] <= MOST_BLANK_RANGE * (content == PICTURE)
    found = {
        "small": shorter < min_side,
        "odd-shape": longer > MOST_ASPECT * shorter,
        "blank": is_picture & is_blank,
        "dark": is_picture & (measures["high"] < DARK_BELOW) & (measures["greatest"] <= LIT_ABOVE),
        "bright": is_picture & (measures["low"] > BRIGHT_ABOVE) & (measures["least"] >= INK_BELOW),
        "blurry": is_picture & ~is_blank & (sharpness(measures) < BLURRY_BELOW),
        "grey": is_picture & (measures["color"] <= _MOST_GREY_COLOR),
    }
    return sum((BITS[name] * has for name, has in found.items()), np.zeros(len(measures), np.int64))


def is_pale(record: bytes) -> bool:
    """Whether a white ground may be what makes this picture blank or bright."""
    least, low, _, greatest = record[_LEVELS]
    return greatest - least <= MOST_BLANK_RANGE or (low > BRIGHT_ABOVE and least >= INK_BELOW)


def on_better_ground(white: bytes, black: bytes) -> bytes:
    """One record, of a picture's records over these grounds. The digest is that of `white`."""
    span, black_span = (each[_LEVELS][-1] - each[_LEVELS][0] for each in (white, black))
    if black_span <= span or not is_pale(white):
        return white
    # Copies without alpha were mostly laid over white, so that fingerprint stays if it shows anything.
    fingerprint = (white if span > MOST_BLANK_RANGE else black)[MEASURES.itemsize :]
    return white[:_DIGEST_BYTES] + black[_DIGEST_BYTES : MEASURES.itemsize] + fingerprint
