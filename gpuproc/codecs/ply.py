"""Binary little-endian PLY, whose vertices are a cloud's records as they lie in memory."""

from collections.abc import Sequence

from gpuproc.codecs.base import RawLayout, WriteOptions
from gpuproc.codecs.output_only import OutputOnly
from gpuproc.codecs.raw import bytes_of
from gpuproc.core.spec import COLORED_POINT, POINT, Array, Bytes, Spec

_POSITION = b"property float x\nproperty float y\nproperty float z\n"
_COLOR = b"property uchar red\nproperty uchar green\nproperty uchar blue\n"
_PROPERTIES = {POINT: _POSITION, COLORED_POINT: _POSITION + _COLOR}


class Ply(OutputOnly):
    name = "ply"
    extensions = (".ply",)

    def holds(self, spec: Spec) -> bool:
        return spec.dtype in _PROPERTIES

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        prefix, _ = self.raw_prefix(Spec(image.size, 1, 1, image.dtype))
        return [prefix, bytes_of(image)]

    def raw_prefix(self, spec: Spec) -> tuple[bytes, RawLayout]:
        prefix = b"ply\nformat binary_little_endian 1.0\nelement vertex %d\n%send_header\n" % (
            spec.pixels,
            _PROPERTIES[spec.dtype],
        )
        return prefix, RawLayout(len(prefix))


FORMATS = (Ply(),)
