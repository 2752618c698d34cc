"""The first pass of `--range batch`."""

from typing import Any

from gpuproc.ops.minmax.step import MinMax
from gpuproc.ops.step import Step
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import Kind
from gpuproc.stereo.encoding import UNSTATED


class RangeSurvey(MinMax):
    """Finds the extremes of the values that `ColorDisp` would colour, which are always decoded."""

    @property
    def name(self) -> str:
        return "colordisp"

    def takes(self, kind: Kind) -> Kind:
        return kind.as_disparity(self.name, self.encoding, or_depth=True, only_shows=True).maybe_rescaled()

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        return self.decoding(image, image.kind.encoding or UNSTATED)
