"""JPEG files through the engine's GPU codecs, against libjpeg-turbo."""

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageCms, ImageOps

import gpuproc
from gpuproc.codecs.jpeg import nvjpeg, planes
from gpuproc.io.jobs import Job
from tests.codecs.test_jpeg_decode_cuda import SAMPLINGS, jpeg, photo
from tests.support import run_engine, upload_table


def convert(folder, extension):
    jobs = [
        Job(str(path), path.name, f"{folder}/out/{path.stem}{extension}") for path in sorted(folder.iterdir())
    ]
    return run_engine([gpuproc.Convert()], jobs, device="cuda", codec="gpu")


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


def test_the_encoders_planes_are_jfifs_with_the_edges_repeated(lane):
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, (*size, 3), np.uint8) for size in [(1, 1), (16, 32), (37, 131)]]
    images.append(random.choice(np.uint8([0, 255]), (40, 40, 3)))
    sources = upload_table([images[1][..., 0]]), upload_table(images)
    (grey,), pictures = (planes.split(lane, each) for each in sources)
    lane.wait()
    assert np.array_equal(grey.planes[0].to_host(), images[1][..., 0])
    for image, picture in zip(images, pictures, strict=True):
        height, width, _ = image.shape
        assert (picture.width, picture.height) == (width, height)
        padded = np.pad(image, [(0, -height % 16), (0, -width % 16), (0, 0)], "edge").astype(float)
        luma = padded @ [0.299, 0.587, 0.114]
        assert np.abs(picture.planes[0].to_host() - luma).max() < 0.51
        for plane, channel, span in zip(picture.planes[1:], (2, 0), (1.772, 1.402), strict=True):
            chroma = (padded[..., channel] - luma) / span + 128
            means = chroma.reshape(len(luma) // 2, 2, -1, 2).mean((1, 3))
            assert np.abs(plane.to_host() - means).max() <= 1


@pytest.mark.real_gpu
def test_encoding_is_as_good_and_as_small_as_libjpegs(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(photo(301, 403)).save(tmp_path / "colour.png", icc_profile=profile)
    Image.fromarray(skimage.data.camera()).save(tmp_path / "grey.png")
    Image.fromarray(skimage.data.camera()[100:203, 200:277]).save(tmp_path / "odd grey.png")
    Image.fromarray(skimage.data.coffee()).save(tmp_path / "even colour.png")
    results, codecs = convert(tmp_path, ".jpg")
    assert codecs["encode jpeg gpu"] == 4
    for result in results:
        original, ours, theirs = (
            Image.open(result.input),
            Image.open(result.outputs[0]),
            tmp_path / "theirs.jpg",
        )
        original.save(theirs, quality=95, subsampling="4:2:0", icc_profile=original.info.get("icc_profile"))
        errors = [
            np.abs(np.asarray(each, int) - np.asarray(original)).mean() for each in (ours, Image.open(theirs))
        ]
        assert errors[0] <= 1.05 * errors[1]
        assert len(ours.tobytes()) == len(original.tobytes())
        assert (tmp_path / result.outputs[0]).stat().st_size <= 1.05 * theirs.stat().st_size
        assert ours.info.get("icc_profile") == original.info.get("icc_profile")


def test_without_nvjpeg_the_host_encodes(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(nvjpeg, "handle", lambda gpu: None)
    (tmp_path / "a.jpg").write_bytes(jpeg(photo(40, 50), sampling=0x121111))
    (result,), codecs = convert(tmp_path, ".jpg")
    assert Image.open(result.outputs[0]).size == (50, 40)
    assert +codecs == {"decode jpeg gpu": 1, "encode jpeg cpu": 1}
