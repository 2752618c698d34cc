"""The whole jobs and their targets. Jobs that read one kind of file stand together, to share the copies."""

from dataclasses import dataclass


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
    # OpenCV's jet is another table than Matplotlib's, and it colours the holes.
    peer_has_same_pixels: bool = True

    @property
    def writes(self) -> bool:
        return self.command != "minmax"


PYRDOWN_PNG = Job("pyrdown-png", "pyrdown, 1080p RGB PNG to PNG", "png", 4000, "pyrdown", 10)
PYRDOWN_THUMBNAILS = Job("pyrdown-thumbnails", "pyrdown, 64 x 64 PNG", "thumbnail", 100_000, "pyrdown", 1)

JOBS = (
    PYRDOWN_PNG,
    Job("pyrdown-cpu", "the same with `--device cpu`", "png", 500, "pyrdown", 1.2, device="cpu"),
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
    Job("pyrdown-jpeg", "pyrdown, 12 MP JPEG to JPEG", "jpg", 2400, "pyrdown", 7, size_target=1.05),
    Job("minmax-pfm", "minmax, 2 MP PFM", "pfm", 4000, "minmax", 1),
)
