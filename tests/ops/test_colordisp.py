import math
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import LinearSegmentedColormap
from numpy.testing import assert_array_equal

from gpuproc.choices import COLORMAPS, LAYOUTS
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.colordisp.colormaps import color_table
from gpuproc.ops.colordisp.legend import draw_legend, legend_ticks
from gpuproc.ops.colordisp.step import ColorDisp
from gpuproc.stereo.encoding import Encoding
from tests.support import apply

BLUE, CYAN, GREEN, YELLOW, RED = [0, 0, 255], [0, 255, 255], [0, 255, 0], [255, 255, 0], [255, 0, 0]
BLACK = [0, 0, 0]
TYPES = ["u1", "u2", "i2", "i4", "f4", "f8"]
SHAPES = [(1, 1), (70, 2), (3, 127), (2, 511), (9, 513), (5, 1030)]


def paint(image, device, **options):
    (outcome,) = apply(ColorDisp(**options), [image], device)
    outcome.findings()
    return outcome.images[0]


def hue_color(degrees):
    one = np.float32(1)
    position = np.float32(degrees) / np.float32(60)
    sector = math.floor(position)
    down = one - (position - np.float32(sector))
    up = one - down
    rgb = [(one, up, 0), (down, one, 0), (0, one, up), (0, down, one), (up, 0, one)][sector]
    return [int(np.float32(255) * part) for part in rgb]


HUES = np.uint8([hue_color(degrees) for degrees in range(241)])


def reference(disparity, low, high, colormap):
    """RGBA for disparities with non-finite holes."""
    valid = np.isfinite(disparity)
    d, low, high = np.where(valid, disparity, low).astype(np.float32), np.float32(low), np.float32(high)
    if colormap == "hue":
        rgb = HUES[np.clip((high - d) * 240 / (high - low), 0, 240).astype(int)]
    else:
        rgb = matplotlib.colormaps[colormap](np.clip((d - low) / (high - low), 0, 1), bytes=True)[..., :3]
    return np.dstack([rgb, np.full(d.shape, 255, np.uint8)]) * valid[..., None]


def random_maps(seed):
    rng = np.random.default_rng(seed)
    images = [
        rng.uniform(0 if dtype[0] == "u" else -40, 250, shape).astype(dtype)
        for dtype in TYPES
        for shape in SHAPES
    ]
    for image in images:
        if image.size > 1:
            image[rng.random(image.shape) < 0.1] = 7
            if image.dtype.kind == "f":
                image.flat[3:6] = np.nan, np.inf, -np.inf
    return images


@pytest.mark.parametrize("dtype", TYPES)
def test_check_values(device, dtype):
    colors = paint(np.array([[0, 16, 32, 48, 64, 10, 63, 200]], dtype), device, ndisp=64, encoding="raw")
    assert colors.tolist() == [[BLUE, CYAN, GREEN, YELLOW, RED, [0, 161, 255], [255, 12, 0], RED]]


def test_every_hue(device):
    colors = paint(np.arange(240, -1, -1, dtype=np.float32)[None], device, ndisp=240)[0]
    assert colors[4].tolist() == [255, 16, 0]
    assert_array_equal(colors, HUES)


@pytest.mark.parametrize(
    ("colormap", "layout", "encoding"),
    [
        ("hue", "rgb", Encoding.named("raw")),
        ("hue", "bgra", Encoding(4, invalid=7)),
        ("turbo", "rgba", Encoding.named("raw")),
        ("jet", "rgb", Encoding(-3, invalid=7)),
    ],
)
@pytest.mark.parametrize("automatic", [False, True])
def test_a_mixed_batch(device, colormap, layout, encoding, automatic):
    images = [image for image in random_maps(2) if image.size > 1 or not automatic]
    fixed = sorted((-9.3 / encoding.scale, 201.7 / encoding.scale))
    op = ColorDisp(None, None if automatic else tuple(fixed), colormap, layout, encoding)
    for image, outcome in zip(images, apply(op, images, device), strict=True):
        disparity = np.where(image == encoding.invalid, np.nan, image.astype(np.float64) / encoding.scale)
        valid = disparity[np.isfinite(disparity)]
        expected = reference(disparity, *((valid.min(), valid.max()) if automatic else fixed), colormap)
        assert_array_equal(
            outcome.images[0], expected[..., ["rgba".index(name) for name in layout]], strict=True
        )


