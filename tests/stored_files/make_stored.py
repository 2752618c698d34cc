"""How stored/ was made. Its files stand for what users have on disk, so never make them anew.

With gpuproc 1.0.0 (commit ca22cc2) unpacked in RELEASE, and from outside any checkout:

    PYTHONPATH=RELEASE python CHECKOUT/tests/stored_files/make_stored.py NEW_FOLDER
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scene

import gpuproc

# A run on another machine, whose file system has no unnamed files, is killed as it names an output.
KILLED_RUN = """
import os, signal, socket, sys
del os.O_TMPFILE
socket.gethostname = lambda: "another-machine"
link = os.link

def link_or_die(source, target):
    if target.endswith(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    link(source, target)

os.link = link_or_die
import gpuproc
list(gpuproc.run("frames", gpuproc.Convert(), sys.argv[1], format="png", workers=1))
"""


def command(line, output):
    subprocess.run([sys.executable, "-m", "gpuproc", *line.split(), "-q", "-o", output], check=True)


def make(stored):
    for name, image in (scene.LOSSLESS | {"smooth.jpg": scene.SMOOTH, "table.csv": scene.TABLE}).items():
        gpuproc.imwrite(stored / "images" / name, image)

    for extension in "npy", "csv", "tif", "pfm":
        command(f"makefilter {scene.GABOR}", stored / f"kernels/gabor.{extension}")
    command(f"makefilter {scene.BANK}", stored / "kernels/bank.npz")

    np.save("d.npy", scene.DISPARITY)
    np.save("left.npy", scene.LEFT)
    command(f"reproject d.npy {scene.RIG}", stored / "clouds/plain.ply")
    command(f"reproject d.npy {scene.RIG} --color left.npy", stored / "clouds/colored.ply")
    command(f"reproject d.npy {scene.RIG}", stored / "clouds/dense.npy")
    command("convert d.npy --to-encoding kitti", stored / "images/kitti.png")

    for name, image in scene.FRAMES.items():
        gpuproc.imwrite(f"frames/{name}", image)
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_RUN, stored / "half_done", f"{scene.FRAMES_DONE:02}.png"]
    )
    assert killed.returncode == -signal.SIGKILL


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    os.environ["GPUPROC_DEVICE"] = "cpu"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        make(folder)
