"""How a run is done."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Literal

from gpuproc.choices import CODECS, EXISTING, KINDS
from gpuproc.codecs.base import ReadOptions, WriteOptions, subsampling_named
from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_PIXELS, MAX_WORKERS
from gpuproc.cuda.probe import parse_device, pinned_device
from gpuproc.samples.annotations import MIN_VISIBLE


@dataclass(frozen=True, slots=True)
class Settings:
    """None leaves the choice to the engine. Outputs that are bound for archives go to the `spool_folder`.

    `keeps_types` says that nobody has asked for a file type, so that each output has its input's.
    `folders_are_new` says that no output folder was there when the run began. Relative paths start
    in `folder`, or if that is empty in the working folder of the moment. `writes_coco` says that the run
    writes a COCO file for the whole set, which also lists the outputs that exist already.
    Without `reports_findings`, what the steps measure goes only into their summaries.
    `calibration` is the content of the one calibration that is written for all the outputs.
    """

    device: str | None = None
    workers: int | None = None
    memory: int | None = None
    codec: str = "auto"
    max_pixels: int = MAX_PIXELS
    quality: int | None = None
    existing: str = "fail"
    fail_fast: bool = False
    subsampling: str | None = None
    _: KW_ONLY
    frame: int | Literal["all"] | None = None
    bands: Sequence[int] | None = None
    orient: bool = True
    strict: bool = False
    keep_metadata: bool = False
    keep_gps: bool = False
    kind: str | None = None
    mask_fill: int | None = None
    min_visible: float = MIN_VISIBLE
    reports_transforms: bool = False
    reports_findings: bool = True
    writes_coco: bool = False
    calibration: bytes | None = None
    folder: str = ""
    keeps_types: bool = False
    folders_are_new: bool = False
    spool_folder: str | None = None

    @property
    def read_options(self) -> ReadOptions:
        frame = None if self.frame == "all" else self.frame
        options = ReadOptions(self.max_pixels, frame, self.bands, self.orient, self.strict)  # type: ignore[arg-type]
        return replace(options, metadata=self.keep_metadata, gps=self.keep_gps)

    def anchored(self) -> "Settings":
        """A run that starts later keeps the working folder and the GPU that are current now."""
        return replace(self, folder=working_folder(), device=pinned_device(self.device))

    @property
    def write_options(self) -> WriteOptions:
        return WriteOptions(self.quality, self.subsampling or "420")

    def __post_init__(self) -> None:
        parse_device(self.device)
        if self.subsampling is not None:
            object.__setattr__(self, "subsampling", subsampling_named(self.subsampling))
        if self.keep_gps and not self.keep_metadata:
            raise UsageError("--keep-gps needs --keep-metadata")
        if self.kind not in (None, *KINDS):
            raise UsageError(f"kind is one of {', '.join(KINDS)}; got {self.kind!r}")
        if not isinstance(self.mask_fill, Integral | None):
            raise UsageError(f"mask_fill is a whole number; got {self.mask_fill!r}")
        if self.mask_fill is not None:
            object.__setattr__(self, "mask_fill", int(self.mask_fill))
        if not (isinstance(self.min_visible, Real) and 0 <= float(self.min_visible) <= 1):
            raise UsageError(
                f"min_visible is a share of an object's area, from 0 to 1; got {self.min_visible!r}"
            )
        object.__setattr__(self, "min_visible", float(self.min_visible))
        for name, choices in ("existing", EXISTING), ("codec", CODECS):
            if getattr(self, name) not in choices:
                raise UsageError(f"{name} is one of {', '.join(choices)}; got {getattr(self, name)!r}")
        for name, most in ("quality", 100), ("workers", MAX_WORKERS), ("memory", None), ("max_pixels", None):
            value = getattr(self, name)
            if value is None and name != "max_pixels":
                continue
            if not (isinstance(value, Integral) and 1 <= int(value) <= (most or int(value))):
                raise UsageError(
                    f"{name} is a whole number from 1 {f'to {most}' if most else 'up'}; got {value!r}"
                )
            object.__setattr__(self, name, int(value))  # NumPy's integers would overflow.
        object.__setattr__(self, "bands", self.read_options.bands)


def working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # It has been deleted, and absolute paths still work.
        return ""
