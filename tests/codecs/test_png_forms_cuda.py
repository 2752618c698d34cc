"""PNG with a palette, tRNS, few bits or an orientation on the GPU, against pypng, Pillow and the host."""

import os
import random
import zlib
from collections import Counter
from functools import partial

import numpy as np
import pytest
from PIL import ImageOps

from gpuproc.codecs.gpu import FILE
from gpuproc.codecs.png.decode_cuda import PngDecoder
from gpuproc.core.errors import InputError
from gpuproc.cuda.lane import Lane
from tests.codecs.files import (
    IEND,
    assert_same,
    by_pillow,
    by_pypng,
    decoded,
    exif_block,
    header_of,
    ihdr,
    in_pillow,
    noise,
    png_of,
)
from tests.support import decode_on_gpu

GREY, RGB, PALETTE, GREY_ALPHA, RGB_ALPHA = 0, 2, 3, 4, 6
SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGB_ALPHA: 4}
# Colour type, depth, and whether there is a tRNS chunk.
FORMS = [(kind, depth, clear) for kind in (PALETTE, GREY) for depth in (1, 2, 4, 8) for clear in (0, 1)]
FORMS += [(GREY, 16, 1), (RGB, 8, 1), (RGB, 16, 1), (RGB, 8, 0), (GREY_ALPHA, 8, 0), (RGB_ALPHA, 16, 0)]
EXIF = {orientation: (b"eXIf", exif_block(orientation)[6:]) for orientation in range(1, 9)}
# Bytes of few values, so that pixels often equal the transparent colour, or differ from it in one byte.
FEW_VALUES = bytes([0x81, 0x81, 0x81, 0x02] * 64)


def decode(lane, files):
    return decode_on_gpu(lane, PngDecoder(), files)


