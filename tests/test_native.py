"""Loops that run from cached machine code."""

import subprocess
import sys

import numpy as np
import pytest

from gpuproc.core.native import Loop
from tests.cli.runner import environment


def make_raising():
    def loop(values):
        if values[0]:
            raise ValueError("no")

    return loop


def test_a_second_process_needs_no_numba_unless_the_cache_is_damaged(tmp_path):
    code = (
        "import gpuproc, numpy, sys\n"
        "tall = numpy.tile(numpy.uint8([10, 20, 30, 40, 50]), (1_500_000, 1))\n"
        "print(gpuproc.pyrdown(tall, device='cpu')[:1].tolist(), 'numba' in sys.modules)"
    )

    def run():
        variables = environment() | {"GPUPROC_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", code], env=variables, text=True)

    assert (run(), run()) == ("[[18, 30, 43]] True\n", "[[18, 30, 43]] False\n")
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-50])
    assert run() == "[[18, 30, 43]] True\n"


def test_a_loop_that_needs_the_interpreter_is_refused():
    with pytest.raises(TypeError, match="allocates or raises"):
        Loop("tests.test_native", "make_raising")((), np.zeros(1))


def test_filter_and_reproject_need_no_numba_once_cached():
    code = (
        "import gpuproc, numpy, sys\n"
        "row, q = numpy.float32([[1, 2, 4]]), [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 8], [0, 0, 1, 0]]\n"
        "print(gpuproc.filter(row, numpy.float32([[3]]), device='cpu').tolist())\n"
        "print(gpuproc.reproject(row, q, depth=True, device='cpu').tolist(), 'numba' in sys.modules)"
    )
    for _ in range(2):
        printed = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True)
    assert printed == "[[3.0, 6.0, 12.0]]\n[[8.0, 4.0, 2.0]] False\n"
