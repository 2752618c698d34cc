"""A step's geometry says where its pixels came from: ramps that are put through it must agree."""

from dataclasses import dataclass

import numpy as np
import pytest

from gpuproc import Crop, PyrDown, Reproject, Resize, Rig
from gpuproc.core.spec import Spec
from gpuproc.ops.geometry.window import Axis, Window
from gpuproc.ops.interface import dispatch

# Each pixel holds its own x and y, from 1000 so that a border shows.
RAMPS = np.dstack([*np.meshgrid(np.arange(96.0), np.arange(60.0)), np.zeros((60, 96))]) + 1000


@dataclass(frozen=True)
class FlippedBox(Resize):
    def window(self, source):
        return Window(Axis.scaling(60, 20, start=7).cut(2, 15), Axis.scaling(40, 20, start=11), True)


STEPS = [
    PyrDown(),
    PyrDown(levels=2),
    PyrDown(levels=2, all_levels=True),
    Resize(factor=0.5, filter="bilinear"),
    Resize(factor=2.5, filter="bilinear"),
    Resize((32, 30), "stretch", filter="bilinear"),
    Resize((20, 20), "cover", filter="bilinear"),
    Resize((48, 51), "pad", filter="bilinear"),
    Resize(shorter=20, filter="bilinear").joined(Crop((15, 12), (9, 3))),
    FlippedBox((1, 1), filter="bilinear"),
    Crop((31, 20)),
    Crop((31, 20), "bottom-right"),
    Crop((101, 70)),
    Crop((30, 30), (-4, 40), 0),
]


@pytest.mark.parametrize("step", STEPS, ids=range(len(STEPS)))
def test_ramps_come_out_as_the_geometry_says(step):
    images = dispatch.apply(step, RAMPS, device="cpu").images
    for image, geometry in zip(images, step.geometry(Spec.of(RAMPS)), strict=True):
        y, x = np.indices(image.shape[:2])
        x, y = geometry.position(x, y)
        inner = (x > 7) & (x < 88) & (y > 7) & (y < 52)
        inner[:1] = inner[-1:] = False
        assert inner.sum() > 50
        np.testing.assert_allclose(image[inner][:, :2] - 1000, np.c_[x[inner], y[inner]], atol=1e-9)
        outside = (x < -0.5) | (x > 95.5) | (y < -0.5) | (y > 59.5)
        np.testing.assert_array_equal(outside, image[..., 0] == 0)
        assert geometry.has_border(Spec.of(RAMPS), Spec.of(image)) == outside.any()


def test_a_stride_is_a_geometry():
    (geometry,) = Reproject(Rig(1, 1), form="depth", stride=3).geometry(Spec.of(RAMPS[..., 0]))
    assert geometry.affine == ((3, 0, 0), (0, 3, 0))