def random_chunks(rng, form, width, height, filters=5):
    """All before IEND, with the IDAT's contents not yet compressed. The bits that pad a row are random."""
    kind, depth, clear = form
    row_bytes = -(-width * SAMPLES[kind] * depth // 8)
    chunks, rows = [ihdr(width, height, depth, kind)], rng.randbytes(height * (row_bytes + 1))
    if kind == PALETTE:
        chunks.append((b"PLTE", rng.randbytes(3 << depth)))
        transparency = rng.randbytes(rng.randint(1, 1 << depth))
    elif depth < 8:
        transparency = rng.randrange(1 << depth).to_bytes(2)
    else:
        transparency, rows = (0x8181 >> 16 - depth).to_bytes(2) * SAMPLES[kind], rows.translate(FEW_VALUES)
    rows = bytearray(rows)
    rows[:: row_bytes + 1] = rng.choices(range(filters), k=height)
    return [*chunks, *[(b"tRNS", transparency)] * clear, (b"IDAT", bytes(rows))]


def file_of(chunks):
    return png_of(*((kind, zlib.compress(body) if kind == b"IDAT" else body) for kind, body in chunks), IEND)


def test_every_form_in_one_batch(lane):
    rng = random.Random(1)
    sizes = [(1, 1), (15, 7), (16, 2), (17, 5), (131, 9)]
    files = [file_of(random_chunks(rng, form, *size)) for form in FORMS for size in sizes]
    for file, found in zip(files, decode(lane, files), strict=True):
        assert_same(found, by_pypng(file))


def test_images_of_several_tiles(lane):
    rng = random.Random(2)
    forms = [(PALETTE, 8, 0), (PALETTE, 2, 1), (GREY, 1, 0), (GREY, 16, 1)]
    files = [file_of(random_chunks(rng, form, 1030, 17, filters=1)) for form in forms]
    for file, found in zip(files, decode(lane, files), strict=True):
        assert_same(found, by_pypng(file))


def test_every_orientation_equals_pillows(lane):
    picture = in_pillow(by_pillow(noise(3, height=7, width=45), "PNG"))
    pictures = [picture, picture.quantize(11), noise(1, "u2", 5, 70)]
    files = [by_pillow(each, "PNG", exif=exif_block(way)) for way in range(1, 9) for each in pictures]
    for file, found in zip(files, decode(lane, files), strict=True):
        upright = ImageOps.exif_transpose(in_pillow(file))
        assert_same(found, np.asarray(upright.convert("RGB") if upright.mode == "P" else upright))


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_a_pixel_past_the_palette_is_rejected_but_padding_is_not(lane, depth):
    def with_one_at(x):
        row = (1 << 8 * depth * 3 - depth * (x + 1)).to_bytes(3 * depth)[: -(-17 * depth // 8)]
        rows = bytes(1 + len(row)) + b"\0" + row
        return file_of([ihdr(17, 2, depth, PALETTE), (b"PLTE", b"abc"), (b"IDAT", rows)])

    first, padding, last = decode(lane, [with_one_at(x) for x in (0, 17, 16)])
    assert first is None and last is None
    assert padding.tolist() == [[list(b"abc")] * 17] * 2


def test_a_file_that_no_longer_fits_its_header_is_left_to_the_host():
    forms = [(PALETTE, 8, 0), (PALETTE, 8, 1), (RGB, 8, 0), (PALETTE, 8, 0)]
    file, *others = (
        file_of(random_chunks(random.Random(3), form, width, 4))
        for form, width in zip(forms, (5, 5, 5, 6), strict=True)
    )
    for other in others:
        with pytest.raises(InputError, match="changed"):
            PngDecoder().describe(header_of(file), memoryview(other))


def test_a_file_takes_no_more_memory_than_it_declares(gpu, lane):
    rng, decoder = random.Random(4), PngDecoder()
    for form in FORMS[::3]:
        for width, height, orientation in [(1, 40, 1), (40, 1, 6), (300, 9, 3)]:
            head, *chunks = random_chunks(rng, form, width, height)
            file = file_of([head, EXIF[orientation], (b"tEXt", bytes(rng.choice([1, 6000]))), *chunks])
            header = header_of(file)
            description, spec = decoder.describe(header, memoryview(file)), header.spec
            data, notes = (
                lane.upload(np.frombuffer(part + bytes(8), "u1")) for part in (file, description.notes)
            )
            image, shape = lane.image(spec), (spec.width, spec.height, spec.channels, spec.dtype.itemsize)
            row = data.ptr, len(file), notes.ptr, image.ptr, spec.pitch, *shape, description.numbers
            arena = gpu.allocate(decoder.scratch_bytes(header, len(file), description) + 1024)
            assert not decoder.decode(Lane(gpu, lane.stream, arena), np.array([row], FILE)).any()
            assert_same(image.to_host(), decoded(file))


def test_the_conformance_suite(lane, public_data):
    files = {path.name: path.read_bytes() for path in sorted((public_data / "pngsuite").glob("[!x]*.png"))}
    files = {name: file for name, file in files.items() if not header_of(file).plain}
    found = dict(zip(files, decode(lane, list(files.values())), strict=True))
    assert sum(image is not None for image in found.values()) > 60
    for name, file in files.items():
        if in_pillow(file).info.get("interlace"):
            assert found[name] is None
        else:
            np.testing.assert_array_equal(found[name], by_pypng(file), name, strict=True)


def changed(rng, body):
    body = bytearray(body)
    at, way = rng.randrange(len(body) + 1), rng.randrange(6)
    if way < 3 and at < len(body):
        body[at] ^= 1 << rng.randrange(8)
    elif way == 3:
        del body[at - at % 3 :]
    else:
        body[at : at + rng.randrange(4)] = rng.randbytes(rng.randrange(4))
    return bytes(body)


def mutant(rng):
    """A tiny file with true CRCs. Changes before the rows are compressed get past Adler-32 too."""
    form, width, height = rng.choice(FORMS), rng.choice([1, 3, 8, 15, 16, 17, 33, 43, 129]), rng.randint(1, 4)
    chunks = random_chunks(rng, form, width, height, rng.choice([1, 5]))
    if rng.random() < 0.3:
        chunks.insert(1, EXIF[rng.randint(1, 8)])
    for _ in range(rng.randint(1, 2)):
        at, way = rng.randrange(1, len(chunks)), rng.randrange(10)
        if way < 6:
            chunks[at] = chunks[at][0], changed(rng, chunks[at][1])
        elif way == 6:
            chunks[0] = ihdr(max(width + rng.randint(-3, 3), 1), height, form[1], form[0])
        elif way == 7:
            kind, depth, _ = rng.choice(FORMS)
            bits = width * SAMPLES[form[0]] * form[1]
            chunks[0] = ihdr(max(bits // (SAMPLES[kind] * depth), 1), height, depth, kind)
        elif way == 8:
            chunks.insert(rng.randint(1, len(chunks)), chunks.pop(at))
        else:
            chunks.insert(at, (rng.choice([b"PLTE", b"tRNS"]), rng.randbytes(rng.choice([0, 2, 3, 6, 300]))))
    for at, (kind, body) in enumerate(chunks):
        if kind == b"IDAT":
            stream = zlib.compress(body, rng.choice([0, 0, 6]))
            chunks[at] = kind, changed(rng, stream) if rng.random() < 0.1 else stream
    return png_of(*chunks, IEND)


def or_none(read, file):
    try:
        return read(file)
    except InputError:
        return None


def test_mutated_forms_get_the_hosts_verdict(gpu):
    rng = random.Random(int(os.environ.get("GPUPROC_FUZZ_SEED", 7)))
    verdicts, stream = Counter(), gpu.new_stream()
    for _ in range(0, int(os.environ.get("GPUPROC_FUZZ_CASES", 400)), 50):
        files = []
        while len(files) < 50:
            # Only a file with a good header reaches a decoder.
            if or_none(partial(header_of, strict=True), file := mutant(rng)):
                files.append(file)
        # A lane keeps its memory, and the emulator slows down with each piece that is kept.
        lane = Lane(gpu, stream)
        for file, found in zip(files, decode(lane, files), strict=True):
            expected = or_none(decoded, file)
            if found is None:
                # The host takes a late eXIf that changes nothing.
                assert expected is None or file.rfind(b"eXIf") > file.find(b"IDAT"), file.hex()
            else:
                assert expected is not None and found.dtype == expected.dtype, file.hex()
                assert np.array_equal(found, expected), file.hex()
            verdicts[found is None] += 1
    assert min(verdicts[True], verdicts[False]) > verdicts.total() / 5
