"""JPEG files through the engine's GPU codecs, against libjpeg-turbo."""

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageCms, ImageOps

import gpuproc
from gpuproc.samples.table import Member
from tests.codecs.test_jpeg_decode_cuda import SAMPLINGS, jpeg, photo
from tests.support import run_engine


def convert(folder, extension):
    jobs = [
        Member(str(path), path.name, f"{folder}/out/{path.stem}{extension}")
        for path in sorted(folder.iterdir())
    ]
    return run_engine([gpuproc.Convert()], jobs, device="cuda", quality=95)


def assert_exact(results):
    for result in results:
        assert result.status == "ok", result.error
        expected = np.asarray(ImageOps.exif_transpose(Image.open(result.input)))
        np.testing.assert_array_equal(np.load(result.outputs[0]), expected, result.input, strict=True)


def test_every_orientation_exactly_and_the_rest_on_the_host(gpu, tmp_path):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[274] = orientation
        Image.fromarray(photo(35, 51)).save(tmp_path / f"turned{orientation}.jpg", exif=exif)
        Image.fromarray(photo(51, 35)).save(tmp_path / f"web{orientation}.jpg", exif=exif, progressive=True)
    others = jpeg(photo(99, 77)[..., 1]), jpeg(photo(50, 4)), jpeg(photo(64, 64), progressive=1)
    for number, file in enumerate(others):
        (tmp_path / f"{number}.jpg").write_bytes(file)
    results, codecs = convert(tmp_path, ".npy")
    assert_exact(results)
    assert (codecs["decode jpeg gpu"], codecs["decode jpeg cpu"]) == (18, 1)


def test_every_subsampling(gpu, tmp_path):
    for size in (1, 5), (17, 9), (203, 301), (2, 130):
        for sampling in SAMPLINGS:
            for restart in 0, 5:
                file = jpeg(photo(*size), sampling=sampling, restart=restart)
                (tmp_path / f"{size}-{sampling:x}-{restart}.jpg").write_bytes(file)
    results, codecs = convert(tmp_path, ".npy")
    assert_exact(results)
    assert codecs["decode jpeg gpu"] == 40


@pytest.mark.parametrize("sampling", [0x221111, 0x121111])
def test_damaged_files_fail_alone(gpu, tmp_path, sampling):
    file = jpeg(photo(100, 100), sampling=sampling)
    cut, no_quantizers = file[: len(file) // 2], file.replace(b"\xff\xdb", b"\xff\xfe")
    for number, data in enumerate([file, cut, cut + b"\xff\xd9", no_quantizers, file]):
        (tmp_path / f"{number}.jpg").write_bytes(data)
    results, codecs = convert(tmp_path, ".npy")
    assert [result.status for result in results] == ["ok", "failed", "failed", "failed", "ok"]
    assert_exact([results[0], results[-1]])
    assert codecs["decode jpeg gpu"] == 2


def test_a_file_goes_through_both_codecs_with_its_profile(gpu, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(photo(61, 83)).save(tmp_path / "colour.jpg", icc_profile=profile)
    Image.fromarray(skimage.data.camera()[100:203, 200:277]).save(tmp_path / "grey.jpg")
    results, codecs = convert(tmp_path, ".jpg")
    assert +codecs == {"decode jpeg gpu": 2, "encode jpeg gpu": 2}
    for result, expected in zip(results, (profile, None), strict=True):
        Image.open(result.input).save(tmp_path / "theirs.jpg", quality=95, icc_profile=expected)
        assert (tmp_path / result.outputs[0]).read_bytes() == (tmp_path / "theirs.jpg").read_bytes()


@pytest.mark.parametrize(("subsampling", "where"), [("420", "gpu"), ("444", "cpu")])
def test_what_outgrows_its_room_gets_the_same_bytes_from_the_host(gpu, tmp_path, subsampling, where):
    noise = np.random.default_rng(0).integers(0, 256, (64, 80, 3), np.uint8)
    np.save(tmp_path / "a.npy", noise)
    jobs = [Member(f"{tmp_path}/a.npy", "a.npy", f"{tmp_path}/a.jpg")]
    _, codecs = run_engine([gpuproc.Convert()], jobs, device="cuda", quality=100, subsampling=subsampling)
    assert codecs[f"encode jpeg {where}"] == 1
    Image.fromarray(noise).save(tmp_path / "theirs.jpg", quality=100, subsampling=":".join(subsampling))
    assert (tmp_path / "a.jpg").read_bytes() == (tmp_path / "theirs.jpg").read_bytes()


@pytest.mark.parametrize("subsampling", ["420", "444", 444])
def test_subsampling_from_python(device, tmp_path, subsampling):
    image = photo(35, 51)
    np.save(tmp_path / "a.npy", image)
    Image.fromarray(image).save(tmp_path / "theirs.jpg", quality=95, subsampling=":".join(str(subsampling)))
    gpuproc.imwrite(tmp_path / "one.jpg", image, subsampling=subsampling)
    options = {"device": device, "subsampling": subsampling}
    list(gpuproc.run(tmp_path / "a.npy", gpuproc.Convert(), tmp_path / "run.jpg", **options))
    assert len({(tmp_path / f"{name}.jpg").read_bytes() for name in ("theirs", "one", "run")}) == 1


def test_another_subsampling_is_refused(tmp_path):
    with pytest.raises(gpuproc.UsageError, match="420, 444; got '422'"):
        gpuproc.imwrite(tmp_path / "a.jpg", photo(8, 8), subsampling="422")
    with pytest.raises(gpuproc.UsageError, match="420, 444; got '422'"):
        gpuproc.run(tmp_path, gpuproc.Convert(), tmp_path / "out", subsampling="422")
