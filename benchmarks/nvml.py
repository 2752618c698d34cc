"""GPU memory in use, from the driver's management library.

A container hides process ids from it, so the figure is the cards' total less their level before any run.
"""

import contextlib
import ctypes
import threading
from collections.abc import Iterator

_SECONDS_BETWEEN_READINGS = 0.05


class Cards:
    """Raises OSError where there is no driver."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libnvidia-ml.so.1")
        self._call("nvmlInit_v2")
        count = ctypes.c_uint()
        self._call("nvmlDeviceGetCount_v2", ctypes.byref(count))
        self._handles = [ctypes.c_void_p() for _ in range(count.value)]
        for index, handle in enumerate(self._handles):
            self._call("nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(handle))
        self._idle = self._used()

    def describe(self) -> str:
        names = ", ".join(self._text("nvmlDeviceGetName", handle) for handle in self._handles)
        return f"{names}, driver {self._text('nvmlSystemGetDriverVersion')}"

    def taken(self) -> int:
        return max(0, self._used() - self._idle)

    @contextlib.contextmanager
    def watch(self) -> Iterator[list[int]]:
        """The list fills with readings while the block runs."""
        readings: list[int] = []
        done = threading.Event()

        def poll() -> None:
            while not done.wait(_SECONDS_BETWEEN_READINGS):
                readings.append(self.taken())

        thread = threading.Thread(target=poll)
        thread.start()
        try:
            yield readings
        finally:
            done.set()
            thread.join()

    def _used(self) -> int:
        used = 0
        for handle in self._handles:
            total_free_used = (ctypes.c_ulonglong * 3)()
            self._call("nvmlDeviceGetMemoryInfo", handle, total_free_used)
            used += total_free_used[2]
        return used

    def _text(self, function: str, *arguments: object) -> str:
        text = ctypes.create_string_buffer(96)
        self._call(function, *arguments, text, len(text))
        return text.value.decode()

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            raise OSError(f"{function} gave status {status}")
