"""The companions that all inputs share, decoded once and kept on the GPU."""

import contextlib
import os
from collections import Counter

import numpy as np

from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.cuda.gpu import Buffer, Gpu
from gpuproc.engine.anchoring import folder_of
from gpuproc.engine.results import Timings
from gpuproc.engine.workers.messages import SharedMember, WorkerSetup


class SharedMembers:
    """One that is too large or has a fault goes the way of any companion, which also reports it."""

    def __init__(self, gpu: Gpu, setup: WorkerSetup, most_bytes: int) -> None:
        self.nbytes = 0
        self._memory: dict[SharedMember, Buffer] = {}
        self._unreported: Counter[str] = Counter()
        folder = folder_of(setup.settings)
        for path in setup.shared_companions:
            with contextlib.suppress(InputError, MemoryError):
                source = ImageFile.open(os.path.join(folder, path), setup.settings.companion_options)
                if self.nbytes + source.header.spec.device_bytes <= most_bytes:
                    self._keep(gpu, path, source)

    def for_run(self, stats: Timings) -> tuple[SharedMember, ...]:
        """The first run counts their decoding."""
        stats.files.update(self._unreported)
        self._unreported.clear()
        return tuple(self._memory)

    def close(self) -> None:
        self._memory.clear()

    def _keep(self, gpu: Gpu, path: str, source: ImageFile) -> None:
        # On the host, which is the quicker for a single file.
        spec, pixels = source.header.spec, np.ascontiguousarray(source.decode())
        if source.warnings:
            return
        memory, stream, row = gpu.allocate(spec.device_bytes), gpu.new_stream(), spec.row_bytes
        gpu.copy_rows(memory.ptr, spec.pitch, pixels.ctypes.data, row, row, spec.height, stream)
        stream.synchronize()
        self._memory[SharedMember(path, spec, memory.ptr)] = memory
        self.nbytes += memory.nbytes
        self._unreported[f"decode {source.header.format.name} cpu"] += 1