@pytest.mark.parametrize("seed", range(12))
def test_random_sizes_and_ranges(device, seed):
    rng = np.random.default_rng(seed)
    colormap, layout = str(rng.choice(["hue", "hue", "magma", "jet_r"])), str(rng.choice(LAYOUTS))
    low, high = np.sort(rng.uniform(-20, 120, 2))
    images = [
        rng.uniform(0, 99, (rng.integers(1, 12), rng.integers(1, 1200))).astype(dtype) for dtype in TYPES
    ]
    op = ColorDisp(None, (low, high), colormap, layout, "raw")
    for image, outcome in zip(images, apply(op, images, device), strict=True):
        expected = reference(image, low, high, colormap)
        assert_array_equal(outcome.images[0], expected[..., ["rgba".index(name) for name in layout]])


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_an_images_own_range_is_of_all_its_rows(device, dtype):
    stored = np.random.default_rng(3).integers(100, 200, (300, 500)).astype(dtype)
    stored[:140], stored[150, 3], stored[-1, -1] = 0, 300, 50
    colors = paint(stored, device, layout="rgba", encoding=Encoding(invalid=0))
    assert_array_equal(colors, reference(np.where(stored, stored, np.nan), 50, 300, "hue"))


@pytest.mark.real_gpu
@pytest.mark.parametrize("shape", [(3, 200_000), (200_000, 3)])
def test_no_side_is_limited_by_the_grid(gpu, shape):
    disparity = np.random.default_rng(4).uniform(0, 64, shape).astype(np.float32)
    expected = reference(disparity, disparity.min(), disparity.max(), "hue")
    assert_array_equal(paint(disparity, "cuda"), expected[..., :3])


@pytest.mark.parametrize("colormap", ["hue", "jet"])
def test_every_kitti_value(device, colormap):
    stored = (np.arange(257 * 256) % 65536).astype(np.uint16).reshape(257, 256)
    expected = reference(np.where(stored, stored / 256, np.nan), 0, 192, colormap)
    assert_array_equal(
        paint(stored, device, ndisp=192, colormap=colormap, encoding="kitti"), expected[..., :3]
    )


def test_three_channels(device):
    sintel = np.uint8([[[0, 0, 0], [8, 0, 0], [15, 255, 255], [16, 0, 0]]])
    assert paint(sintel, device, encoding="sintel").tolist() == [[BLUE, GREEN, RED, RED]]
    assert paint(np.uint8([[[0] * 3, [32] * 3]]), device, ndisp=64).tolist() == [[BLUE, GREEN]]
    with pytest.raises(InputError, match="colour picture"):
        paint(sintel, device)


@pytest.mark.parametrize(("colormap", "low", "high"), [("hue", BLUE, RED), ("gray", BLACK, [255] * 3)])
def test_an_empty_range(device, colormap, low, high):
    flat = paint(np.float32([[5, np.nan, 5]]), device, colormap=colormap, layout="rgba")
    assert flat.tolist() == [[[*low, 255], [0, 0, 0, 0], [*low, 255]]]
    for dtype in ("u1", "f4"):
        assert paint(np.array([[4, 5, 6]], dtype), device, range=(5, 5), colormap=colormap).tolist() == [
            [low, low, high]
        ]
    signed_zeros = paint(np.float32([[-2, 0, 1]]), device, range=(0.0, -0.0), colormap=colormap)
    assert signed_zeros.tolist() == [[low, low, high]]


def test_nothing_valid_is_all_transparent(device):
    assert not paint(np.full((3, 5), np.inf, np.float32), device, layout="rgba").any()
    assert not paint(np.zeros((3, 5), np.uint16), device, layout="rgba", encoding="kitti").any()


