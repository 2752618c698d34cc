"""Steps, Results and Encodings are plain values, and images are the caller's to keep."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import gpuproc
from gpuproc import ColorDisp, Convert, Encoding, Filter, MinMax, PyrDown, Reproject, Result
from tests.cli.corpus import fill

pytestmark = pytest.mark.usefixtures("here")

Q = [[1, 0, 0, -1], [0, 1, 0, -0.5], [0, 0, 0, 100], [0, 0, 0.5, 0]]
# For each class: arguments, a valid change and an invalid one.
VALUES = {
    PyrDown: (
        {"levels": 2, "all_levels": True, "border": "constant", "border_value": 3, "encoding": None},
        {"levels": 3},
        {"levels": 0},
    ),
    MinMax: (
        {"mask": None, "ignore": 7, "finite": True, "encoding": Encoding(4, 0)},
        {"ignore": 8},
        {"encoding": "nonesuch"},
    ),
    ColorDisp: (
        {"ndisp": None, "range": (1, 9), "colormap": "turbo_r", "layout": "bgra", "encoding": "kitti"},
        {"colormap": "gray"},
        {"layout": "nonesuch"},
    ),
    Convert: ({"encoding": "sgbm", "to_encoding": "kitti"}, {"encoding": "raw"}, {"encoding": "nonesuch"}),
    Filter: (
        {"kernel": np.float32([[1, 2, 1]]), "separable": True, "border": "wrap", "keep_type": True},
        {"border": "reflect"},
        {"reduce": "max"},
    ),
    Reproject: (
        {"calibration": "q.txt", "form": "dense", "min_depth": 1, "stride": 2, "axes": "ros"},
        {"stride": 3},
        {"stride": 0},
    ),
    Encoding: ({"scale": 4, "invalid": 0}, {"scale": 8}, {"scale": 0}),
}
EACH = pytest.mark.parametrize("kind", VALUES, ids=lambda kind: kind.__name__)


@pytest.fixture(autouse=True)
def calibration(here):
    np.savetxt("q.txt", Q)


def fields(value):
    return {name: getattr(value, name) for name in VALUES[type(value)][0]}


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@EACH
def test_fields_are_readable_and_frozen(kind):
    given, change, _ = VALUES[kind]
    value = kind(**given)
    assert_equal(fields(value), given)
    for name in given:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(value, name, change.get(name))


@EACH
def test_replace_makes_a_checked_copy(kind):
    given, change, mistake = VALUES[kind]
    value = kind(**given)
    assert_equal(fields(dataclasses.replace(value, **change)), given | change)
    assert_equal(fields(value), given)
    with pytest.raises(gpuproc.UsageError):
        dataclasses.replace(value, **mistake)


@EACH
@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_copies_have_the_same_fields(kind, duplicate):
    given = VALUES[kind][0]
    assert_equal(fields(duplicate(kind(**given))), given)


@pytest.mark.parametrize("kind", [PyrDown, MinMax, ColorDisp, Convert, Encoding])
def test_values_compare_and_hash_by_their_fields(kind):
    given, change, _ = VALUES[kind]
    value = kind(**given)
    assert value == kind(**given) == pickled(value) != kind(**given | change)
    assert len({value, kind(**given), kind(**given | change)}) == 2


@pytest.mark.parametrize("kind", [Filter, Reproject])
def test_steps_that_may_hold_arrays_can_be_compared_and_hashed(kind):
    given, change, _ = VALUES[kind]
    step, other = kind(**given), kind(**given | change)
    assert step != other
    assert {step: 1, other: 2}[step] == 1


def test_a_choice_reads_back_as_its_text():
    step = Reproject("q.txt")
    choices = PyrDown().border, ColorDisp().colormap, ColorDisp().layout, step.form, step.axes
    assert " ".join(f"{choice}" for choice in choices) == "reflect101 hue rgb cloud opencv"


@pytest.mark.parametrize(
    ("name", "scale"), [("raw", 1), ("kitti", 256), ("cityscapes", 256), ("sintel", 16384), ("sgbm", 16)]
)
def test_named_encodings(name, scale):
    assert pickled(Encoding.named(name)) == Encoding.named(name)
    assert Encoding.named(name).scale == scale


def test_a_pickled_step_does_the_same_work():
    np.save("a.npy", np.uint16([[0, 257, 513]]))
    (result,) = gpuproc.run("a.npy", pickled(Convert(Encoding.named("cityscapes"), "kitti")))
    assert result.images[0].tolist() == [[0, 256, 512]]


def test_results_compare_and_pickle(device):
    names = fill("in", 20, (2, 3))
    results = list(gpuproc.run("in", Convert(), "out", format="pgm", device=device))
    expected = [Result(f"in/{name}", "ok", (f"out/{name[:-4]}.pgm",)) for name in names]
    assert results == pickled(results) == expected
    assert len({*results, *expected}) == 20
    assert dataclasses.replace(results[0], status="skipped") != results[0]
    with pytest.raises(dataclasses.FrozenInstanceError):
        results[0].status = "failed"


def test_results_with_findings_and_failures_pickle(device):
    images = fill("in", 20, (2, 3))
    *results, failed = gpuproc.run(["in", "gone.png"], MinMax(), device=device)
    assert pickled([*results, failed]) == [*results, failed]
    assert failed == Result("gone.png", "failed", error="No such file or directory")
    for result, image in zip(pickled(results), images.values(), strict=True):
        (found,) = result.channels
        assert (found.min, found.max, found.count) == (image.min(), image.max(), 6)
        assert found.min_loc == divmod(image.argmin(), 3)[::-1]
        assert found.max_loc == divmod(image.argmax(), 3)[::-1]


@pytest.mark.parametrize("error", [gpuproc.InputError, gpuproc.UsageError, gpuproc.FatalError])
def test_errors_pickle(error):
    found = pickled(error("why"))
    assert (type(found), str(found)) == (error, "why")


@pytest.mark.parametrize("extension", [".png", ".pgm"])
@pytest.mark.parametrize("through", ["load", "run"])
def test_images_stay_valid_and_writable_after_the_loop(through, extension, device):
    def images_of(folder):
        if through == "load":
            return [image for _, image in gpuproc.load(folder, device=device)]
        return [result.images[0] for result in gpuproc.run(folder, Convert(), device=device)]

    expected = list(fill("in", 40, (4, 6), extension).values())
    fill("other", 40, (5, 7), extension)
    kept = images_of("in")
    images_of("other")  # It would reuse any memory that the first loop only lent.
    for index in range(0, 40, 2):
        expected[index] = np.full((4, 6), index, np.uint8)
        if isinstance(kept[index], np.ndarray):
            kept[index][...] = index
        else:
            kept[index].upload(expected[index])
    kind = gpuproc.DeviceImage if device == "cuda" else np.ndarray
    assert {type(image) for image in kept} == {kind}
    found = [image if kind is np.ndarray else image.to_host() for image in kept]
    assert_array_equal(found, expected, strict=True)
