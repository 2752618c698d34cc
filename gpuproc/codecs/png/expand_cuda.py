"""Expand a PNG's stored samples to pixels on the GPU: palettes, tRNS, and depths under 8 bits."""

from gpuproc.codecs.gpu import targets_of
from gpuproc.core.spec import Array, Column, ceil_div
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, struct

EXPAND = Kernel("codecs/png/expand.cu", "png_expand")

# As in the kernel.
_THREADS, _GROUP, _GROUPS_A_THREAD = 256, 16, 4
_JOB = struct(
    ("stored", IMAGE),
    ("image", IMAGE),
    ("notes", "u8"),
    ("rejected", "u8"),
    *((name, "u2") for name in ("depth", "channels", "colors", "transparency_bytes")),
)


def expand(lane: Lane, files: Array, stored: tuple[Column, ...], flags: Array) -> None:
    """`stored` describes the unfiltered rows, and `flags` has the address of each file's `rejected`."""
    _, depths, colors, transparency_bytes = files["numbers"].T
    form = depths, files["channels"], colors, transparency_bytes
    jobs = records(_JOB, len(files), stored, targets_of(files), files["notes"], flags, *form)
    tiles = ceil_div(ceil_div(files["width"], _GROUP) * files["height"], _THREADS * _GROUPS_A_THREAD)
    lane.launch_tiles(EXPAND[()], jobs, tiles, _THREADS)
