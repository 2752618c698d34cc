"""The base of formats that are written but not read."""

from typing import NoReturn

from gpuproc.codecs.base import Format, Header, ReadAt
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Bytes


class OutputOnly(Format):
    def matches(self, start: bytes) -> bool:
        return False

    def read_header(self, read: ReadAt, file_size: int) -> NoReturn:
        raise InputError(f"{self.name.upper()} files are written, not read")

    def decode(self, data: Bytes, header: Header) -> NoReturn:
        raise InputError(f"{self.name.upper()} files are written, not read")
