"""How many frames each input holds, for a run that takes them all."""

from concurrent.futures import ThreadPoolExecutor

from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_FRAMES, MAX_SIDE
from gpuproc.io.jobs import Job, Jobs

# Nothing is decoded, so a first frame of any size and any number of bands will do.
_COUNTING = ReadOptions(MAX_SIDE**2, frame=0, bands=(0,), mark_holes=False)
# Enough to hide the waits of a network's storage.
_THREADS = 8


def frame_counts(jobs: Jobs) -> list[int | None]:
    """None for a file that cannot be counted. It then fails in its turn, with its cause."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(_count, jobs))


def _count(job: Job) -> int | None:
    try:
        frames = ImageFile.open(job.path, _COUNTING, job.member).header.frames
    except (InputError, MemoryError):
        return None
    return frames if frames <= MAX_FRAMES else None
