"""What a data set's layout shows a file to be."""

import pytest

from gpuproc.stereo.layouts import content_of

SHOWN = {
    "/kitti/training/disp_occ_0/000046_10.png": "--encoding kitti",
    "/kitti/training/disp_noc_1/./000046_10.png": "--encoding kitti",
    "disp_noc/000046_10.png": "--encoding kitti",
    "/kitti/training/obj_map/000046_10.png": "--labels",
    "/trainingQ/Piano/disp0GT.pfm": "--encoding raw",
    "disp1.pfm": "--encoding raw",
    "/trainingQ/Piano/mask0nocc.png": "--labels",
    "/disparity/train/ulm/ulm_000001_000019_disparity.png": "--encoding cityscapes",
    "/gtFine/train/ulm/ulm_000001_000019_gtFine_labelIds.png": "--labels",
    "/sintel/training/disparities/alley_1/frame_0001.png": "--encoding sintel",
    "/sintel/training/occlusions/alley_1/frame_0001.png": "--labels",
    "/things/disparity/TRAIN/A/0000/left/0006.pfm": "--encoding raw",
}
PICTURES = [
    "/kitti/training/image_2/000046_10.png",
    "/kitti/training/disp_occ_0/previews/000046_10.png",
    "/kitti/training/disp_occ_0/000046_10.jpg",
    "/trainingQ/Piano/im0.png",
    "/photos/my_disparity.png",
    "/gtFine/train/ulm/ulm_000001_000019_gtFine_color.png",
    "/sintel/training/final_left/alley_1/frame_0001.png",
    "/disparity/study/photos/0001.png",
    "/light/probe.pfm",
    "photo.png",
]


@pytest.mark.parametrize("path", SHOWN)
def test_maps_and_masks_are_known(path):
    assert content_of(path).option == SHOWN[path]


@pytest.mark.parametrize("path", PICTURES)
def test_pictures_are_left_alone(path):
    assert content_of(path) is None
