import io
import sys

import numpy as np
import pytest

from gpuproc.core.errors import InputError
from tests.codecs.files import assert_same, by_openexr, decoded, encoded, noise, written_by

OpenEXR = pytest.importorskip("OpenEXR")
PLANE = noise(1, "f4", 40, 50)


def tiles():
    description = OpenEXR.TileDescription()
    description.xSize = description.ySize = 16
    return {"type": OpenEXR.tiledimage, "tiles": description}


@pytest.mark.parametrize(("stored", "delivered"), [("f2", "f4"), ("f4", "f4"), ("u4", "u4")])
@pytest.mark.parametrize("names", ["Y", "YA", "RGB", "RGBA"])
def test_values_and_channel_order_both_ways(names, stored, delivered):
    image = noise(len(names), stored)
    planes = dict(zip(names, np.moveaxis(np.atleast_3d(image), 2, 0), strict=True))
    assert_same(decoded(by_openexr(planes)), image.astype(delivered))
    file = OpenEXR.File(io.BytesIO(encoded("exr", image)), separate_channels=True)
    for name in names:
        assert_same(file.channels()[name].pixels, planes[name])


@pytest.mark.parametrize(
    "header",
    [
        tiles(),
        {"compression": OpenEXR.PIZ_COMPRESSION},
        {"compression": OpenEXR.NO_COMPRESSION},
        {"lineOrder": OpenEXR.DECREASING_Y},
        {"dataWindow": (np.array([-7, 5], "i4"), np.array([42, 44], "i4"))},
    ],
    ids=["tiled", "piz", "uncompressed", "bottom-up", "offset window"],
)
def test_storage_changes_nothing(header):
    assert_same(decoded(by_openexr({"depth.Z": PLANE}, **header)), PLANE)


@pytest.mark.parametrize("header", [{}, tiles()], ids=["scanlines", "tiles"])
def test_a_truncated_file_fails_and_prints_nothing(header, capfd):
    data = by_openexr({"Y": PLANE}, **header)
    for size in [*range(8, len(data), 23), len(data) - 1]:
        with pytest.raises(InputError, match="truncated"):
            decoded(data[:size])
    assert capfd.readouterr() == ("", "")


def test_damaged_pixels_fail_and_leave_standard_output_alone(capfd):
    data = by_openexr({"Y": np.round(PLANE)})
    with pytest.raises(InputError, match="damaged"):
        decoded(data[:-60] + bytes(30) + data[-30:])
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("channels", "cause"),
    [
        (dict.fromkeys("RGBAZ", PLANE), "0 'R', 1 'G', 2 'B', 3 'A', 4 'Z'.*--bands"),
        (dict.fromkeys(["left.Y", "right.Y"], PLANE), "not one picture"),
        (dict.fromkeys("PQ", PLANE), "not one picture"),
        ({"Y": PLANE, "A": np.zeros(PLANE.shape, "u4")}, "mixes integer"),
    ],
)
def test_ambiguous_channels_are_refused(channels, cause):
    with pytest.raises(InputError, match=cause):
        decoded(by_openexr(channels))


def test_several_parts_are_refused():
    parts = [OpenEXR.Part({}, {"Y": PLANE}, name) for name in ("left", "right")]
    with pytest.raises(InputError, match="several parts"):
        decoded(written_by(OpenEXR.File(parts).write))


def test_the_missing_extra_is_named(monkeypatch):
    data = by_openexr({"Y": PLANE})
    monkeypatch.setitem(sys.modules, "OpenEXR", None)
    with pytest.raises(InputError, match="pip install OpenEXR"):
        decoded(data)
