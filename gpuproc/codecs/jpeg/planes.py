"""The planes that nvJPEG encodes, made here because nvJPEG 12 loses more colour than libjpeg does."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuproc.core.spec import Spec, ceil_div, round_up
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, struct

SPLIT = Kernel("codecs/jpeg/planes.cu", "split_planes")

_THREADS = 256
_UNIT = 16
_JOB = struct(*((name, IMAGE) for name in ("image", "luma", "blue", "red")))


class Picture(NamedTuple):
    """One grey plane, or Y and then Cb and Cr at half the size. They may be larger than the picture."""

    width: int
    height: int
    planes: Sequence[DeviceImage]


def device_bytes(spec: Spec) -> int:
    return sum(plane.device_bytes for plane in _new_planes(spec))


def split(lane: Lane, images: Images) -> list[Picture]:
    """Queue the work for 8-bit grey or RGB images."""
    if planes := [lane.images(spec, images.count) for spec in _new_planes(images.spec)]:
        jobs = records(_JOB, images.count, images.descriptor, *(plane.descriptor for plane in planes))
        lane.launch_tiles(SPLIT[()], jobs, ceil_div(planes[1].spec.pixels, _THREADS), _THREADS)
    pictures = []
    for index in range(images.count):
        image = lane.image_of(images, index)
        own = [lane.image_of(plane, index) for plane in planes]
        pictures.append(Picture(image.width, image.height, own or [image]))
    return pictures


def _new_planes(spec: Spec) -> list[Spec]:
    """In whole units, so that the blocks at the edges hold nothing but the image."""
    if spec.channels == 1:
        return []
    width, height = round_up(spec.width, _UNIT), round_up(spec.height, _UNIT)
    return [Spec(width // step, height // step, 1, spec.dtype) for step in (1, 2, 2)]
