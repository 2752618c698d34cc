"""Pitched images from device memory in any strided layout."""

from dataclasses import dataclass, replace

from gpuproc.core.spec import Column, Spec, ceil_div
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, struct

THREADS = 256
WORDS = {1: "u8", 2: "u16", 4: "u32", 8: "u64"}
KERNEL = Kernel("cuda/rearrange.cu", "rearrange", [(word,) for word in WORDS.values()])
JOB = struct(
    ("origin", "u8"),
    ("row_stride", "i8"),
    ("pixel_stride", "i8"),
    ("channel_stride", "i8"),
    ("target", IMAGE),
    ("channels", "i4"),
    ("swap_bytes", "i4"),
)


@dataclass(frozen=True, slots=True)
class View:
    """Where the elements of images of `spec` lie. Strides are in bytes, and may be negative."""

    spec: Spec
    origin: Column
    row_stride: Column
    pixel_stride: Column
    channel_stride: int
    swap_bytes: bool = False

    @classmethod
    def of_rows(cls, spec: Spec, origin: Column, pitch: Column, swap_bytes: bool = False) -> "View":
        return cls(spec, origin, pitch, spec.pixel_bytes, spec.dtype.itemsize, swap_bytes)

    def upside_down(self) -> "View":
        last_row = self.origin + (self.spec.height - 1) * self.row_stride
        return View(
            self.spec, last_row, -self.row_stride, self.pixel_stride, self.channel_stride, self.swap_bytes
        )

    def mirrored(self) -> "View":
        return self.transposed().upside_down().transposed()

    def transposed(self) -> "View":
        spec = replace(self.spec, width=self.spec.height, height=self.spec.width)
        return replace(self, spec=spec, row_stride=self.pixel_stride, pixel_stride=self.row_stride)

    def upright(self, orientation: int) -> "View":
        """As a viewer shows pixels that are stored with this EXIF orientation."""
        view = self.transposed() if orientation >= 5 else self
        view = view.mirrored() if orientation in (2, 3, 6, 7) else view
        return view.upside_down() if orientation in (3, 4, 7, 8) else view


def rearrange(lane: Lane, view: View, targets: Images) -> None:
    """Queue the gathering of the view's images into the targets."""
    spec, strides = view.spec, (view.row_stride, view.pixel_stride, view.channel_stride)
    jobs = records(
        JOB, targets.count, view.origin, *strides, targets.descriptor, spec.channels, view.swap_bytes
    )
    tiles = ceil_div(ceil_div(spec.row_bytes, 16) * spec.height, THREADS)
    lane.launch_tiles(KERNEL[WORDS[spec.dtype.itemsize]], jobs, tiles, THREADS)
