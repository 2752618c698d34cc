"""The base of formats that are written but not read."""

from typing import NoReturn

from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn
from gpuproc.codecs.reading import unsupported
from gpuproc.core.spec import Bytes


class OutputOnly(Format):
    def matches(self, start: bytes) -> bool:
        return False

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> NoReturn:
        raise unsupported(f"{self.name.upper()} files are written, not read")

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> NoReturn:
        raise unsupported(f"{self.name.upper()} files are written, not read")
