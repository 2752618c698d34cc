"""Streams that do nothing until something waits for them, so that a missing wait gives a wrong result."""

import threading
from collections import deque
from itertools import count

# Kernels share the emulator's one grid, so work is done by one thread at a time.
working = threading.RLock()
_handles = count(16, 16)


class Stream:
    def __init__(self, gpu):
        self.ptr = next(_handles)
        self.done = 0
        self._gpu, self._work = gpu, deque()

    def __enter__(self):
        self._gpu.stream_stack().append(self)
        return self

    def __exit__(self, *exception):
        self._gpu.stream_stack().pop()

    def queue(self, work):
        # No lock: the garbage collector may free memory, and so queue work, on any thread at any time.
        self._work.append(work)

    @property
    def end(self):
        with working:
            return self.done + len(self._work)

    def run_to(self, end):
        with working:
            while self.done < end:
                self.done += 1
                self._work.popleft()()

    def synchronize(self):
        self._gpu.unsafe_call("a stream was waited for")
        self.run_to(self.end)

    def wait_event(self, event):
        if (self is self._gpu.capturing) != event.is_captured:
            self._gpu.spoil_capture("an event crossed the edge of the graph")
        self.queue(event.run)


class Event:
    def __init__(self, gpu, streams):
        self._gpu, self._ends = gpu, [(stream, stream.end) for stream in streams]
        self.is_captured = gpu.capturing in streams

    @property
    def done(self):
        self._gpu.unsafe_call("an event was asked about")
        return all(stream.done >= end for stream, end in self._ends)

    def run(self):
        for stream, end in self._ends:
            stream.run_to(end)

    def synchronize(self):
        self._gpu.unsafe_call("an event was waited for")
        self.run()
