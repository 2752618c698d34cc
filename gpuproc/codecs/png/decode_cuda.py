"""The launches that take PNG files in device memory to images."""

from collections.abc import Sequence

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, Lane, struct

GATHER = Kernel("codecs/png/gather.cu", "gather_idat")
INFLATE = Kernel("codecs/png/inflate.cu", "inflate")
UNFILTER = Kernel("codecs/png/unfilter.cu", "unfilter")
THREADS = {GATHER: 256, INFLATE: 512, UNFILTER: 128}

# As in decode.cuh.
_MOST_BYTES = 1 << 28
_FILTERED_SLACK = 4096
_JOB = struct(
    *((name, "u8") for name in ("file", "stream", "filtered")),
    ("image", IMAGE),
    *((name, "u4") for name in ("file_size", "row_bytes", "pixel_bytes", "sample_bytes")),
    ("stream_size", "u4"),
    ("rejected", "u4"),
)


def accepts(spec: Spec, file_size: int) -> bool:
    return max(file_size, _filtered_bytes(spec)) < _MOST_BYTES


def device_bytes(spec: Spec, file_size: int) -> int:
    """What `decode` takes for one file, but for the padding of three allocations."""
    return _filtered_bytes(spec) + (file_size if file_size > spec.device_bytes else 0)


def decode(lane: Lane, files: Sequence[Buffer], images: Sequence[DeviceImage]) -> list[bool]:
    """Wait for the pixels of plain PNG files whose headers gave the images' specs. Which are rejected?"""
    rows = []
    for file, image in zip(files, images, strict=True):
        spec = image.spec
        stream = lane.allocate(file.nbytes).ptr if file.nbytes > spec.device_bytes else image.ptr
        filtered = lane.allocate(_filtered_bytes(spec)).ptr
        sizes = file.nbytes, spec.row_bytes, spec.pixel_bytes, spec.dtype.itemsize
        rows.append((file.ptr, stream, filtered, image.descriptor, *sizes, 0, 0))
    jobs = lane.upload(np.array(rows, _JOB))
    for kernel, threads in THREADS.items():
        lane.launch(kernel[()], len(rows), threads, jobs)
    return lane.download(jobs, _JOB)["rejected"].astype(bool).tolist()


def _filtered_bytes(spec: Spec) -> int:
    return spec.nbytes + spec.height + _FILTERED_SLACK
