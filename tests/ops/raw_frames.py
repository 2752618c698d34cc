"""Raw frames and their calibrations as files, for the tests of rectify."""

from pathlib import Path

import numpy as np

import gpuproc
from tests.stereo.raw_rigs import PAIR, kalibr, places, write

ARRAYS = PAIR._asdict()
PAIRED = "rectify", "l", "--right", "r", "--calib", "chain.yaml"


def save(path, image):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    gpuproc.imwrite(path, image)


def write_pair():
    """One pair whose pixels hold their places, and its calibration."""
    save("l/a.tif", places())
    save("r/a.tif", places())
    write("chain.yaml", kalibr())


def write_three_cameras():
    """Cameras 0 and 2 are the pair, and camera 1 has the left one's lens."""
    between = kalibr(PAIR._replace(K2=PAIR.K1, D2=PAIR.D1, R=np.eye(3), T=PAIR.T / 2), pose="T_cam_imu")
    write("three.yaml", between + "cam2" + kalibr(pose="T_cam_imu").partition("cam1")[2])
    for number in range(3):
        save(f"cam{number}/a.tif", places())
