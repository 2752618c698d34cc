"""A slanted plane before a stereo rig, and chains of steps that move its pixels."""

import itertools
from dataclasses import replace

import numpy as np

from tests.stereo.frames import save
from tests.stereo.rigs import StereoRig

RIG = StereoRig(fx=150, fy=140, cx=77.5, cy=50.25, baseline=0.5, doffs=6, width=192, height=128)
NORMAL, DISTANCE = np.array([0.5, -0.3, 1.0]), 3.0
MOVES = {
    "pyrdown": "pyrdown{}",
    "resize": "resize --factor 0.5 --filter bilinear{}",
    "crop": "crop --size 44x24 --at 3,5",
}
RAW = " --encoding raw"


def slanted(rig=RIG):
    """The disparities of the plane NORMAL . point = DISTANCE."""
    y, x = np.indices((rig.height, rig.width))
    rays = np.dstack([(x - rig.cx) / rig.fx, (y - rig.cy) / rig.fy, np.ones(x.shape)])
    return (rig.fx * rig.baseline * (rays @ NORMAL) / DISTANCE - rig.doffs).astype(np.float32)


def save_scene():
    np.save("d.npy", slanted())
    save("calib.txt", RIG.middlebury())
    y, x = np.indices((RIG.height, RIG.width))
    save("left.png", np.dstack([x, y, x * 0 + 255]).astype(np.uint8))


def save_rigs():
    """More files than threads take, each with its own size and camera."""
    made = [replace(RIG, cx=20 + n, width=40 + n % 3 * 4, height=32, baseline=1 + n) for n in range(20)]
    for number, rig in enumerate(made):
        save(f"cameras/{number}.txt", rig.middlebury())
        save(f"maps/{number}.pfm", slanted(rig))
        y, x = np.indices((rig.height, rig.width))
        save(f"left/{number}.png", np.dstack([x, y, x * 0 + number]).astype(np.uint8))
    return made


def chain(names, encoding):
    return " + ".join(MOVES[name].format(encoding) for name in names).replace(names[0], f"{names[0]} d.npy")


CHAINS = [names for count in (1, 2, 3) for names in itertools.permutations(MOVES, count)]
