"""Images on the GPU to baseline JPEG scans, with the bytes that the host's libjpeg-turbo gives."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, WriteOptions
from gpuproc.codecs.gpu import Encoder, Payloads
from gpuproc.codecs.jpeg import encode_tables
from gpuproc.core.spec import PITCH_ALIGNMENT, Bytes, Column, Spec, ceil_div, round_up
from gpuproc.cuda.copying import Rows
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spread, struct

# By the blocks in an MCU: grey, 4:4:4 and 4:2:0.
CODE = Kernel("codecs/jpeg/encode.cu", "jpeg_code", [(1,), (3,), (6,)])
ADD_UP = Kernel("codecs/jpeg/encode.cu", "jpeg_add_up")
STUFF = Kernel("codecs/jpeg/encode.cu", "jpeg_stuff")

_JOB = struct(("image", IMAGE), ("first_strip", "u4"), ("strip_count", "u4"))
_THREADS, _WARP = 192, 32
_STRIP_RECORD_BYTES = 40
# The bytes reserved for 8 x 8 pixels, by channels. Photographs at quality 100 need less; noise can need more.
_ROOM = {1: 96, 3: 176}
# The codings, and the rounding of the tables of jobs, strips, sizes and targets.
_TABLE_BYTES = 2 * encode_tables.CODING.itemsize + 5 * PITCH_ALIGNMENT


class JpegEncoder(Encoder):
    def takes(self, format: Format, spec: Spec) -> bool:
        return format.name == "jpeg" and spec.dtype.itemsize == 1

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        # Room for the bits and for the stuffed bytes. Every strip but the last has at least 31 MCUs.
        squares = _mcus(spec, 8)
        return 2 * _room(squares, spec.channels) + ceil_div(squares, 31) * _STRIP_RECORD_BYTES + _TABLE_BYTES

    def encode(self, lane: Lane, images: Images, format: Format, options: WriteOptions) -> Payloads | None:
        """The images share one output buffer. If they overflow it, all of them go to the host."""
        count, spec = images.count, images.spec
        blocks, side = (6, 16) if (spec.channels, options.subsampling) == (3, "420") else (spec.channels, 8)
        strip_counts = spread(ceil_div(_mcus(spec, side), _THREADS // blocks - 1), count)
        firsts, strip_total = strip_counts.cumsum() - strip_counts, int(strip_counts.sum())
        room = int(spread(_room(_mcus(spec, 8), spec.channels), count).sum())

        jobs = lane.upload(records(_JOB, count, images.descriptor, firsts, strip_counts))
        codings = lane.upload(encode_tables.codings(options.lossy_quality))
        strips, pool = lane.allocate(strip_total * _STRIP_RECORD_BYTES), lane.allocate(room)
        totals = lane.filled(8 * (count + 1))  # Each scan's size, and the words taken from the pool.
        pooling = pool, np.uint64(room // 4), totals.part(8 * count, 8)
        lane.launch(CODE[blocks], strip_total, _THREADS, jobs, np.uint32(count), codings, strips, *pooling)
        lane.launch(ADD_UP[()], count, _WARP, jobs, strips, totals)
        lane.launch(STUFF[()], strip_total, _WARP, jobs, strips, np.uint64(0))
        lane.launch(ADD_UP[()], count, _WARP, jobs, strips, totals)

        sizes, (words,) = np.split(lane.download(totals, np.int64), [count])
        if max(4 * words, round_up(sizes, PITCH_ALIGNMENT).sum()) > room:
            return None
        targets, _ = lane.allocate_each(sizes, count)
        lane.launch(STUFF[()], strip_total, _WARP, jobs, strips, lane.upload(targets))
        return Payloads(Rows(targets, 0, sizes, 1))

    def frame(
        self, payload: memoryview, spec: Spec, format: Format, options: WriteOptions
    ) -> Sequence[Bytes]:
        return encode_tables.header(spec, options), payload, encode_tables.END


def _mcus(spec: Spec, side: int) -> Column:
    return ceil_div(spec.width, side) * ceil_div(spec.height, side)


def _room(squares: Column, channels: int) -> Column:
    """Return the bytes to reserve. One square is added, since 4:2:0 codes six blocks for any image."""
    return round_up((squares + 1) * _ROOM[channels], PITCH_ALIGNMENT)
