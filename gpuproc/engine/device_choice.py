"""Choosing the device for `auto` from a few headers, if CUDA has not been started."""

import contextlib

from gpuproc.codecs.costs import decoding_seconds, encoding_seconds
from gpuproc.core.errors import Error
from gpuproc.engine.early_start import CUDA_START_SECONDS, SECONDS_PER_FILE
from gpuproc.engine.plan.router import Router
from gpuproc.engine.workers.messages import WorkerSetup
from gpuproc.engine.workers.starting import start_thread
from gpuproc.samples.table import Sample, Samples

_SAMPLED_FILES = 12
# If the headers take longer than this to read, the time to start CUDA does not matter.
_MAX_SECONDS = 0.5


def is_faster_on_cpu(setup: WorkerSetup, samples: Samples, cores: int) -> bool:
    """True if the CPU would finish the run in the time that CUDA takes to start."""
    allowed = CUDA_START_SECONDS * cores
    if len(samples) * SECONDS_PER_FILE > allowed:
        return False
    # On a thread, since a read may stall.
    sampled, seconds = _spread(len(samples)), list[float]()
    router = Router(*setup)
    thread = start_thread("headers", lambda: seconds.extend([_seconds(router, samples[i]) for i in sampled]))
    thread.join(_MAX_SECONDS)
    if len(seconds) < len(sampled):
        return False
    total = sum(seconds) * len(samples) / max(len(sampled), 1)
    return total <= allowed and max(seconds, default=0) <= CUDA_START_SECONDS


def _spread(files: int) -> set[int]:
    """Choose indices irregularly, by steps of the golden ratio, to avoid aliasing."""
    if files <= _SAMPLED_FILES:
        return set(range(files))
    return {int(turn * 0.618034 % 1 * files) for turn in range(_SAMPLED_FILES)}


def _seconds(router: Router, sample: Sample) -> float:
    """Estimate a sample's time on one core. A frame counts for its share of the file's bytes."""
    seconds = SECONDS_PER_FILE
    with contextlib.suppress(Error, MemoryError):  # The run itself reports a bad file.
        sources, route = router.open(sample, 0)
        for source in sources:
            seconds += decoding_seconds(source.header, source.size // max(source.header.frames, 1))
        seconds += sum(stage.step.cpu_seconds(stage.source) for stage in route.stages)
        for output in route.outputs:
            seconds += encoding_seconds(output.format, output.track.image.spec) if output.format else 0
    return seconds
