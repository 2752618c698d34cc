"""The launches that take PNG files in device memory to images."""

from gpuproc.codecs.base import Header
from gpuproc.codecs.gpu import Decoder, Description, targets_of
from gpuproc.core.spec import Array, Column, Spec
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, struct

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


class PngDecoder(Decoder):
    def takes(self, header: Header, size: int) -> bool:
        simple = header.plain and header.format.name == "png" and header.orientation == 1
        return simple and accepts(header.spec, size)

    def scratch_bytes(self, header: Header, size: int, description: Description) -> int:
        spec = header.spec
        return _filtered_bytes(spec.row_bytes, spec.height) + (size if size > spec.device_bytes else 0)

    def decode(self, lane: Lane, files: Array) -> Array:
        count, sizes = len(files), files["size"]
        pixel_bytes = files["channels"] * files["sample_bytes"]
        row_bytes = files["width"] * pixel_bytes
        # The joined stream lies where the pixels will, if it fits.
        streams, apart = files["target"].copy(), sizes > files["pitch"] * files["height"]
        streams[apart] = lane.allocate_each(sizes[apart], int(apart.sum()))[0]
        filtered, _ = lane.allocate_each(_filtered_bytes(row_bytes, files["height"]), count)
        numbers = sizes, row_bytes, pixel_bytes, files["sample_bytes"], 0, 0
        jobs = lane.upload(
            records(_JOB, count, files["data"], streams, filtered, targets_of(files), *numbers)
        )
        for kernel, threads in THREADS.items():
            lane.launch(kernel[()], count, threads, jobs)
        return lane.download(jobs, _JOB)["rejected"] != 0


def accepts(spec: Spec, file_size: int) -> bool:
    return max(file_size, _filtered_bytes(spec.row_bytes, spec.height)) < _MOST_BYTES


def _filtered_bytes(row_bytes: Column, height: Column) -> Column:
    return (row_bytes + 1) * height + _FILTERED_SLACK
