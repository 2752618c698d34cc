"""Calibration files, disparity encodings and the layouts of stereo data sets."""
