"""Under a random crop, the GPU decodes only a window of a JPEG. The pixels must be those of the whole."""

import cv2
import numpy as np
import pytest

import gpuproc
from gpuproc.codecs.jpeg.decode_cuda import JpegDecoder
from tests.samples.data_sets import photo

SAMPLINGS = {
    name: [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{name}")]
    for name in ("444", "422", "440", "420", "411")
}
FILES = SAMPLINGS | {
    "grey": [],
    "restarts": [cv2.IMWRITE_JPEG_RST_INTERVAL, 3],
    "progressive": [cv2.IMWRITE_JPEG_PROGRESSIVE, 1],
}
COUNT = 48


@pytest.fixture
def decoded_pixels(gpu, monkeypatch):
    """The number of pixels of each image that the GPU decodes."""
    sizes, decode = [], JpegDecoder.decode

    def counted(self, lane, files):
        rejected = decode(self, lane, files)
        sizes.extend((files["width"] * files["height"])[~rejected].tolist())
        return rejected

    monkeypatch.setattr(JpegDecoder, "decode", counted)
    return sizes


def batch_of(path, steps, device):
    options = {"dtype": "uint8", "layout": "nhwc", "device": device, "workers": 1}
    with gpuproc.batches([path] * COUNT, steps, COUNT, **options) as loader:
        images = next(loader).images
        views = images if isinstance(images, list) else [images]
        return [view if device == "cpu" else view.to_host() for view in views]


@pytest.mark.parametrize("kind", FILES)
def test_random_crops_have_the_pixels_of_the_hosts_decoder(tmp_path, decoded_pixels, kind):
    path = str(tmp_path / "a.jpg")
    cv2.imwrite(path, photo(0, (75, 101) if kind == "grey" else (75, 101, 3)), FILES[kind])
    # Enlarged by the nearest pixel, so that every pixel of a box counts in full.
    steps = gpuproc.RandomResizedCrop((101, 75), (0.001, 1), filter="nearest"), gpuproc.RandomFlip()
    assert np.array_equal(batch_of(path, steps, "cuda"), batch_of(path, steps, "cpu"))
    assert len(decoded_pixels) == COUNT
    assert (np.mean(decoded_pixels) < 0.8 * 75 * 101) == (kind != "progressive")


@pytest.mark.parametrize("filter", ["nearest", "box", "bilinear", "lanczos", "mode"])
@pytest.mark.parametrize("shorter", [23, 75, 190])
def test_a_resize_and_a_crop_get_all_the_pixels_under_their_filter(tmp_path, decoded_pixels, filter, shorter):
    cv2.imwrite(path := str(tmp_path / "a.jpg"), photo(0, (75, 161, 3)), SAMPLINGS["420"])
    for left in range(0, shorter, shorter // 4):
        steps = gpuproc.Resize(shorter=shorter, filter=filter), gpuproc.Crop((9, 7), (left, left // 2))
        (_, ours), (_, hosts) = (next(gpuproc.load(path, steps, device=each)) for each in ("cuda", "cpu"))
        assert np.array_equal(ours.to_host(), hosts)
    assert 0 < max(decoded_pixels) < 0.5 * 75 * 161


@pytest.mark.parametrize("second", [[], [gpuproc.RandomResizedCrop(8)]])
def test_an_image_that_another_view_reads_is_decoded_whole(tmp_path, decoded_pixels, second):
    cv2.imwrite(path := str(tmp_path / "a.jpg"), photo(0, (40, 56, 3)))
    steps = gpuproc.Views([gpuproc.RandomResizedCrop(8), second])
    for ours, hosts in zip(batch_of(path, steps, "cuda"), batch_of(path, steps, "cpu"), strict=True):
        assert np.array_equal(ours, hosts)
    assert set(decoded_pixels) == {40 * 56}


def test_damage_outside_the_window_still_fails_the_file(tmp_path, gpu):
    data = cv2.imencode(".jpg", photo(0, (256, 64, 3)))[1].tobytes()
    (path := tmp_path / "a.jpg").write_bytes(data[:-400] + data[-2:])
    with pytest.raises(gpuproc.InputError, match=r"a\.jpg"):
        batch_of(path, gpuproc.RandomResizedCrop(8, (0.01, 0.02)), "cuda")
