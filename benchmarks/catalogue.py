"""The whole jobs and their targets. Jobs that read one kind of file stand together, to share the copies."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

# The kind of the files that --photos gives.
REAL = "real"
COLD_DISK, SLOW_MOUNT = "cold disk", "slow mount"
LABELLED_PARQUET = ".labelled.parquet"


@dataclass(frozen=True)
class Job:
    """`target` is a multiple of the peer's rate, and `size_target` of the peer's output bytes."""

    name: str
    title: str
    kind: str
    files: int
    command: str
    target: float
    options: str = ""
    size_target: float = 1.0
    device: str | None = None
    group: str = "large"
    # OpenCV's jet is another table than Matplotlib's, and it colours the holes.
    peer_has_same_pixels: bool = True
    # Its command in peer.py, if that is not ours.
    peer: str | None = None
    # Another command there, whose pixels are not ours. The faster of the two counts.
    second_peer: str | None = None
    # The suffix of one file that holds all the inputs. Then its peer is gpuproc itself, on the folder.
    container: str | None = None
    # COLD_DISK or SLOW_MOUNT, if the inputs are not in memory.
    storage: str | None = None
    # A text file that a run writes once, beside the outputs. The peer does not.
    also_writes: str | None = None

    @property
    def writes(self) -> bool:
        return self.command != "minmax"

    @property
    def reads_a_plain_folder(self) -> bool:
        """Only the part `jobs` sets up containers and storage."""
        return not (self.container or self.storage)


def _everyday(kind: str, files_are: str, files: int, target: float, **more: Any) -> Job:
    return Job(kind, f"{kind}: {files_are}", kind, files, "pyrdown", target, group="everyday", **more)


PYRDOWN_PNG = Job("pyrdown-png", "pyrdown, 1080p RGB PNG to PNG", "png", 4000, "pyrdown", 10)
PHOTO = _everyday("photo", "ImageNet-like JPEG", 100_000, 9, size_target=1.05)
TILE = _everyday("tile", "64 x 64 PNG", 300_000, 3)
RESIZE = replace(
    PHOTO,
    name="resize",
    title="photo: short side to 256, the middle 224 x 224",
    command="resize",
    options="--shorter 256 --filter bilinear + crop --size 224x224",
    target=13,
    group="resizing",
    peer="resize_pillow",
    second_peer="resize_opencv",
)


def _stored(name: str, where: str, storage: str, target: float) -> Job:
    title = f"photo: resize and crop, {where}"
    return replace(
        RESIZE, name=name, title=title, files=40_000, target=target, group="storage", storage=storage
    )


JOBS = (
    PHOTO,
    RESIZE,
    replace(
        RESIZE, name="resize-tar", title="photo: resize and crop, from a tar", target=1, container=".tar"
    ),
    replace(
        RESIZE,
        name="resize-parquet",
        title="photo: resize and crop, from Parquet",
        target=1 / 1.2,
        container=".parquet",
    ),
    replace(
        RESIZE,
        name="resize-labelled",
        title="photo: resize and crop, from Parquet, with a file for each label",
        target=1 / 1.2,
        container=LABELLED_PARQUET,
    ),
    _stored("resize-cold", "from a disk with a cold cache", COLD_DISK, 4),
    _stored("resize-mount", "through a mount that waits 5 ms", SLOW_MOUNT, 3),
    Job(
        "webp",
        "photo: WebP thumbnails, which the host encodes",
        "photo",
        15_000,
        "resize",
        1.2,
        "--longer 256 --format webp --quality 80",
        size_target=1.05,
        group="host",
        peer_has_same_pixels=False,
        peer="thumbnail_webp",
    ),
    *(
        replace(RESIZE, name=f"resize-{files}", files=files, target=target, device="auto", group="small")
        for files, target in ((300, 1), (1000, 1), (3000, 1.5))
    ),
    replace(
        PHOTO,
        name="photo-cpu",
        title="photo with `--device cpu`",
        files=10_000,
        target=1,
        device="cpu",
        group="small",
    ),
    replace(
        RESIZE,
        name="resize-real",
        title="real photographs: short side to 256, the middle 224 x 224",
        kind=REAL,
        # Pillow does not turn them upright.
        peer_has_same_pixels=False,
    ),
    _everyday("web", "JPEG, a third progressive", 100_000, 8, size_target=1.05),
    TILE,
    _everyday("patch", "224 x 224 PNG", 100_000, 5),
    _everyday("label", "2 MP palette PNG", 8000, 6),
    _everyday("micro", "4 MP 16-bit TIFF, LZW and deflate", 2400, 8, size_target=1.05),
    # So few files that the choice of the device is a part of the job.
    _everyday("kitti", "a small folder of 16-bit PNG", 200, 1, device="auto"),
    PYRDOWN_PNG,
    Job(
        "rectify",
        "rectify, 1080p RGB PNG to PNG",
        "png",
        4000,
        "rectify",
        15,
        f"--calib {Path(__file__).with_name('lens.yml')}",
        # OpenCV rounds each place to 1/32 of a pixel.
        peer_has_same_pixels=False,
        also_writes="calibration.yml",
    ),
    Job(
        "pyrdown-cpu", "1080p PNG with `--device cpu`", "png", 500, "pyrdown", 1.2, device="cpu", group="host"
    ),
    Job(
        "colordisp",
        "colordisp, 2 MP 16-bit PNG to PNG",
        "disp",
        8000,
        "colordisp",
        10,
        "--encoding kitti --ndisp 64 --colormap jet",
        peer_has_same_pixels=False,
    ),
    Job("minmax-png", "minmax, 2 MP 16-bit PNG", "disp", 8000, "minmax", 8),
    Job(
        "reproject",
        "reproject, 2 MP 16-bit PNG to PLY",
        "disp",
        2000,
        "reproject",
        2,
        "--encoding kitti --focal 995 --baseline 0.193 --cx 1024 --cy 512",
        size_target=1.05,
    ),
    Job("pyrdown-jpeg", "pyrdown, 12 MP JPEG to JPEG", "jpg", 2400, "pyrdown", 12, size_target=1.05),
    Job(
        "thumbnails",
        "12 MP JPEG to thumbnails; the peer shrinks as it decodes",
        "jpg",
        2400,
        "resize",
        7,
        "--longer 256",
        size_target=1.05,
        peer_has_same_pixels=False,
        peer="thumbnail_opencv",
        second_peer="thumbnail_pillow",
    ),
    Job(
        "tiling",
        "tile, 12 MP JPEG to 512 x 512",
        "jpg",
        2400,
        "tile",
        8,
        "--size 512x512 --overlap 64",
        size_target=1.05,
    ),
    Job("minmax-pfm", "minmax, 2 MP PFM", "pfm", 4000, "minmax", 1),
)
