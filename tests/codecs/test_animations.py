"""Reading every frame of a file takes work in proportion to their number."""

import os
import struct

import imagecodecs
import imageio.v3
import numpy as np
import pytest
from PIL import Image, ImageSequence

from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.image_file import ImageFile
from tests.codecs.files import assert_same, by_pillow, in_pillow

FRAMES = 40


def pictures(seed=0):
    rng = np.random.default_rng(seed)
    return [Image.fromarray(rng.integers(0, 4, (96, 96, 3), "u1") * 80) for _ in range(FRAMES)]


def animation(plugin, seed=0):
    if plugin == "MPO":
        return mpo_of([by_pillow(each, "JPEG") for each in pictures(seed)])
    first, *rest = pictures(seed)
    return by_pillow(first, plugin, save_all=True, append_images=rest, speed=10)


def mpo_of(views):
    """As a stereo camera writes it. Offsets count from the index, which begins at byte 10."""
    count = len(views)
    index = struct.pack(">4sIH2H2I2H2I4x", b"MM\0*", 8, 2, 0xB001, 4, 1, count, 0xB002, 7, 16 * count, 38)
    size = 6 + len(index) + 16 * count
    ends = np.cumsum([len(each) for each in views]) + size + 2
    for view, offset in zip(views, [0, *(ends[:-1] - 10)], strict=True):
        index += struct.pack(">3I4x", 0x20002, len(view), offset)
    return b"\xff\xd8\xff\xe2" + size.to_bytes(2) + b"MPF\0" + index + b"".join(views)[2:]


def frames_by_pillow(data):
    return [np.asarray(each.convert("RGB")) for each in ImageSequence.Iterator(in_pillow(data))]


def frame_of(path, number):
    return ImageFile.open(str(path), ReadOptions(frame=number)).decode()[..., :3]


def counted(monkeypatch, module, name):
    results, real = [], getattr(module, name)
    monkeypatch.setattr(
        module, name, lambda *given, **more: results.append(real(*given, **more)) or results[-1]
    )
    return results


@pytest.mark.parametrize("plugin", ["GIF", "PNG", "WEBP", "AVIF", "MPO"])
def test_all_frames_take_a_few_passes_over_the_file(plugin, tmp_path, monkeypatch):
    (path := tmp_path / "animation").write_bytes(data := animation(plugin))
    expected = frames_by_pillow(data)
    openings, sizes = counted(monkeypatch, imageio.v3, "imopen"), counted(monkeypatch, os, "preadv")
    blocks = counted(monkeypatch, os, "read"), counted(monkeypatch, os, "pread")
    for number in range(FRAMES):
        assert_same(frame_of(path, number), expected[number])
    assert len(openings) <= 3
    assert sum(sizes) + sum(len(block) for each in blocks for block in each) < 4 * len(data) + FRAMES * 24_000


def test_frames_of_ten_bits_are_decoded_once(tmp_path, monkeypatch):
    frames = np.stack([np.asarray(each) for each in pictures()[:6]]) * np.uint16(4)
    (path := tmp_path / "a.avif").write_bytes(
        imagecodecs.avif_encode(frames, 100, bitspersample=10, speed=10)
    )
    decodings = counted(monkeypatch, imagecodecs, "avif_decode")
    assert_same(np.stack([frame_of(path, number) for number in range(6)]), frames)
    assert len(decodings) <= 2


@pytest.mark.parametrize("plugin", ["GIF", "PNG", "WEBP", "AVIF"])
def test_frames_in_any_order_and_of_a_replaced_file(plugin, tmp_path):
    path = tmp_path / "animation"
    for seed in range(2):
        (tmp_path / "new").write_bytes(data := animation(plugin, seed))
        (tmp_path / "new").replace(path)
        expected = frames_by_pillow(data)
        for number in 8, 5, 5, 0, 3, 1, 7:
            assert_same(frame_of(path, number), expected[number])
