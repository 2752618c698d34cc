"""The rule for `auto`: take the CPU if it would do the work in less time than CUDA would still cost."""

import contextlib

from gpuproc.codecs.costs import decoding_seconds, encoding_seconds
from gpuproc.core.errors import Error
from gpuproc.cuda import probe
from gpuproc.engine.plan.router import Router
from gpuproc.engine.workers.messages import WorkerSetup
from gpuproc.engine.workers.starting import start_thread
from gpuproc.io.find.first_look import CUDA_SECONDS, SECONDS_PER_FILE
from gpuproc.samples.table import Sample, Samples

# What a start beside the imports saves the GPU. It costs the CPU as much, since a context is slow to end.
_HEAD_START_SECONDS = 0.1
_SAMPLED_FILES = 12
# If the headers take longer than this to read, the time to start CUDA does not matter.
_MAX_SECONDS = 0.5


def is_faster_on_cpu(setup: WorkerSetup, samples: Samples, cores: int) -> bool:
    """The work is estimated from a few headers, and the costs that the codecs and the steps declare."""
    is_starting = probe.is_warming_up()
    cuda_seconds = CUDA_SECONDS + (-_HEAD_START_SECONDS if is_starting else _HEAD_START_SECONDS)
    if probe.has_opened() or len(samples) * SECONDS_PER_FILE > cuda_seconds * cores:
        return False
    router, verdict = Router(*setup), list[bool]()

    def estimate() -> None:
        seconds, on_cpu = [], 0.0
        for index in _spread(len(samples)):
            seconds.append(_seconds(router, samples[index]))
            on_cpu = max(sum(seconds) / len(seconds) * len(samples) / cores, *seconds)
            if is_starting and on_cpu > cuda_seconds:
                break  # The files' sizes have said the same, and a large archive is slow to sample.
        verdict.append(on_cpu <= cuda_seconds)

    start_thread("headers", estimate).join(_MAX_SECONDS)  # On a thread, since a read may stall.
    return any(verdict)


def _spread(files: int) -> list[int]:
    """Choose indices irregularly, by steps of the golden ratio, to avoid aliasing."""
    if files <= _SAMPLED_FILES:
        return list(range(files))
    return sorted({int(turn * 0.618034 % 1 * files) for turn in range(_SAMPLED_FILES)})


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
