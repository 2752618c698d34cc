"""The GPU's PNG encoder, read back by zlib, libpng and pypng."""

import heapq
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import png
import pytest
import skimage.data

from gpuproc.codecs.png import chunks, encode_cuda
from gpuproc.codecs.png.encode_cuda import STRIP_BYTES
from gpuproc.core.spec import Spec
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.lane import Lane
from tests.codecs.deflate_streams import LENGTH_ORDER, filtered_rows
from tests.codecs.files import flat_pictures
from tests.support import by_type, upload_table

GUARD = 256
PAETH = 4
STORED, DYNAMIC = 0, 2
MAX_CODE_BITS = 13


def encode(gpu, arrays, rubbish=0xA5):
    """Each image's IDAT chunks. Those of one type go together, in exactly the memory that they declared."""
    return by_type(
        [[array] for array in arrays], lambda rows: _encode(gpu, [arrays[row] for row in rows], rubbish)
    )


def _encode(gpu, arrays, rubbish):
    images = upload_table(arrays)
    size = sum(encode_cuda.device_bytes(Spec.of(array)) for array in arrays)
    memory, stream = gpu.allocate(size + GUARD), gpu.new_stream()
    gpu.fill(memory.ptr, rubbish, memory.nbytes, stream)
    lane = Lane(gpu, stream, memory.part(0, size))
    made = encode_cuda.encode(lane, images)
    places = zip(made.ptr.tolist(), made.row_bytes.tolist(), strict=True)
    bodies = [lane.download(Buffer(*place, None), np.uint8).tobytes() for place in places]
    assert (lane.download(memory.part(size, GUARD), np.uint8) == rubbish).all()
    return bodies


def chunk_data(body):
    pieces = []
    while body:
        size, tag = struct.unpack_from(">I4s", body)
        assert tag == b"IDAT"
        assert body[8 + size : 12 + size] == zlib.crc32(body[4 : 8 + size]).to_bytes(4)
        pieces.append(body[8 : 8 + size])
        body = body[12 + size :]
    return pieces


def blocks(body):
    """The first deflate block of each chunk, and what follows it there."""
    first, *others = chunk_data(body)
    return [first[2:], *others]


def block_types(body):
    return [block[0] >> 1 & 3 for block in blocks(body)]


def code_lengths(block):
    """The lengths of a dynamic block's header code, and those of its literal and length code."""
    bits = iter(np.unpackbits(np.frombuffer(block, np.uint8), bitorder="little").tolist())

    def take(count):
        return sum(next(bits) << place for place in range(count))

    assert take(3) >> 1 == DYNAMIC
    literals, distances, sent = take(5) + 257, take(5) + 1, take(4) + 4
    header = {symbol: length for symbol in LENGTH_ORDER[:sent] if (length := take(3))}
    codes, used = {}, 0
    for symbol in sorted(header, key=lambda symbol: (header[symbol], symbol)):
        codes[f"{used:07b}"[: header[symbol]]] = symbol
        used += 128 >> header[symbol]
    lengths = []
    while len(lengths) < literals + distances:
        code = ""
        while code not in codes:
            code += str(next(bits))
        if (symbol := codes[code]) < 16:
            lengths.append(symbol)
        elif symbol == 16:
            lengths += lengths[-1:] * (3 + take(2))
        else:
            lengths += [0] * (3 + take(3) if symbol == 17 else 11 + take(7))
    return list(header.values()), lengths[:literals]


def whole_file(array, body):
    return chunks.preamble(Spec.of(array)) + body + chunks.END


def round_trip(gpu, arrays):
    bodies = encode(gpu, arrays)
    for array, body in zip(arrays, bodies, strict=True):
        inflater = zlib.decompressobj()
        rows = np.frombuffer(inflater.decompress(b"".join(chunk_data(body))), "u1").reshape(len(array), -1)
        # A row of zeros may go unfiltered.
        filters = np.where(rows.any(axis=1), PAETH, 0)
        assert rows.tobytes() == filtered_rows(np.atleast_3d(array), filters)
        assert inflater.eof and not inflater.unused_data
        decoded = imagecodecs.png_decode(whole_file(array, body))
        np.testing.assert_array_equal(decoded.reshape(array.shape), array, strict=True)
    return bodies


def row_with(residuals):
    """One grey row that filters to these bytes."""
    return np.cumsum(residuals).astype(np.uint8)[None]


def interleaved(counts):
    """Byte `i` occurs `counts[i]` times, spread evenly."""
    places = np.concatenate([(np.arange(count) + 0.5) / max(count, 1) for count in counts])
    return np.repeat(np.arange(len(counts)), counts)[places.argsort(kind="stable")]


