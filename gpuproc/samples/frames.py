"""How many frames each input holds, for a run that takes them all."""

from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_FRAMES, MAX_SIDE
from gpuproc.samples.table import Member

# Nothing is decoded, so a first frame of any size and any number of bands will do.
_COUNTING = ReadOptions(MAX_SIDE**2, frame=0, bands=(0,), mark_holes=False)
# Enough to hide the waits of a network's storage.
_THREADS = 8


def count_frames(members: list[Member]) -> dict[Member, int | None]:
    """None for a file that cannot be counted. It then fails in its turn, with its cause."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_THREADS) as pool:
        return dict(zip(members, pool.map(_count, members), strict=True))


def _count(member: Member) -> int | None:
    try:
        frames = ImageFile.open(member.path, _COUNTING, member.entry).header.frames
    except (InputError, MemoryError):
        return None
    return frames if frames <= MAX_FRAMES else None
