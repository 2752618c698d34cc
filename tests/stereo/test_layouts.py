"""What a data set's layout shows a file to be."""

import pytest

from gpuproc.stereo.layouts import Content, content_of

SHOWN = {
    "/kitti/training/disp_occ_0/000046_10.png": Content("disparity", "kitti"),
    "/kitti/training/disp_noc_1/./000046_10.png": Content("disparity", "kitti"),
    "disp_noc/000046_10.png": Content("disparity", "kitti"),
    "/kitti/training/obj_map/000046_10.png": Content("mask"),
    "/trainingQ/Piano/disp0GT.pfm": Content("disparity"),
    "disp1.pfm": Content("disparity"),
    "/trainingQ/Piano/mask0nocc.png": Content("mask"),
    "/disparity/train/ulm/ulm_000001_000019_disparity.png": Content("disparity", "cityscapes"),
    "/gtFine/train/ulm/ulm_000001_000019_gtFine_labelIds.png": Content("mask"),
    "/sintel/training/disparities/alley_1/frame_0001.png": Content("disparity", "sintel"),
    "/sintel/training/occlusions/alley_1/frame_0001.png": Content("mask"),
    "/things/disparity/TRAIN/A/0000/left/0006.pfm": Content("disparity"),
    "/VOC2012/SegmentationClass/2007_000032.png": Content("mask"),
    "/VOC2012/SegmentationObject/2007_000032.png": Content("mask"),
    "/Aloe/disp1.png": Content("disparity", has_scale=False),
    "/Aloe/disp5.png": Content("disparity", has_scale=False),
    "/cones/disp2.png": Content("disparity", has_scale=False),
    "/venus/disp6.pgm": Content("disparity", has_scale=False),
}
PICTURES = [
    "/VOC2012/JPEGImages/2007_000032.jpg",
    "/Aloe/view1.png",
    "/shop/disp10.png",
    "/shop/disp1.jpg",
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
    assert content_of(path) == SHOWN[path]


@pytest.mark.parametrize("path", PICTURES)
def test_pictures_are_left_alone(path):
    assert content_of(path) is None
