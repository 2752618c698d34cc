"""Ctrl-C and SIGTERM: an orderly stop, with a deadline. No output is left half written."""

import os
import select
import signal
import threading
import time

_SECONDS_TO_STOP = 1.5
_STDERR = 2
_STOPPING = (signal.SIGINT, signal.SIGTERM)

received = threading.Event()


def stop_on_signals(status: int) -> None:
    """Raise KeyboardInterrupt on the first signal. Exit with `status` if the deadline then passes."""
    for number in _STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    # A handler waits for the main thread to return from CUDA or a stalled disk. The wake-up pipe does not.
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    threading.Thread(target=_enforce_deadline, args=(reader, status), daemon=True).start()


def _interrupt(number: int, frame: object) -> None:
    if not received.is_set():
        received.set()
        raise KeyboardInterrupt


def _enforce_deadline(reader: int, status: int) -> None:
    while os.read(reader, 1)[0] not in _STOPPING:
        pass
    time.sleep(_SECONDS_TO_STOP)
    try:
        if select.select([], [_STDERR], [], 0)[1]:  # A stalled reader must not delay the exit.
            os.write(_STDERR, b"gpuproc: interrupted\n")
    finally:
        os._exit(status)
