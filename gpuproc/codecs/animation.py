"""A decoder that stays open from one frame of a file to the next.

A frame is drawn over those before it, so decoding each from the start of the file would take quadratic time.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from gpuproc.codecs.base import Header, ReadOptions

_Decoder = TypeVar("_Decoder")


class _Kept(threading.local):
    """Each thread keeps at most one decoder, with the `frame_index` that identifies its file."""

    index: Any = None
    decoder: Any = None
    frame = 0


_KEPT = _Kept()


@contextmanager
def kept_open(header: Header, options: ReadOptions, start: Callable[[], _Decoder]) -> Iterator[_Decoder]:
    """Yield the decoder that read this file's previous frame, or else a new one from `start`.

    It is kept only for a file that has been opened before, and not after an error or the last frame.
    """
    index, frame = options.frame_index, options.frame or 0
    # Pillow cannot always go back, and would start again from the first frame anyway.
    decoder = _KEPT.decoder if index is not None and index is _KEPT.index and frame >= _KEPT.frame else None
    _KEPT.index = _KEPT.decoder = None
    if decoder is None:
        decoder = start()
    yield decoder
    if index is not None and frame + 1 < header.frames:
        _KEPT.index, _KEPT.decoder, _KEPT.frame = index, decoder, frame
