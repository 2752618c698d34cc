import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gpuproc import bulk_io


def transfer(action, requests):
    with ThreadPoolExecutor(1) as thread:  # It blocks its thread's signals.
        return thread.submit(bulk_io.transfer, action, requests, 4).result()


def test_each_request_has_its_own_verdict(tmp_path):
    (tmp_path / "a").write_bytes(b"0123456789")
    memory = np.frombuffer(bytearray(b"." * 12), np.uint8)
    file, start = os.open(tmp_path / "a", os.O_RDWR), memory.ctypes.data
    reads = [(file, start, 3, 2), (-1, start + 3, 3, 0), (file, start + 6, 5, 8)]
    assert transfer(bulk_io.READ, reads) == [True, False, False]
    assert memory.tobytes() == b"234...89...."
    full = os.open("/dev/full", os.O_WRONLY)
    assert transfer(bulk_io.WRITE, [(full, start, 3, 0), (file, start, 3, 5 << 30)]) == [False, True]
    assert os.pread(file, 9, 5 << 30) == b"234"
    os.close(file)
    os.close(full)
