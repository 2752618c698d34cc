"""Images, compared with their references."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import FLOAT32_MAX, Spec
from gpuproc.ops.compare.findings import Difference, Differences, psnr_of
from gpuproc.ops.compare.options import CompareOptions
from gpuproc.ops.compare.references import References
from gpuproc.ops.compare.windows import WINDOWS, Window
from gpuproc.ops.measure.printing import quantity
from gpuproc.ops.step import Findings, Measuring, Step
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import PICTURE, UNKNOWN, Kind

# In the order of `with_type` in compare.cu. Booleans are read as bytes.
TYPES = tuple(map(np.dtype, ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")))
# SSIM of bytes ends in float32, where the product of its two constants has to stay a normal number.
_LEAST_RANGE, _MOST_BYTE_RANGE = 1e-6, 1e8


@dataclass(frozen=True)
class Compare(CompareOptions, Measuring):
    """Compare each input with its reference in `to`: a file, or a folder or an archive paired by name.

    A Result's `channels` has the figures, which `gpuproc.compare` describes. It has failed if the pair misses
    a limit, or with no limit if it differs at all. A reference with no input is one more failed Result,
    unless `subset` is set. With `pictures` the step also makes a picture of the differences.
    """

    needs_every_input = True
    # The file's own white, if its samples do not fill their type.
    _white = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not _LEAST_RANGE <= (self.data_range or 1) <= FLOAT32_MAX:
            raise UsageError(
                f"the range must be from {_LEAST_RANGE:g} to {FLOAT32_MAX:g}; got {self.data_range:g}"
            )
        vars(self)["makes_images"] = self.pictures
        if self.to is not None:
            if not isinstance(self.to, str | os.PathLike):
                raise UsageError("a step's references are a file or a folder; gpuproc.compare takes arrays")
            vars(self)["needs"] = (References(os.fspath(self.to)).need(self.subset),)

    @property
    def ssim_window(self) -> Window:
        return WINDOWS[self.window]

    def sums_whole_numbers(self, source: Spec) -> bool:
        """True if SSIM's sums are exact in int32, which is faster than float64."""
        fits = source.dtype == np.uint8 and (self.data_range or 1) <= _MOST_BYTE_RANGE
        return fits and self.window == "uniform"

    def takes(self, kind: Kind) -> Kind:
        if self.to is None:
            raise UsageError("Compare needs its references: a file or a folder")
        return kind

    def makes(self, kind: Kind) -> Kind:
        return kind.becomes(PICTURE, ".png") if self.pictures else kind

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        white = image.kind.tags.white
        for reference in members if image.kind.name in (UNKNOWN, PICTURE) and not self.data_range else ():
            if reference.spec == image.spec and (other := reference.kind.tags.white) != white:
                full = np.iinfo(image.spec.dtype).max
                raise InputError(
                    f"its white is {white or full}, but its reference's is {other or full}: scale the"
                    f" narrower with convert --type {image.spec.dtype}, or give --data-range to compare the"
                    " stored numbers",
                    kind="mismatch",
                )
        return self._with(_white=white) if white else self

    def values(self, source: Spec) -> tuple[float, ...]:
        """The range."""
        whole = np.iinfo(source.dtype).max if source.dtype.kind in "iu" else 1
        return (float(self.data_range or self._white or whole),)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if not members:
            raise InputError("there is no reference to compare it with", kind="mismatch")
        if source.dtype not in (*TYPES, np.dtype(bool)):
            raise InputError(f"compare takes booleans, integers and floats; this is {source}")
        if source != members[0]:
            is_same_size = source.shape[:2] == members[0].shape[:2]
            advice = ": to compare them all the same, start with convert --channels or --type" * is_same_size
            raise InputError(f"it is {source}, but its reference is {members[0]}{advice}", kind="mismatch")
        return [Spec(source.width, source.height, 3, np.dtype(np.uint8))] if self.pictures else []

    def cpu_seconds(self, source: Spec) -> float:
        return source.pixels * source.channels * (3e-9 if self.sums_whole_numbers(source) else 10e-9)

    def summary(self) -> Differences:
        return Differences()

    def report(
        self,
        is_float: bool,
        ssim: float,
        mean_square: float,
        most: float,
        differing: float,
        data_range: float,
    ) -> Findings:
        """`ssim` is NaN if no window fits."""
        known = 1.0 if not differing else ssim if math.isfinite(ssim) else None
        psnr, most = psnr_of(mean_square, data_range), most if is_float else int(most)
        found = Difference(psnr, known, most, int(differing), True)
        misses = self._misses(found)
        return (
            Findings(found._replace(passed=False), failure="; ".join(misses)) if misses else Findings(found)
        )

    def _misses(self, found: Difference) -> list[str]:
        pixels = quantity(found.differing, "pixel", ",")
        differs = f"differs from its reference in {pixels}, by up to {found.max_diff:g}"
        if self.min_psnr is self.min_ssim is self.max_diff is None:
            return [f"it {differs}"] if found.differing else []
        misses = []
        if self.min_psnr is not None and found.psnr < self.min_psnr:
            misses.append(f"its PSNR is {found.psnr:.4f} dB, below {self.min_psnr:.10g}")
        if self.min_ssim is not None and found.ssim is None:
            side = self.ssim_window.side
            misses.append(
                f"it has no SSIM, which needs {side} x {side} pixels and values within float32's range"
            )
        elif self.min_ssim is not None and found.ssim is not None and found.ssim < self.min_ssim:
            misses.append(f"its SSIM is {found.ssim:.8f}, below {self.min_ssim:.10g}")
        if self.max_diff is not None and found.max_diff > self.max_diff:
            misses.append(f"it {differs}, which is above {self.max_diff:.10g}")
        return misses
