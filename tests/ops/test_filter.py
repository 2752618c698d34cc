import pickle

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from scipy import ndimage

import gpuproc
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.filter import cuda
from gpuproc.ops.filter.step import Filter
from tests.support import apply

TYPES = ["u1", "i1", "u2", "i2", "i4", "f4", "f8"]
# Each border as SciPy and np.pad call it.
BORDERS = {
    "reflect101": ("mirror", "reflect"),
    "replicate": ("nearest", "edge"),
    "reflect": ("reflect", "symmetric"),
    "wrap": ("wrap", "wrap"),
    "constant": ("constant", "constant"),
}


def noise(shape, dtype="f4", seed=0):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return random.normal(size=shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def filtered(image, kernel, device, **options):
    (result,) = apply(Filter(kernel, **options), [image], device)[0].images
    return result


def correlation(image, kernel, border="reflect101", border_value=0):
    """The definition in float64, and the terms' summed magnitudes."""
    kernel = np.asarray(kernel, "f8")
    margins = [(side // 2, (side - 1) // 2) for side in kernel.shape] + [(0, 0)] * (image.ndim - 2)
    value = {"constant_values": border_value} if border == "constant" else {}
    padded = np.pad(image.astype("f8"), margins, BORDERS[border][1], **value)

    def sums(pixels, taps):
        windows = np.lib.stride_tricks.sliding_window_view(pixels, kernel.shape, (0, 1))
        return np.einsum("...ij,ij", windows, taps)

    return sums(padded, kernel), sums(abs(padded), abs(kernel))


def assert_correlation(result, image, kernel, **border):
    exact, magnitudes = correlation(image, kernel, **border)
    slack = 1e-6 * magnitudes
    if result.dtype.kind != "f":
        exact, slack = exact.clip(np.iinfo(result.dtype).min, np.iinfo(result.dtype).max), slack + 0.5
    assert (abs(result - exact.reshape(result.shape)) <= slack.reshape(result.shape)).all()


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (4, 6), (5, 2), (1, 9), (17, 41)])
def test_agrees_with_scipy(device, border, shape):
    image, kernel = noise((37, 135)), noise(shape, seed=1)
    value = 2.5 * (border == "constant")
    expected = ndimage.correlate(image.astype("f8"), kernel.astype("f8"), mode=BORDERS[border][0], cval=value)
    result = filtered(image, kernel, device, border=border, border_value=value)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-6 * abs(kernel).sum())


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_kept_type_rounds_and_saturates_as_opencv_does(device, dtype, channels):
    # Sixteenths sum exactly in float32, so every tie is a true one.
    kernel = np.array([[-1, 2, 0, -8], [4, 24, -2, 1], [0, -3, 1, -2]], "f4") / 16
    image = noise((21, 50, channels), dtype)
    expected = cv2.filter2D(image, -1, kernel)
    assert {np.iinfo(dtype).min, np.iinfo(dtype).max} <= set(expected.ravel())
    np.testing.assert_array_equal(filtered(image, kernel, device, keep_type=True), expected)


def test_separable_agrees_with_opencv(device):
    image, row, column = noise((40, 70, 3), "u1"), noise(7, seed=1), noise(4, seed=2)
    both = filtered(image, np.outer(column, row), device, separable=True)
    np.testing.assert_allclose(both, cv2.sepFilter2D(image, cv2.CV_32F, row, column), rtol=0, atol=2e-3)
    for line in row, row[None], row[:, None]:
        twice = filtered(image, line, device, separable=True)
        np.testing.assert_allclose(twice, cv2.sepFilter2D(image, cv2.CV_32F, row, row), rtol=0, atol=2e-3)


def test_an_impulse_gives_the_kernel_turned_over(device):
    image = np.zeros((4, 5), "u1")
    image[2, 2] = 1
    expected = [[0, 0, 0, 0, 0], [0, 0, 0, 0, 0], [0, 6, 5, 4, 0], [0, 3, 2, 1, 0]]
    assert filtered(image, [[1, 2, 3], [4, 5, 6]], device, border="constant").tolist() == expected


@settings(
    max_examples=120,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    height=st.sampled_from([1, 2, 3, 15, 17, 33]),
    width=st.sampled_from([1, 2, 3, 5, 31, 43, 65, 130]),
    channels=st.integers(1, 4),
    dtype=st.sampled_from(TYPES),
    border=st.sampled_from(list(BORDERS)),
    sides=st.tuples(st.integers(1, 35), st.integers(1, 45)),
    separable=st.booleans(),
    keep_type=st.booleans(),
    seed=st.integers(0, 2**16),
)
def test_any_size_type_and_border_gives_the_definition_and_the_same_bits_on_both_devices(
    gpu, height, width, channels, dtype, border, sides, separable, keep_type, seed
):
    image = noise((height, width, channels), dtype, seed)
    # Under `separable`, a kernel of one row or column would be run along both axes.
    separable = separable and 1 not in sides
    kernel = np.outer(noise(sides[0], seed=seed), noise(sides[1])) if separable else noise(sides, seed=seed)
    kernel /= np.sqrt(kernel.size, dtype="f4")
    outside = {"border": border, "border_value": 7 * (border == "constant")}
    on_cpu, on_gpu = (
        filtered(image, kernel, device, separable=separable, keep_type=keep_type, **outside)
        for device in ("cpu", "cuda")
    )
    assert on_cpu.dtype == (dtype if keep_type else "f4")
    assert_correlation(on_cpu, image, kernel, **outside)
    assert on_gpu.tobytes() == on_cpu.tobytes()


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_every_height_of_patch(device, dtype):
    image = noise((35, 20), dtype)
    for height in range(1, 19):
        kernel = noise((height, 2), seed=height)
        assert_correlation(filtered(image, kernel, device), image, kernel)