@pytest.mark.parametrize("end", [np.float32(2.0**127), np.float32(2.0**-140), np.float64(1e300)])
def test_extreme_ranges(device, end):
    left, middle, right = paint(np.array([[-end, 0, end]], end.dtype), device)[0].astype(int)
    assert (left.tolist(), right.tolist()) == (BLUE, RED)
    assert np.abs(middle - GREEN).max() <= 5


@pytest.mark.parametrize("name", [name + end for name in COLORMAPS[1:-1] for end in ("", "_r")])
def test_built_in_tables_are_matplotlibs_without_it(name, monkeypatch):
    expected = matplotlib.colormaps[name](np.arange(256), bytes=True)[:, :3]
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    color_table.cache_clear()
    assert_array_equal(color_table(name), expected)
    with pytest.raises(UsageError, match="pip install matplotlib"):
        color_table("plasma")


def test_kitti_table():
    places = np.cumsum([0, 114, 185, 114, 174, 114, 185, 114]) / 1000
    colors = ["black", "blue", "red", "magenta", "lime", "cyan", "yellow", "white"]
    ramp = LinearSegmentedColormap.from_list("kitti", list(zip(places, colors, strict=True)))
    assert_array_equal(color_table("kitti"), ramp(np.arange(256), bytes=True)[:, :3])


@pytest.mark.parametrize("name", ["plasma", "coolwarm_r", "Dark2"])
def test_other_matplotlib_maps(device, name):
    disparity = np.linspace(0, 64, 700, dtype=np.float32)[None]
    assert_array_equal(
        paint(disparity, device, colormap=name, layout="rgba"), reference(disparity, 0, 64, name)
    )


def test_hue_reversed(device):
    assert paint(np.uint8([[0, 16, 64]]), device, colormap="hue_r").tolist() == [[RED, YELLOW, BLUE]]


def test_16_bits_need_an_encoding_only_for_a_given_range():
    source = Spec(4, 2, 1, np.dtype(np.uint16))
    assert ColorDisp().outputs(source) == [Spec(4, 2, 3, np.dtype(np.uint8))]
    for op in (ColorDisp(ndisp=64), ColorDisp(range=(0, 1))):
        with pytest.raises(InputError, match="needs a scale"):
            op.outputs(source)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ndisp": 0}, "positive"),
        ({"ndisp": np.nan}, "positive"),
        ({"ndisp": 4, "range": (0, 4)}, "not both"),
        ({"range": (4, 0)}, "low to high"),
        ({"range": (0, 1e39)}, "finite"),
        ({"range": (1, 2, 3)}, "two numbers"),
        ({"range": "12"}, "two numbers"),
        ({"layout": "bgr"}, "rgb, rgba, bgra"),
        ({"colormap": "rainbo"}, "unknown colour map"),
        ({"colormap": matplotlib.colormaps["jet"]}, "by name"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(UsageError, match=cause):
        ColorDisp(**options)


def test_legend_shows_the_whole_map_in_order():
    legend = draw_legend("viridis", 0, 64)
    row = legend[20]
    left, right = np.flatnonzero(~row.any(axis=1))
    assert_array_equal(
        row[left + 1 : right : 2], matplotlib.colormaps["viridis"](range(256), bytes=True)[:, :3]
    )
    assert (legend[-22:] < 128).any()


@pytest.mark.parametrize(
    ("low", "high", "labels"),
    [
        (0, 64, "0 64 10 20 30 40 50 60"),
        (-0.25, 0.31234567, "-0.25 0.3123 -0.2 -0.1 0 0.1 0.2 0.3"),
        (20000, 20002, "20000 20002 20000.5 20001 20001.5"),
        (5, 5, "5"),
    ],
)
def test_legend_labels(low, high, labels):
    assert [label for _, label in legend_ticks(low, high)] == labels.split()
    assert draw_legend("hue", low, high).shape[2] == 3
