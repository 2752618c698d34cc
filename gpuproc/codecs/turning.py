"""EXIF orientation on the GPU: a decoder fills images as they are stored, and these are then turned."""

from collections.abc import Callable

import numpy as np

from gpuproc.codecs.base import Header
from gpuproc.codecs.gpu import by_type
from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Spec, round_up
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange


def stored_spec(header: Header) -> Spec:
    spec = header.spec
    return spec if header.orientation < 5 else Spec(spec.height, spec.width, spec.channels, spec.dtype)


def turning_bytes(header: Header) -> int:
    """What `decode_upright` adds to a file's scratch memory."""
    return 0 if header.orientation == 1 else stored_spec(header).device_bytes


def decode_upright(
    lane: Lane, files: Array, orientations: Array, decode_as_stored: Callable[[Lane, Array], Array]
) -> Array:
    """As `Decoder.decode`, from a function that ignores orientation. An orientation of 0 counts as 1."""
    turned = orientations > 1
    if not turned.any():
        return decode_as_stored(lane, files)
    stored, keys = files.copy(), orientations[turned]
    stored[turned] = _with_stored_images(lane, files[turned], keys >= 5)
    rejected = decode_as_stored(lane, stored)
    for orientation in set(keys.tolist()):
        alike = orientations == orientation
        for (_, upright), (_, images) in zip(by_type(files[alike]), by_type(stored[alike]), strict=True):
            view = View.of_rows(images.spec, images.ptr, images.pitch)
            rearrange(lane, view.upright(orientation), upright)
    return rejected


def _with_stored_images(lane: Lane, files: Array, swapped: Array) -> Array:
    stored = files.copy()
    stored["width"] = np.where(swapped, files["height"], files["width"])
    stored["height"] = np.where(swapped, files["width"], files["height"])
    stored["pitch"] = round_up(stored["width"] * files["channels"] * files["sample_bytes"], PITCH_ALIGNMENT)
    stored["target"] = lane.allocate_each(stored["pitch"] * stored["height"], len(files))[0]
    return stored