def test_a_mixed_batch_around_the_seams_of_tiles(device):
    sizes = [(31, 127), (32, 128), (33, 129), (65, 257), (2, 769), (16, 43, 3), (17, 64, 2), (3, 193, 4)]
    images = [noise(size, dtype) for size in sizes for dtype in TYPES]
    kernel = noise((5, 7))
    for image, outcome in zip(images, apply(Filter(kernel), images, device), strict=True):
        assert_correlation(outcome.images[0], image, kernel)


@pytest.mark.parametrize("shape", [(3, 200_000), (200_000, 3)])
def test_long_thin_images(device, shape):
    image, kernel = noise(shape, "u1"), noise((3, 3))
    assert_correlation(filtered(image, kernel, device), image, kernel)


@pytest.mark.parametrize("side", [37, 1023])
@pytest.mark.parametrize("level", [0.1, 0.7, 255])
def test_a_box_of_equal_terms_does_not_drift(device, side, level):
    kernel = np.full((side, side), side**-2)
    result = filtered(np.full((1, 1), level, "f4"), kernel, device)
    np.testing.assert_allclose(result, level, rtol=1e-6)


def test_wide_types_keep_all_their_digits(device):
    integers = np.array([[2**31 - 1, -(2**31), 2**24 + 1]], "i4")
    assert filtered(integers, [[1]], device, keep_type=True).tolist() == integers.tolist()
    assert filtered(integers, [[2]], device, keep_type=True).tolist() == [[2**31 - 1, -(2**31), 2**25 + 2]]
    doubles = np.array([[1e300, 1 + 2**-50]])
    assert filtered(doubles, [[0.1]], device, keep_type=True).tolist() == (doubles * 0.1).tolist()


def test_denormals_are_kept(device):
    image = np.full((2, 2), 2.0**-140, "f4")
    assert (filtered(image, [[0.25, 0.25]], device) == 2.0**-141).all()


@pytest.mark.parametrize("hole", [np.nan, np.inf])
@pytest.mark.parametrize("shape", [(3, 3), (19, 43)])
def test_a_hole_spreads_as_far_as_the_kernel_and_no_further(device, hole, shape):
    image = np.ones((40, 140), "f4")
    image[20, 100] = hole
    under = ndimage.maximum_filter(~np.isfinite(image), shape)
    expected = np.where(under, hole, np.prod(shape))
    np.testing.assert_array_equal(filtered(image, np.ones(shape), device), expected)


@pytest.fixture
def bank():
    return {f"k{index}": noise(shape, seed=index) for index, shape in enumerate([(3, 3), (18, 5), (2, 42)])}


def test_a_bank_gives_one_named_response_a_kernel(device, bank):
    op, images = Filter(bank), [noise((20, 131), "u2"), noise((9, 7), "f8")]
    assert op.suffixes(None) == ("_k0", "_k1", "_k2")
    for image, outcome in zip(images, apply(op, images, device), strict=True):
        for kernel, response in zip(bank.values(), outcome.images, strict=True):
            assert_correlation(response, image, kernel)


@pytest.mark.parametrize("separable", [False, True])
@pytest.mark.parametrize(
    ("how", "reduction"),
    [("max", np.max), ("max-abs", lambda stack, axis: abs(stack).max(axis)), ("argmax", np.argmax)],
)
def test_reductions(device, how, reduction, separable):
    # Small whole numbers sum exactly, and tie often.
    random = np.random.default_rng(0)
    bank = {f"k{side}": np.outer(*random.integers(-2, 3, (2, side))) for side in (2, 3, 4, 17)}
    images = [random.integers(-2, 3, (35, 50, 1 + i % 3)).astype(TYPES[i]) for i in (1, 3, 4, 5, 6)]
    outcomes = apply(Filter(bank, separable, reduce=how), images, device)
    for image, outcome in zip(images, outcomes, strict=True):
        (result,) = outcome.images
        assert result.dtype == ("u1" if how == "argmax" else "f4")
        responses = np.stack([correlation(image, kernel)[0] for kernel in bank.values()])
        np.testing.assert_array_equal(result, reduction(responses, 0).reshape(result.shape))


def test_a_reduction_compares_before_it_saturates(device):
    image, bank = np.array([[-100, 50, 0]], "i1"), {"a": [[1]], "b": [[2]]}
    assert filtered(image, bank, device, reduce="max-abs", keep_type=True).tolist() == [[127, 100, 0]]


