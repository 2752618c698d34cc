import io
import resource
import zipfile

import cv2
import numpy as np
import pytest
import tifffile
from scipy import ndimage, stats

from tests.cli.corpus import read
from tests.cli.runner import finish, run_cli, start_cli, succeed

DOG = ["makefilter", "dog", "--sigma", "2", "-q"]
SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
GRAY = np.random.default_rng(0).integers(0, 256, (21, 34), "u1")
COLOR = np.random.default_rng(1).integers(0, 256, (9, 50, 3), "u1")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    cv2.imwrite("in/gray.png", GRAY)
    cv2.imwrite("in/color.png", COLOR[..., ::-1])
    np.savetxt("sobel.csv", SOBEL, "%d", ",")
    np.savez("bank.npz", x=SOBEL, y=SOBEL.T)
    return tmp_path


def test_a_kernel_is_printed_without_an_output(device):
    printed = np.loadtxt(io.StringIO(succeed("makefilter", "gaussian", "--sigma", 1, "--device", device)))
    np.testing.assert_allclose(printed, stats.norm.pdf(range(-3, 4)), rtol=1e-7)


def test_a_printed_bank_has_titles_and_is_not_read_back_as_one_kernel(folder):
    printed = succeed("makefilter", "gaussian", "--sigma", "1,2", "--coeff", 1, "--threshold", 100)
    title = "gaussian_sigma={}_coeff=1_threshold=100:"
    assert printed.splitlines() == [title.format(1), "1.0", "", title.format(2), "1.0"]
    (folder / "printed.txt").write_text(printed)
    status, _, stderr = run_cli("filter", "in", "--kernel", "printed.txt", "-o", "out")
    assert status == 2 and "holds one kernel" in stderr


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("k.npy", np.load),
        ("k.CSV", lambda path: np.loadtxt(path, "f4", delimiter=",")),
        ("k.tif", read),
        ("k.pfm", read),
    ],
)
def test_others_read_the_kernel_files_and_so_does_filter(name, load):
    gabor = ["--major", 3, "--minor", 2, "--period", 6, "--phase", 90, "--theta", 30]
    assert succeed("makefilter", "gabor", *gabor, "-o", name) == ""
    kernel = load(name)
    assert (kernel.dtype, kernel.shape) == ("f4", (21, 21))
    assert (kernel[10, 11], kernel[11, 10]) == pytest.approx((-0.73221197, -0.44897590), abs=6e-8)
    succeed("filter", "in/gray.png", "--kernel", name, "-o", "out.npy")
    expected = ndimage.correlate(GRAY.astype("f8"), kernel, mode="mirror")
    np.testing.assert_allclose(np.load("out.npy"), expected, rtol=0, atol=1e-3)


def test_a_comma_list_makes_a_bank():
    succeed(*DOG, "--theta", "0,90", "-o", "new/dogs.npz")
    with np.load("new/dogs.npz") as bank:
        assert list(bank) == ["dog_sigma=2_theta=0", "dog_sigma=2_theta=90"]
        assert [kernel[6, 9] for kernel in bank.values()] == pytest.approx([0.10145390, -0.08116312])


def test_the_preview_shows_each_kernel_blue_below_zero_and_red_above():
    succeed(*DOG, "--theta", "0,90", "--preview", "sheet.png")
    blue, _, red = cv2.split(read("sheet.png")[64:].astype("i2"))  # below the colour bar
    troughs, ridges = (
        ndimage.find_objects(ndimage.label(excess > 40)[0]) for excess in (blue - red, red - blue)
    )

    def are_upright(boxes):
        boxes = sorted(boxes, key=lambda box: box[1].start)
        return [rows.stop - rows.start > columns.stop - columns.start for rows, columns in boxes]

    assert are_upright(troughs) == [True, False]
    assert are_upright(ridges) == [True, True, False, False]


@pytest.mark.parametrize(
    "arguments",
    [
        "gaussian --sigma 0.1,160",
        "gabor --major 1 --minor 1 --period 2 --size 1",
        "dog --sigma 1,60",
        "hmax-s1",
    ],
)
def test_previews_of_extreme_kernels_stay_a_sensible_size(arguments):
    succeed("makefilter", *arguments.split(), "-o", "k.npz", "--preview", "sheet.png")
    assert all(200 < side < 2000 for side in read("sheet.png").shape[:2])


def test_an_existing_file_is_kept_unless_told_otherwise(folder):
    (kept := folder / "k.npy").write_bytes(b"mine")
    status, _, stderr = run_cli(*DOG, "-o", kept, "--preview", "sheet.png")
    assert status == 1 and "--overwrite" in stderr and not (folder / "sheet.png").exists()
    succeed(*DOG, "-o", kept, "--skip-existing")
    assert kept.read_bytes() == b"mine"
    succeed(*DOG, "-o", kept, "--overwrite")
    assert np.load(kept)[6, 6] == -0.25


