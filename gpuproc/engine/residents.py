"""The companions that all inputs share, decoded once and kept on the GPU."""

import contextlib
import os
from collections import Counter

import numpy as np

from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.cuda.gpu import Buffer, Gpu
from gpuproc.engine.anchoring import folder_of
from gpuproc.engine.messages import Recipe, Resident
from gpuproc.engine.results import Stats


class Residents:
    """One that is too large or has a fault goes the way of any companion, which also reports it."""

    def __init__(self, gpu: Gpu, recipe: Recipe, most_bytes: int) -> None:
        self.nbytes = 0
        self._memory: dict[Resident, Buffer] = {}
        self._unreported: Counter[str] = Counter()
        folder = folder_of(recipe.settings)
        for path in recipe.shared_companions:
            with contextlib.suppress(InputError, MemoryError):
                source = Source.open(os.path.join(folder, path), recipe.settings.companion_options)
                if self.nbytes + source.header.spec.device_bytes <= most_bytes:
                    self._keep(gpu, path, source)

    def for_run(self, stats: Stats) -> tuple[Resident, ...]:
        """The first run counts their decoding."""
        stats.files.update(self._unreported)
        self._unreported.clear()
        return tuple(self._memory)

    def close(self) -> None:
        self._memory.clear()

    def _keep(self, gpu: Gpu, path: str, source: Source) -> None:
        # On the host, which is the quicker for a single file.
        spec, pixels = source.header.spec, np.ascontiguousarray(source.decode())
        if source.warnings:
            return
        memory, stream, row = gpu.allocate(spec.device_bytes), gpu.new_stream(), spec.row_bytes
        gpu.copy_rows(memory.ptr, spec.pitch, pixels.ctypes.data, row, row, spec.height, stream)
        stream.synchronize()
        self._memory[Resident(path, spec, memory.ptr)] = memory
        self.nbytes += memory.nbytes
        self._unreported[f"decode {source.header.format.name} cpu"] += 1
