"""The right view as a member, a step that takes both views, and what it hands on."""

import tarfile
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import pytest

import gpuproc
from gpuproc.core.spec import Spec
from gpuproc.ops.step import Matching, Outcome
from gpuproc.samples.views import right_view

CAMERA = gpuproc.Calibration.from_rig(100, 0.5, 0, 0)


@dataclass(frozen=True)
class Difference(Matching):
    """Its "disparity" is the right view less the left, which shows which two were paired."""

    right: str | None = None
    has_camera = True

    def __post_init__(self):
        vars(self)["needs"] = (right_view(self.right),) if self.right else ()

    def outputs(self, source, *members):
        return [Spec(source.width, source.height, 1, np.dtype(np.float32))]

    def hands_on(self, made):
        return made._replace(camera=CAMERA)

    def cpu(self, image, *members):
        return Outcome([members[-1].astype(np.float32) - image])


def write(path, value, size=(8, 6)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(imagecodecs.png_encode(np.full(size[::-1], value, np.uint8)))


def outcomes(inputs, right, **options):
    """For each file, the difference of its views or its error."""
    results = gpuproc.run(inputs, Difference(right), "out", format="npy", **options)
    return {Path(each.input).name: each.error or np.load(each.outputs[0]).mean() for each in results}


def test_frames_are_paired_by_name_and_one_with_no_partner_fails(here):
    for name, value in ("a", 1), ("b", 2), ("c", 3):
        write(f"l/{name}.png", value)
    for name, value in ("b", 20), ("c", 30), ("d", 40):
        write(f"r/{name}.png", value)
    assert outcomes("l", "r") == {
        "a.png": "no right view: looked for a.* in r",
        "b.png": 18,
        "c.png": 27,
        "d.png": "no left view: none in l has its name",
    }
    assert outcomes("l/b.png", "r", existing="overwrite") == {"b.png": 18}


@pytest.mark.parametrize(
    ("left", "right", "given"),
    [
        ("v/left01.png", "v/right01.png", "v"),
        ("v/7_L.png", "v/7_R.png", "v"),
        ("Piano/im0.png", "Piano/im1.png", "."),
        ("kitti/image_2/7.png", "kitti/image_3/7.png", "kitti"),
        ("leftImg8bit/ulm/7_leftImg8bit.png", "rightImg8bit/ulm/7_rightImg8bit.png", "rightImg8bit"),
        ("v/7.left.png", "v/7.right.png", ".right.png"),
        ("one.png", "other.png", "other.png"),
    ],
)
def test_the_usual_names_of_a_right_view(here, left, right, given):
    write(left, 1)
    write(right, 5)
    assert outcomes(left, given) == {Path(left).name: 4}


def test_views_in_archives(here):
    for name, value in ("0.left", 1), ("0.right", 5), ("1.left", 2), ("1.right", 9):
        write(f"{name}.png", value)
    for archive, pattern in ("both", "?.*.png"), ("l", "?.left.png"), ("r", "?.right.png"):
        with tarfile.open(f"{archive}.tar", "w") as file:
            for path in sorted(Path().glob(pattern)):
                file.add(path.name)
    assert outcomes("both.tar", ".right.png") == {"0.left.png": 4, "1.left.png": 7}
    assert outcomes("l.tar", "r.tar", existing="overwrite") == {"0.left.png": 4, "1.left.png": 7}


def test_views_of_different_sizes_fail(here):
    write("l/a.png", 1)
    write("r/a.png", 1, (9, 6))
    assert "the left view is 8 x 6, but the right view is 9 x 6" in outcomes("l", "r")["a.png"]


def test_what_cannot_work_is_refused_before_any_output(here):
    for name in "l/a", "l/b", "r/a":
        write(f"{name}.png", 1)
    for steps, message in [
        (Difference(), "needs the right views"),
        (Difference("r/a.png"), "is one file, and there are 2 left views"),
        ([Difference("r"), Difference("r")], "one step only"),
        (gpuproc.Reproject(), "give the camera"),
    ]:
        with pytest.raises(gpuproc.UsageError, match=message):
            gpuproc.run("l", steps, "out")
    assert not Path("out").exists()


def test_both_views_take_the_earlier_steps_and_the_camera_and_colours_are_handed_on(here):
    write("l/a.png", 10)
    write("r/a.png", 15)
    steps = [gpuproc.PyrDown(), Difference("r"), gpuproc.Crop((2, 1), at=(1, 2)), gpuproc.Reproject()]
    assert not next(iter(gpuproc.run("l", steps, "out"))).error
    body = Path("out/a.ply").read_bytes().partition(b"end_header\n")[2]
    cloud = np.frombuffer(body, [("point", "<f4", 3), ("color", "u1", 3)])
    # A disparity of 5 at half the size is one of 10, at the pixels (2, 4) and (4, 4).
    np.testing.assert_allclose(cloud["point"], [[0.1, 0.2, 5], [0.2, 0.2, 5]], rtol=1e-6)
    assert (cloud["color"] == 10).all()