def test_a_folder_is_filtered_into_float_tiffs(device):
    succeed("filter", "in", "--kernel", "sobel.csv", "-o", "out", "--device", device)
    for name, image in ("gray", GRAY), ("color", COLOR):
        expected = cv2.filter2D(image, cv2.CV_32F, SOBEL)
        np.testing.assert_array_equal(tifffile.imread(f"out/{name}.tif"), expected, strict=True)


def test_the_options_reach_the_pixels_and_a_next_step(device):
    np.save("line.npy", line := np.array([0.25, 0.5, 0.25]))
    options = ["--separable", "--keep-type", "--border", "constant", "--border-value", 200]
    succeed("filter", "in", "--kernel", "line.npy", *options, "+", "pyrdown", "-o", "out", "--device", device)
    blurred = ndimage.correlate(GRAY.astype("f8"), np.outer(line, line), mode="constant", cval=200)
    np.testing.assert_array_equal(read("out/gray.png"), cv2.pyrDown(blurred.round().astype("u1")))


def test_a_bank_gives_a_file_a_kernel_or_one_of_indices(device):
    arguments = ["filter", "in/gray.png", "--kernel", "bank.npz", "-o", "out/", "--device", device]
    responses = [cv2.filter2D(GRAY, cv2.CV_32F, kernel) for kernel in (SOBEL, SOBEL.T)]
    succeed(*arguments)
    np.testing.assert_array_equal([read("out/gray_x.tif"), read("out/gray_y.tif")], responses)
    succeed(*arguments, "--reduce", "argmax")
    np.testing.assert_array_equal(read("out/gray.png"), np.argmax(responses, 0))


def test_the_kernel_file_is_never_overwritten(folder):
    before = (folder / "sobel.csv").read_bytes()
    status, _, _ = run_cli("filter", "in/gray.png", "--kernel", "sobel.csv", "-o", "sobel.csv", "--overwrite")
    assert status != 0 and (folder / "sobel.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("makefilter dog", "dog needs sigma"),
        ("makefilter dog --sigma 1,,2", "comma list of numbers"),
        ("makefilter dog --sigma 1 --period 3", "takes no period"),
        ("makefilter dog --sigma 1,2 -o k.npy", "a bank is written to a .npz"),
        ("makefilter dog --sigma 1 -o k.png", "a kernel is written to"),
        ("makefilter dog --sigma 1 --preview k.csv", "colour picture"),
        ("makefilter dog --sigma 1 -o k.tif --preview ./k.tif", "the same file"),
        ("makefilter dog --sigma 1 -o k.tif --overwrite --skip-existing", "not both"),
        ("filter in -o out --kernel gone.npy", "gpuproc: gone.npy: No such file"),
        ("filter in -o out --kernel sobel.csv --reduce max", "single kernel"),
        ("filter in -o out --kernel sobel.csv --format png", "--keep-type"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(folder, line, cause):
    before = set(folder.rglob("*"))
    status, stdout, stderr = run_cli(*line.split())
    assert (status, stdout, stderr.count("\n")) == (2, "", 1) and cause in stderr
    assert set(folder.rglob("*")) == before


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return file.getvalue()


def write_bank(path, kernels, side, data_bytes):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for index in range(kernels):
            archive.writestr(f"k{index}.npy", npy_header((side, side)) + bytes(data_bytes))


def write_sparse(path):
    with path.open("wb") as file:
        file.truncate(3 << 30)


def refusal_within_2_gb(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    status, _, stderr = finish(start_cli(*arguments, "--device", "cpu", preexec_fn=cap))
    assert (status, stderr.count("\n")) == (2, 1), stderr
    return stderr


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_bytes(npy_header((50_000, 50_000))), "the limit is 1023"),
        (lambda path: path.write_bytes(b"Pf\n16000 16000\n-1\n"), "16000"),
        (lambda path: write_bank(path, 1, 50_000, 64), "the limit is 1023"),
        (lambda path: write_bank(path, 5000, 1, 8), "more kernels than the limit"),
        (lambda path: write_bank(path, 20, 1023, 8 * 1023**2), "more taps than the limit"),
        (lambda path: path.write_bytes(b"1," * (15 << 20)), "too much text"),
        (write_sparse, "larger than 32 MiB"),
    ],
)
def test_an_oversized_kernel_file_is_refused_before_it_takes_memory(folder, write, cause):
    write(folder / "huge")
    assert cause in refusal_within_2_gb("filter", "in", "--kernel", "huge", "-o", "out")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("hmax --size 1000000 --div 4", "the limit is 1023"),
        ("hmax --size 1023 --div 4 --theta {thousand}", "taps; the limit"),
        ("gabor --major {thousand} --minor {thousand} --period {thousand}", "more kernels than the limit"),
    ],
)
def test_an_oversized_request_is_refused_before_it_takes_memory(arguments, cause):
    words = arguments.format(thousand=",".join(map(str, range(1, 1001)))).split()
    assert cause in refusal_within_2_gb("makefilter", *words)
