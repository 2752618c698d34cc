"""Whether the CPU would finish a run before the GPU has paid for its start, judged by a few headers."""

import contextlib

from gpuproc.codecs.costs import decoding_seconds, encoding_seconds
from gpuproc.core.errors import Error
from gpuproc.engine.early_start import CUDA_START_SECONDS, SECONDS_A_FILE
from gpuproc.engine.plan.router import Router
from gpuproc.engine.workers.messages import WorkerSetup
from gpuproc.engine.workers.starting import start_thread
from gpuproc.samples.table import Sample, Samples

_SAMPLED_FILES = 12
# Storage this slow hides CUDA's start anyway.
_MOST_SECONDS = 0.5


def is_sooner_on_cpu(setup: WorkerSetup, samples: Samples, cores: int) -> bool:
    allowed = CUDA_START_SECONDS * cores
    if len(samples) * SECONDS_A_FILE > allowed:
        return False
    # On a thread, since a read may stall.
    sampled, seconds = _spread(len(samples)), list[float]()
    router = Router(*setup)
    thread = start_thread("forecast", lambda: seconds.extend([_seconds(router, samples[i]) for i in sampled]))
    thread.join(_MOST_SECONDS)
    if len(seconds) < len(sampled):
        return False
    total = sum(seconds) * len(samples) / max(len(sampled), 1)
    return total <= allowed and max(seconds, default=0) <= CUDA_START_SECONDS


def _spread(files: int) -> set[int]:
    """Steps of the golden ratio, which no alternation of images and masks keeps time with."""
    if files <= _SAMPLED_FILES:
        return set(range(files))
    return {int(turn * 0.618034 % 1 * files) for turn in range(_SAMPLED_FILES)}


def _seconds(router: Router, sample: Sample) -> float:
    with contextlib.suppress(Error, MemoryError):  # The file fails in its turn.
        sources, route = router.open(sample, 0)
        return (
            SECONDS_A_FILE
            + sum(decoding_seconds(source.header, source.size) for source in sources)
            + sum(stage.step.cpu_seconds(stage.source) for stage in route.stages)
            + sum(
                encoding_seconds(each.format, each.track.image.spec) for each in route.outputs if each.format
            )
        )
    return SECONDS_A_FILE
