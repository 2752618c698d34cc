"""Estimate how long the host's codecs take on one core, to within a factor of two."""

from gpuproc.codecs.base import Format, Header
from gpuproc.core.spec import Spec

_COPYING_A_BYTE = 0.3e-9
_DECODING_A_PIXEL_BYTE = 1e-9
_DECODING_A_FILE_BYTE = 8e-9
_PROGRESSIVE_FACTOR = 5
_JPEG_ENCODING_A_BYTE = 2e-9
_COMPRESSING_A_BYTE = 10e-9


def decoding_seconds(header: Header, size: int) -> float:
    if header.raw is not None:
        return _COPYING_A_BYTE * size
    entropy = _DECODING_A_FILE_BYTE * size * (_PROGRESSIVE_FACTOR if header.progressive else 1)
    return entropy + _DECODING_A_PIXEL_BYTE * header.spec.nbytes


def encoding_seconds(format: Format, spec: Spec) -> float:
    if format.raw_prefix(spec) is not None:
        return _COPYING_A_BYTE * spec.nbytes
    return (_JPEG_ENCODING_A_BYTE if format.name == "jpeg" else _COMPRESSING_A_BYTE) * spec.nbytes
