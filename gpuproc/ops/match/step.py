"""A rectified pair to the left view's disparities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Spec
from gpuproc.ops.match.options import MOST_NDISP, USUAL_NDISP, MatchOptions
from gpuproc.ops.match.rules import Search
from gpuproc.ops.step import Matching, Measuring, Step
from gpuproc.samples.cameras import Cameras
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DISPARITY, Kind
from gpuproc.samples.views import check_views, right_view
from gpuproc.stereo.calibration import Calibration, Rig
from gpuproc.stereo.encoding import Encoding

_VIEW_TYPES = np.dtype(np.uint8), np.dtype(np.uint16)
_MOST_KITTI = 255


@dataclass(frozen=True, eq=False)
class Match(MatchOptions, Matching):
    """Match each input, a left view, with its partner in `right`: a file, or a folder paired by name.

    After `Rectify` with a right view it needs no `right`. A PNG needs `to_encoding="kitti"`.
    `gpuproc.match` describes the other options.
    """

    # None until the step is bound, if each input has its own calibration.
    _camera: Calibration | Rig | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.paths not in (4, 8):
            raise UsageError(f"paths must be 8 or 4; got {self.paths}")
        if self.cameras is not None and self.calib is None:
            raise UsageError("--cameras needs --calib")
        if self.ndisp is not None or self.min_disp < 0:
            self._check_fits_encoding(UsageError)
        needs = []
        if self.calib is not None:
            cameras = Cameras(self.calib, self.cameras)
            needs.append(cameras.need())
            vars(self).update(_camera=cameras.shared, has_camera=True)
        if self.right is not None:
            needs.append(right_view(self.right))
        vars(self).update(needs=tuple(needs))

    @property
    def search(self) -> Search:
        return Search(int(self.min_disp), int(self.ndisp or USUAL_NDISP))

    @property
    def is_kitti(self) -> bool:
        return self.to_encoding == "kitti"

    def check_after(self, earlier: Sequence[Step]) -> None:
        super().check_after(earlier)
        for step in earlier:
            colors = np.ravel(getattr(step, "fill", None) or 0)[:3]
            if colors.any() and not isinstance(step, Matching | Measuring):
                raise UsageError(
                    "match knows a border by its black, and would find false points in any other:"
                    f" leave out --fill of {step.name}"
                )

    def makes(self, kind: Kind) -> Kind:
        if self.is_kitti:
            return Kind(DISPARITY, Encoding.named("kitti"), extension=".png")
        return super().makes(kind)

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        own = next((each for each in members if isinstance(each, Calibration)), self._camera)
        if not members:
            return self
        if isinstance(own, Calibration):
            advice = "Or take the original views, and start the chain with pyrdown, resize or crop"
            own.check_size(image.original.width, image.original.height, advice)
        camera, ndisp = own or image.camera, self.ndisp
        if ndisp is None and isinstance(camera, Calibration) and camera.ndisp:
            ndisp = max(math.ceil(camera.ndisp / abs(image.geometry.shrink)) - self.min_disp, 1)
            if ndisp > MOST_NDISP:
                raise InputError(
                    f"its calibration asks for {ndisp} disparities, and match tries at most {MOST_NDISP}:"
                    f" start the chain with pyrdown, or give --ndisp {MOST_NDISP} to lose what is nearest",
                    kind="limit",
                )
        step = self._with(ndisp=ndisp, _camera=camera)
        step._check_fits_encoding(InputError)
        return step

    def hands_on(self, made: ImageInfo) -> ImageInfo:
        return made._replace(camera=self._camera)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        for side, view in zip(("left", "right"), (source, *members), strict=False):
            check_views(source, view)
            if view.dtype not in _VIEW_TYPES or view.channels > 4:
                raise InputError(
                    f"the {side} view is {view}, and match needs grey or colour in 8 or 16 bits: start the"
                    " chain with convert, and give it --type uint16 or --bands"
                )
        if source.pixels > MAX_PIXELS:
            raise InputError(f"match takes views of up to {MAX_PIXELS:,} pixels", kind="limit")
        return [self.target(source)]

    def target(self, source: Spec) -> Spec:
        return Spec(source.width, source.height, 1, np.dtype(np.uint16 if self.is_kitti else np.float32))

    def values(self, source: Spec) -> tuple[float, ...]:
        return (self.search.ndisp,)

    def cpu_seconds(self, source: Spec) -> float:
        return source.pixels * (100e-9 + 0.1e-9 * self.paths * self.search.ndisp)

    def _check_fits_encoding(self, error: type[Exception]) -> None:
        search = self.search
        if self.is_kitti and not 0 <= search.least <= search.greatest <= _MOST_KITTI:
            raise error(
                f"the disparities run from {search.least} to {search.greatest}, and KITTI's encoding"
                f" holds 0 to {_MOST_KITTI}: write pfm, tif or npy"
            )
