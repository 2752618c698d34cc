"""What a kernel may be launched with on the smallest supported card, read from its real machine code."""

import io
import struct
from functools import cache

from elftools.elf.elffile import ELFFile

from gpuproc.cuda.compiler import compile_cached, nvrtc_version
from gpuproc.cuda.probe import OLDEST_ARCHITECTURE

SHARED_BYTES = 48 << 10
# With no launch bounds a thread may take 255 registers, of a block's 65,536.
_THREADS_IF_UNBOUNDED = 256
_MAX_THREADS_ATTRIBUTE, _SIZED_FORMAT = 0x05, 0x04


def machine_code(instance, architecture):
    major, minor = nvrtc_version()
    return compile_cached(instance, architecture, major * 1000 + minor * 10)


@cache
def most_threads_and_shared_bytes(instance):
    """The shared bytes are those left for a launch to ask for."""
    name, cubin = machine_code(instance, OLDEST_ARCHITECTURE)
    file = ELFFile(io.BytesIO(cubin))
    static = file.get_section_by_name(f".nv.shared.{name}")
    attributes = dict(_attributes(file.get_section_by_name(f".nv.info.{name}").data()))
    bound = attributes.get(_MAX_THREADS_ATTRIBUTE)
    threads = struct.unpack_from("I", bound)[0] if bound else _THREADS_IF_UNBOUNDED
    return threads, SHARED_BYTES - (static["sh_size"] if static else 0)


def _attributes(data):
    while data:
        format, attribute, size = struct.unpack_from("BBH", data)
        end = 4 + size * (format == _SIZED_FORMAT)
        yield attribute, data[4:end]
        data = data[end:]