def test_nan_wins_a_reduction_as_in_numpy(device):
    image = np.array([[1, 2, np.nan, 4, 5]], "f4")
    bank = {"point": [[1]], "wide": [[1, 1, 1]], "large": [[9]]}
    responses = np.stack([correlation(image, kernel)[0] for kernel in bank.values()])
    np.testing.assert_array_equal(filtered(image, bank, device, reduce="max"), responses.max(0))
    np.testing.assert_array_equal(filtered(image, bank, device, reduce="argmax"), responses.argmax(0))


def test_argmax_widens_past_256_kernels(device):
    bank = {f"k{index}": [[index]] for index in range(257)}
    result = filtered(np.array([[1, -1]], "i1"), bank, device, reduce="argmax")
    assert (result.dtype, result.tolist()) == ("u2", [[256, 0]])


def test_separating_neither_overflows_nor_divides_by_zero(device):
    image = np.full((3, 3), 3e38, "f4")
    kernel = np.outer([1e-3, 1e-3], [100, 100])
    np.testing.assert_allclose(filtered(image, kernel, device, separable=True), 1.2e38, rtol=1e-6)
    assert not filtered(image, np.zeros((3, 3)), device, separable=True).any()


def test_the_operation_owns_its_taps_and_can_be_sent_to_a_worker():
    kernel = np.ones((1, 1), "f4")
    op = Filter(kernel)
    kernel[:] = 5
    assert pickle.loads(pickle.dumps(op)).cpu(np.full((1, 1), 3, "u1")).images[0].tolist() == [[3]]


@pytest.mark.parametrize(
    ("kernel", "options", "cause"),
    [
        ([[1]], {"border": "mirror"}, "unknown border"),
        ([[1]], {"border_value": 1}, "needs border='constant'"),
        ([[1]], {"border": "constant", "border_value": np.nan}, "must be finite"),
        ([[1]], {"border": "constant", "border_value": "1"}, "must be a number"),
        ([[1]], {"reduce": "max"}, "single kernel"),
        ({"a": [[1]]}, {"reduce": "min"}, "unknown reduction"),
        ({"a": [[1]]}, {"reduce": "argmax", "keep_type": True}, "cannot keep"),
        (np.eye(3), {"separable": True}, "the kernel is not separable"),
        (
            {"box": np.ones((2, 2)), "near": [[1, 1], [1, 1.00001]]},
            {"separable": True},
            "near is not separable",
        ),
    ],
)
def test_options_that_cannot_work(kernel, options, cause):
    with pytest.raises(UsageError, match=cause):
        Filter(kernel, **options)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ([], "at least one tap"),
        (3, "one or two axes"),
        (np.ones((2, 2, 2)), "one or two axes"),
        ([[1, 2], [3]], "rectangular"),
        ([[1j]], "real numbers"),
        (None, "real numbers"),
        ([[1, np.nan]], r"\(1, 0\) is nan"),
        ([[1], [1e39]], r"\(0, 1\) is 1e\+39"),
        (np.broadcast_to(1, (1024, 1)), "limit is 1023"),
        (np.broadcast_to(1, (10**6, 10**6)), "limit is 1023"),
        ({}, "1 to 1024 kernels"),
        ({str(i): [1] for i in range(1025)}, "1 to 1024 kernels"),
        (
            {str(i): np.broadcast_to(np.float32(1), (1023, 1023)) for i in range(17)},
            "more taps than the limit",
        ),
        ({"../up": [1]}, "cannot name a kernel"),
        ({0: [1]}, "cannot name a kernel"),
        ({"Edge": [1], "edge": [1]}, "two kernels are named"),
        ({"good": [1], "bad": [np.inf]}, "bad: the tap"),
    ],
)
def test_what_is_not_a_kernel(kernel, cause):
    with pytest.raises(InputError, match=cause):
        Filter(kernel)


@pytest.mark.parametrize(
    ("source", "cause"),
    [(Spec(2, 2, 1, np.dtype("i8")), "int64"), (Spec(2**28, 1, 3, np.dtype("u1")), "rows and columns")],
)
def test_images_that_are_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        Filter([[1]]).outputs(source)


def test_long_work_is_cut_into_launches_that_a_watchdog_allows(gpu, monkeypatch):
    monkeypatch.setattr(cuda, "_MULTIPLY_ADDS_PER_LAUNCH", dict.fromkeys(cuda._MULTIPLY_ADDS_PER_LAUNCH, 1))
    monkeypatch.setattr(gpu, "multiprocessors", 2)
    launch, blocks = gpu.launch, []
    monkeypatch.setattr(gpu, "launch", lambda *given: blocks.append(given[1]) or launch(*given))
    rng = np.random.default_rng(3)
    image, kernel = rng.random((150, 300), np.float32), rng.random((3, 3), np.float32)
    found = gpuproc.filter(image, kernel, device="cuda")
    np.testing.assert_allclose(found, cv2.filter2D(image, -1, kernel), rtol=1e-5)
    assert len(blocks) > 1 and max(blocks) == 2
