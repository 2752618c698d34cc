"""Read a compressed tar as a stream. Only the most recent bytes are kept, so going far back starts again."""

import zlib
from collections import deque
from collections.abc import Callable
from importlib import import_module

from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_INFLATED_BYTES, MAX_INFLATION_RATIO, MAX_STREAMED_BYTES
from gpuproc.io.sources.entries import Archive, Stream
from gpuproc.io.sources.open_archives import FileRange, OpenArchive, kept, opened, remember

MAX_OPEN_STREAMS = 4
WINDOW_BYTES = 16 << 20
_PIECE_BYTES = 1 << 18
_UNKNOWN_SIZE = 1 << 62
_MODULES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}


def window_for(largest: int) -> int:
    """How many bytes are kept. The members of one sample are not read in the order in which they lie."""
    return WINDOW_BYTES + 3 * min(largest, MAX_STREAMED_BYTES)


class Inflated:
    """The inflated bytes of a stream. `size` is very large until the end has been met.

    `is_cut` says that the stream ends too soon. Any other damage raises InputError.
    """

    def __init__(self, file: OpenArchive, stream: Stream) -> None:
        self.size, self.is_cut = _UNKNOWN_SIZE, False
        self._file, self._stream, self._window = file, stream, WINDOW_BYTES
        self._rewind()

    def read(self, size: int, at: int) -> bytes:
        """As `os.pread`."""
        self._window = max(self._window, window_for(size))
        if at < self._start:
            self._rewind()
        while self._end < min(at + size, self.size):
            self._advance(at)
        parts, end = [], self._end
        for piece in reversed(self._pieces):
            if end <= at:
                break
            end -= len(piece)
            if end < at + size:
                parts.append(memoryview(piece)[max(at - end, 0) : at + size - end])
        return b"".join(reversed(parts))

    def finish(self) -> None:
        """Read to the end, where the checksum is."""
        self.read(0, _UNKNOWN_SIZE)

    def _rewind(self) -> None:
        self._packed = FileRange(self._file, self._stream.start, self._stream.end)
        self._next, self._errors = _reader(self._stream.program, self._packed)
        self._pieces: deque[bytes] = deque()
        self._start = self._end = 0

    def _advance(self, wanted: int) -> None:
        try:
            piece = self._next(_PIECE_BYTES)
        except EOFError:
            piece, self.is_cut = b"", True
            self._refuse_false_cut()
        except self._errors as error:
            if getattr(error, "errno", None):  # The disk has failed, not the decompressor.
                raise
            raise self._damaged(str(error)) from None
        if not piece:
            self.size = self._end
            return
        self._pieces.append(piece)
        self._end += len(piece)
        while (second := self._start + len(self._pieces[0])) <= min(self._end - self._window, wanted):
            self._start = second
            self._pieces.popleft()
        if self._end > MAX_INFLATED_BYTES + MAX_INFLATION_RATIO * self._packed.tell():
            raise InputError(
                f"it inflates to more than {MAX_INFLATION_RATIO} times its size, which is the limit;"
                " if you trust it, unpack it first",
                kind="limit",
            )

    def _refuse_false_cut(self) -> None:
        """Damage can hide the end mark of a gzip file. Such a file still ends in the length of a tar."""
        self._packed.seek(max(self._packed.seek(0, 2) - 4, 0))
        stated = int.from_bytes(self._packed.read(4), "little")
        if self._stream.program == "gzip" and stated and not stated % 512:
            distance = (stated - self._end) % (1 << 32)
            if min(distance, (1 << 32) - distance) < 1 << 20:
                raise self._damaged("its end mark is missing")

    def _damaged(self, how: str) -> InputError:
        why = f"its {self._stream.program} data is damaged ({how}), so no member can be trusted"
        return InputError(why, kind="damaged")


def _reader(program: str, packed: FileRange) -> tuple[Callable[[int], bytes], tuple[type[Exception], ...]]:
    """Return a function that gives the next bytes, and the errors that it raises for damage."""
    if program == "zstd":
        import zstandard

        reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)  # type: ignore[arg-type]
        return reader.read, (zstandard.ZstdError,)
    module = import_module(_MODULES[program])
    return module.open(packed).read1, (OSError, zlib.error, getattr(module, "LZMAError", OSError))


def read_member(archive: Archive, offset: int, size: int) -> bytes:
    """Raises InputError."""
    assert isinstance(archive.part, Stream)
    with opened(archive) as file:
        key = file.version, archive.part
        # A stream that has raised is not kept.
        stream = kept.streams.pop(key, None) or Inflated(file, archive.part)
        data = stream.read(size, offset)
        remember(kept.streams, key, stream, MAX_OPEN_STREAMS)
        if len(data) < size:
            raise InputError("the archive ends inside this member", kind="damaged")
    return data
