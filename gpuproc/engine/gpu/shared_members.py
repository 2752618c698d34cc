"""The images that all samples share, decoded once and kept on the GPU."""

import contextlib
import os
from collections import Counter

import numpy as np

from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.cuda.gpu import Buffer, Gpu
from gpuproc.engine.plan.opening import member_options
from gpuproc.engine.results import Timings
from gpuproc.engine.workers.messages import SharedMember, WorkerSetup


class SharedMembers:
    """An image that is large or damaged is not kept. It is read for each sample, which reports any fault."""

    def __init__(self, gpu: Gpu, setup: WorkerSetup, most_bytes: int) -> None:
        self.nbytes = 0
        self._memory: dict[SharedMember, Buffer] = {}
        self._unreported: Counter[str] = Counter()
        chain, settings = setup
        for _, need in chain.needs:
            if not (need.is_shared and need.kind.is_image and need.find):
                continue
            with contextlib.suppress(InputError, MemoryError):
                path, entry = need.find("", "")
                options = member_options(chain, settings, need.kind)
                file = ImageFile.open(os.path.join(settings.folder, path), options, entry)
                is_new = all(each.path != path for each in self._memory)
                if is_new and self.nbytes + file.header.spec.device_bytes <= most_bytes:
                    self._keep(gpu, path, file)

    def for_run(self, stats: Timings) -> tuple[SharedMember, ...]:
        """The first run counts their decoding."""
        stats.files.update(self._unreported)
        self._unreported.clear()
        return tuple(self._memory)

    def close(self) -> None:
        self._memory.clear()

    def _keep(self, gpu: Gpu, path: str, file: ImageFile) -> None:
        # The host decodes a single file sooner.
        spec, pixels = file.header.spec, np.ascontiguousarray(file.decode())
        if file.warnings:
            return
        memory, stream, row = gpu.allocate(spec.device_bytes), gpu.new_stream(), spec.row_bytes
        gpu.copy_rows(memory.ptr, spec.pitch, pixels.ctypes.data, row, row, spec.height, stream)
        stream.synchronize()
        self._memory[SharedMember(path, spec, memory.ptr)] = memory
        self.nbytes += memory.nbytes
        self._unreported[f"decode {file.header.format.name} cpu"] += 1
