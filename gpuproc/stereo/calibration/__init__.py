"""The matrix Q that turns (x, y, disparity) into a point, and the files it comes from."""

from gpuproc.stereo.calibration.geometry import Calibration, Rig, parse_q
from gpuproc.stereo.calibration.kinds import load_calibration

__all__ = ["Calibration", "Rig", "load_calibration", "parse_q"]
