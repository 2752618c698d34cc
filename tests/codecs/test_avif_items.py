"""AVIF files put together by hand from coded pictures: crop boxes and grids."""

import struct

import imagecodecs
import numpy as np
import pytest

from gpuproc.core.errors import InputError
from tests.codecs.files import assert_same, decoded, header_of, noise, read

ALPHA = b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0"


def box(kind, body):
    return (len(body) + 8).to_bytes(4) + kind + body


def size_of(width, height):
    return box(b"ispe", struct.pack(">4xII", width, height))


def coded(image, *more):
    """An item: its kind, its bytes and its properties."""
    file = imagecodecs.avif_encode(np.ascontiguousarray(image), 100, speed=10)
    starts = [file.index(kind) - 4 for kind in (b"ispe", b"pixi", b"av1C", b"colr")]
    properties = [file[at : at + int.from_bytes(file[at : at + 4])] for at in starts]
    return b"av01", file[file.index(b"mdat") + 4 :], [*properties, *more]


def avif_of(items, links=()):
    """Item 1 is the picture. A link is a kind, an item and the items that it names."""

    def meta(offset):
        locations = entries = uses = b""
        listed = []
        for number, (kind, content, properties) in enumerate(items, 1):
            locations += struct.pack(">HHHII", number, 0, 1, offset, len(content))
            offset += len(content)
            entries += box(b"infe", struct.pack(">B3xH2x4sx", 2, number, kind))
            uses += struct.pack(">HB", number, len(properties))
            for each in properties:
                listed.append(each)
                uses += bytes((len(listed) | 0x80 * (each[4:8] in (b"av1C", b"clap", b"irot")),))
        count = len(items).to_bytes(2)
        named = b"".join(
            box(kind, struct.pack(f">HH{len(to)}H", item, len(to), *to)) for kind, item, to in links
        )
        parts = [
            box(b"hdlr", bytes(8) + b"pict" + bytes(13)),
            box(b"pitm", bytes(5) + b"\1"),
            box(b"iloc", bytes(4) + b"\x44\0" + count + locations),
            box(b"iinf", bytes(4) + count + entries),
            box(b"iref", bytes(4) + named),
            box(b"iprp", box(b"ipco", b"".join(listed)) + box(b"ipma", bytes(6) + count + uses)),
        ]
        return box(b"ftyp", b"avif\0\0\0\0avifmif1miaf") + box(b"meta", bytes(4) + b"".join(parts))

    return meta(len(meta(0)) + 8) + box(b"mdat", b"".join(content for _, content, _ in items))


def crop_box(width, height, x, y):
    return box(b"clap", struct.pack(">4IiIiI", width, 1, height, 1, x, 1, y, 1))


def test_the_crop_box_is_applied_before_the_turn():
    image = noise(3, height=40, width=64)
    data = avif_of([coded(image, crop_box(20, 10, -6, 3), box(b"irot", b"\1"))])
    assert_same(decoded(data, orient=False), image[18:28, 16:36])
    assert_same(decoded(data), np.rot90(image[18:28, 16:36]))


def test_the_limit_counts_the_pixels_that_are_cropped_away():
    data = avif_of([coded(noise(3, height=40, width=64), crop_box(20, 10, 0, 0))])
    with pytest.raises(InputError, match="64 x 40 pixels, which is over the limit"):
        header_of(data, max_pixels=1000)


def test_a_crop_box_outside_the_picture_is_ignored_with_a_warning():
    image = noise(3, height=40, width=64)
    pixels, warnings = read(avif_of([coded(image, crop_box(20, 10, 60, 0))]))
    assert_same(pixels, image)
    assert "crop box" in warnings[0]


@pytest.mark.parametrize("alpha_is_a_grid", [False, True])
def test_a_grid_with_alpha(alpha_is_a_grid):
    image = noise(4, height=64, width=128)
    halves, is_alpha = np.hsplit(image, 2), box(b"auxC", bytes(4) + ALPHA)
    grid = b"grid", struct.pack(">4B2H", 0, 0, 0, 1, 128, 64)
    items = [(*grid, [size_of(128, 64)])]
    items += [coded(half[..., :3]) for half in halves] + [coded(half[..., 3], is_alpha) for half in halves]
    links = [(b"dimg", 1, (2, 3))]
    if alpha_is_a_grid:
        items.append((*grid, [size_of(128, 64), is_alpha]))
        links += [(b"dimg", 6, (4, 5)), (b"auxl", 6, (1,))]
    else:
        links += [(b"auxl", 4, (2,)), (b"auxl", 5, (3,))]
    assert_same(decoded(avif_of(items, links)), image)
