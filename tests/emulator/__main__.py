"""The command line on the emulated GPU: python -m tests.emulator pyrdown ... --device cuda"""

from gpuproc.cli import console
from gpuproc.cuda import probe
from tests.emulator.gpu import open_emulated

probe.open_gpu = open_emulated
console()
