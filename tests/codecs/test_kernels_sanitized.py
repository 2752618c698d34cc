"""The codec kernels' own tests again, on the emulator under AddressSanitizer."""

import subprocess
import sys

import pytest

from tests.emulator.build import sanitized_environment
from tests.support import ROOT


@pytest.mark.parametrize(
    "tests",
    [
        "test_png_decode_cuda.py",
        "test_png_forms_cuda.py",
        "test_png_encode_cuda.py",
        "test_jpeg_decode_cuda.py",
        "test_jpeg_encode_cuda.py",
        "test_jpeg_progressive_cuda.py",
        "test_tiff_decode_cuda.py",
        "test_tiff_encode_cuda.py",
    ],
)
def test_no_access_is_out_of_bounds(emulated_gpu, tests):
    command = [sys.executable, "-m", "pytest", "-qx", "--capture=sys", ROOT / "tests" / "codecs" / tests]
    environment = sanitized_environment() | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
