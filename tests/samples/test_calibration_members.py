"""`--with calibration=` reads a file as `--calib` does."""

import pytest

import gpuproc
from tests.cli.archives import write_tar
from tests.cli.corpus import noise, save
from tests.cli.runner import succeed

pytestmark = pytest.mark.usefixtures("here")


def ros_camera(cx, tx):
    numbers = f"100, 0, {cx}, {tx}, 0, 100, 7, 0, 0, 0, 1, 0"
    matrix = f"projection_matrix:\n  rows: 3\n  cols: 4\n  data: [{numbers}]\n"
    return f"image_width: 20\nimage_height: 14\n{matrix}".encode()


def test_both_files_of_a_ros_pair_are_read_from_an_archive():
    save("in/a.png", noise(0, (14, 20, 3)))
    write_tar("rig.tar", {"left.yaml": ros_camera(9, 0), "right.yaml": ros_camera(12, -50)})
    succeed("resize", "in", "--factor", "1", "--with", "calibration=rig.tar/right.yaml", "-o", "out")
    x, _, z, w = gpuproc.load_calibration("out/right/a.yml").matrix @ [9, 7, 2, 1]
    # The left principal point is on the axis. The depth is 100 * 0.5 / (2 + (12 - 9)).
    assert (x / w, z / w) == pytest.approx((0, 10))