def noise(shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def textured(shape, dtype, seed=0):
    """Compressible, with flat patches, and with high and low bytes that differ."""
    image = np.random.default_rng(seed).integers(0, 6, shape) * (40 if dtype == np.uint8 else 9001)
    image[len(image) // 3 :, : shape[1] // 2] = 77
    return image.astype(dtype)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_type_at_every_alignment(gpu, dtype, channels):
    sizes = [(1, 1), (1, 700), (700, 1), (150, 257), (9, 128), *((19, width) for width in range(2, 19))]
    arrays = [make((*size, channels), dtype) for size in sizes for make in (textured, noise)]
    for array, body in zip(arrays, round_trip(gpu, arrays), strict=True):
        if array.size < 5000:
            _, _, rows, _ = png.Reader(bytes=whole_file(array, body)).read()
            assert [list(row) for row in rows] == array.reshape(len(array), -1).tolist()


def test_a_batch_of_many_kinds_gives_the_same_bytes_as_each_image_alone(gpu):
    rng = np.random.default_rng(1)
    arrays = [
        textured((*rng.integers(1, 120, 2), rng.integers(1, 5)), (np.uint8, np.uint16)[seed % 2], seed)
        for seed in range(70)
    ]
    assert round_trip(gpu, arrays) == [encode(gpu, [array], rubbish=0x3C)[0] for array in arrays]


def test_the_predictor_on_ties_and_extremes(gpu):
    levels = np.array(
        [0, 1, 2, 3, 4, 63, 64, 126, 127, 128, 129, 130, 191, 192, 252, 253, 254, 255], np.uint8
    )
    left, above, corner = (grid.ravel() for grid in np.meshgrid(levels, levels, levels))
    round_trip(gpu, [np.stack([np.c_[corner, above].ravel(), np.c_[left, left].ravel()])])


@pytest.mark.parametrize("excess", [-17, -16, -1, 0, 1, 2, 15, 16, 17, 511, 512, 513])
def test_streams_that_end_near_a_seam(gpu, excess):
    shape = (1, STRIP_BYTES + excess - 1)
    noisy, _, flat = round_trip(gpu, [noise(shape), textured(shape, np.uint8), np.zeros(shape, np.uint8)])
    assert (len(chunk_data(noisy)), len(chunk_data(flat))) == (1 + (excess > 0), 1)


def test_more_strips_than_a_warp_has_lanes(gpu):
    # The largest residuals give the largest sums in the checksum.
    arrays = [row_with(np.full(33 * 30000, 255)), noise((400, 1000, 3)) % 4]
    assert len(chunk_data(round_trip(gpu, arrays)[1])) == 37


def test_runs_of_every_length_at_every_offset(gpu):
    near_limits = [*range(1, 36), *range(250, 285), *range(510, 535)]
    lengths = np.r_[np.arange(1, 800), np.random.default_rng(2).permutation(np.repeat(near_limits, 48))]
    values = np.arange(len(lengths)) % 5 * 51
    rows = [
        row_with(np.repeat(values[part], lengths[part])) for part in np.array_split(range(len(values)), 4)
    ]
    for row, body in zip(rows, round_trip(gpu, rows), strict=True):
        assert len(body) < row.size / 20


def test_a_strip_of_one_value_takes_the_longest_matches(gpu):
    (body,) = round_trip(gpu, [row_with(np.full(3 * STRIP_BYTES - 1, PAETH))])
    (block,) = blocks(body)
    assert np.flatnonzero(code_lengths(block)[1]).tolist() == [PAETH, 256, 285]
    assert len(block) < 3 * STRIP_BYTES / 258 / 4 + 32


def test_aligned_groups_of_flat_strips_share_a_block(gpu):
    residuals = np.ones((21, STRIP_BYTES), np.uint8)
    residuals[5] = noise(STRIP_BYTES) % 4
    (body,) = round_trip(gpu, [row_with(residuals.ravel()[:-100])])
    inflater = zlib.decompressobj()
    strips = [-(-len(inflater.decompress(piece)) // STRIP_BYTES) for piece in chunk_data(body)]
    assert strips == [4, 1, 1, 2, 8, 5]


def test_one_pixel_in_a_black_picture_is_kept(gpu):
    # The first strip ends within row 32, and row 31 is the one above that.
    places = [(0, 0), (30, 1000), (31, 1000), (32, 0), (32, 1000), (33, 993), (39, 1000)]
    arrays = np.zeros((len(places), 40, 1001), np.uint8)
    for array, place in zip(arrays, places, strict=True):
        array[place] = 9
    round_trip(gpu, list(arrays))


def test_noise_is_stored(gpu):
    array = noise((100, 1000))
    array[33:60] = 0
    noisy, mixed = round_trip(gpu, [noise((100, 1000)), array])
    assert block_types(noisy) == [STORED] * 4
    assert len(noisy) == 100 * 1001 + 4 * (12 + 5) + 6
    assert block_types(mixed) == [STORED, DYNAMIC, STORED, STORED]


def test_sizes_at_which_storing_and_coding_tie(gpu):
    residuals = np.random.default_rng(3).integers(0, 20, 120) * 3
    bodies = round_trip(gpu, [row_with(residuals[:size]) for size in range(1, 120)])
    assert {block_types(body)[0] for body in bodies} == {STORED, DYNAMIC}


def test_fibonacci_counts_get_a_complete_code_of_limited_length(gpu):
    counts = [2, 3]
    while sum(counts) + sum(counts[-2:]) < STRIP_BYTES:
        counts.append(sum(counts[-2:]))
    (body,) = round_trip(gpu, [row_with(interleaved([0] * 10 + counts))])
    _, lengths = code_lengths(blocks(body)[0])
    assert max(lengths) == MAX_CODE_BITS
    assert sum(2.0**-length for length in lengths if length) == 1


def test_the_header_code_is_limited_too(gpu):
    # The code's own lengths have Fibonacci counts.
    lengths = interleaved([0, 1, 1, 0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89])
    (body,) = round_trip(gpu, [row_with(interleaved([0] * 5 + list(3 << (13 - lengths))))])
    header, _ = code_lengths(blocks(body)[0])
    assert max(header) == 7
    assert sum(2.0**-length for length in header) == 1


def test_the_longest_codes_side_by_side(gpu):
    rare = np.repeat(np.arange(20, 256), np.where(np.arange(236) % 9, 1, 140))
    common = interleaved([0] * 5 + [12000, 8000, 4000, 2000])
    round_trip(gpu, [row_with(np.r_[common[:offset], rare, common[offset:]]) for offset in range(8)])


@pytest.mark.parametrize("symbols", [7, 29, 30, 31, 62, 63, 126, 127, 200, 254, 255, 256])
def test_codes_are_as_short_as_huffmans(gpu, symbols):
    rng = np.random.default_rng(symbols)
    counts = np.zeros(256, int)
    counts[rng.permutation(256)[:symbols]] = rng.choice([5, 6, 7, 20, 21], symbols)
    counts[counts.argmax()] += counts.sum() // 4
    (body,) = round_trip(gpu, [row_with(rng.permutation(np.repeat(np.arange(256), counts)))])
    counts[PAETH] += 1
    counts = np.r_[counts, 1]
    _, lengths = code_lengths(blocks(body)[0])
    assert not any(lengths[257:])

    heap, least = sorted(counts[counts > 0]), 0
    while len(heap) > 1:
        joined = heapq.heappop(heap) + heapq.heappop(heap)
        heapq.heappush(heap, joined)
        least += joined
    assert counts @ lengths[:257] == least


def test_files_are_smaller_than_opencvs(gpu):
    photo, _, disparity = skimage.data.stereo_motorcycle()
    depth = np.round(np.nan_to_num(disparity, posinf=0) * 256).astype(np.uint16)
    colored = cv2.applyColorMap(cv2.convertScaleAbs(depth, alpha=255 / 256 / 64), cv2.COLORMAP_JET)[..., ::-1]
    y, x = np.mgrid[:300, :500]
    ramp, checks = np.dstack([x // 2, y // 3, (x + y) // 4]), (x // 32 + y // 32) % 2 * 255
    arrays = [cv2.pyrDown(photo), depth, colored.copy(), ramp.astype(np.uint8), checks.astype(np.uint8)]
    for array, body in zip(arrays, round_trip(gpu, arrays), strict=True):
        _, theirs = cv2.imencode(".png", array[..., ::-1] if array.ndim == 3 else array)
        assert len(whole_file(array, body)) < len(theirs)


def test_flat_pictures_are_no_larger_than_opencvs(gpu):
    for array in flat_pictures():
        (body,) = round_trip(gpu, [array])
        assert len(whole_file(array, body)) <= len(cv2.imencode(".png", array)[1])


def test_memory_is_about_twice_the_pixels():
    spec = Spec(2048, 1024, 3, np.dtype(np.uint8))
    assert encode_cuda.device_bytes(spec) < 2.05 * spec.nbytes


@pytest.mark.parametrize(
    ("width", "height", "channels", "dtype", "accepted"),
    [
        (1, 1, 1, "u1", True),
        (16384, 16384, 3, "u2", True),
        (16384, 16384, 4, "u2", False),
        (0, 5, 1, "u1", False),
        (5, 5, 1, "i2", False),
        (5, 5, 3, "f4", False),
    ],
)
def test_accepts(width, height, channels, dtype, accepted):
    assert encode_cuda.accepts(Spec(width, height, channels, np.dtype(dtype))) == accepted
