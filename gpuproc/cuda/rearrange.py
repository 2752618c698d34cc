"""Pitched images from device memory in any strided layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuproc.core.spec import Spec, ceil_div
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, Lane, struct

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
    """Where the elements of an image of `spec` lie; strides are in bytes, and may be negative."""

    spec: Spec
    origin: int
    row_stride: int
    pixel_stride: int
    channel_stride: int
    swap_bytes: bool = False

    @classmethod
    def of_rows(cls, spec: Spec, origin: int, pitch: int, swap_bytes: bool = False) -> "View":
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


def rearrange(
    lane: Lane, views: Sequence[View], images: Sequence[DeviceImage] | None = None
) -> Sequence[DeviceImage]:
    """Gather the views into the given images, or into new ones."""
    images = images or [lane.image(view.spec) for view in views]
    for size in {view.spec.dtype.itemsize for view in views}:
        jobs, tiles = [], []
        for view, image in zip(views, images, strict=True):
            spec = view.spec
            if spec.dtype.itemsize == size:
                strides = view.row_stride, view.pixel_stride, view.channel_stride
                jobs.append((view.origin, *strides, image.descriptor, spec.channels, view.swap_bytes))
                tiles.append(ceil_div(ceil_div(spec.row_bytes, 16) * spec.height, THREADS))
        lane.launch_tiles(KERNEL[WORDS[size]], np.array(jobs, JOB), tiles, THREADS)
    return images
