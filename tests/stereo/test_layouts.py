"""What a data set's layout shows a file to be."""

import pytest

from gpuproc.stereo.layouts import content_of

SHOWN = {
    "/kitti/training/disp_occ_0/000046_10.png": ("disparity", "kitti"),
    "/kitti/training/disp_noc_1/./000046_10.png": ("disparity", "kitti"),
    "disp_noc/000046_10.png": ("disparity", "kitti"),
    "/kitti/training/obj_map/000046_10.png": ("mask", None),
    "/trainingQ/Piano/disp0GT.pfm": ("disparity", "raw"),
    "disp1.pfm": ("disparity", "raw"),
    "/trainingQ/Piano/mask0nocc.png": ("mask", None),
    "/disparity/train/ulm/ulm_000001_000019_disparity.png": ("disparity", "cityscapes"),
    "/gtFine/train/ulm/ulm_000001_000019_gtFine_labelIds.png": ("mask", None),
    "/sintel/training/disparities/alley_1/frame_0001.png": ("disparity", "sintel"),
    "/sintel/training/occlusions/alley_1/frame_0001.png": ("mask", None),
    "/things/disparity/TRAIN/A/0000/left/0006.pfm": ("disparity", "raw"),
    "/VOC2012/SegmentationClass/2007_000032.png": ("mask", None),
    "/VOC2012/SegmentationObject/2007_000032.png": ("mask", None),
    "/Aloe/disp1.png": ("disparity", None),
    "/Aloe/disp5.png": ("disparity", None),
    "/cones/disp2.png": ("disparity", None),
    "/venus/disp6.pgm": ("disparity", None),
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
