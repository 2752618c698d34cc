"""The kernels of score, their structs, and the choice among them."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.kernel import Instance, Kernel
from gpuproc.cuda.tables import IMAGE, Images, struct
from gpuproc.ops.measure.mask import MASK, describe_mask
from gpuproc.ops.score.options import ETH3D
from gpuproc.ops.score.step import Score
from gpuproc.stereo.encoding import CODEC, DISPARITY_TYPES, RAW, Encoding

_U16, _S16, _F32 = map(np.dtype, ("u2", "i2", "f4"))
_SUMS, _PLANES, _DEPTH, _RANKS = (f"ops/score/{name}.cu" for name in ("score", "planes", "depth", "ranks"))

ANY = Kernel(_SUMS, "score_any")
PLAIN = Kernel(
    _SUMS,
    "score_plain",
    [
        (ours, theirs, masked)
        for ours in (_U16, _S16, _F32)
        for theirs in (_U16, _F32)
        for masked in (False, True)
    ],
)
WHOLE = Kernel(_SUMS, "score_whole", [(False,), (True,)])
REDO = Kernel(_SUMS, "redo_score")
TOTALS = Kernel(_SUMS, "score_totals")
FILL = Kernel(_PLANES, "fill_rows")
DRAW = Kernel(_PLANES, "draw_errors")
DEPTHS = Kernel(_DEPTH, "score_depths")
MOMENTS = Kernel(_DEPTH, "sum_moments")
LIST = Kernel(_RANKS, "list_values")
FIND_RANKS = Kernel(_RANKS, "find_ranks")

# As in score.cuh and the kernels' files.
THREADS, TOTAL_THREADS, RANK_THREADS = 256, 128, 1024
RUN, ROUNDS = 512, 8
THRESHOLDS = 5
ZEROS, UNEQUAL, UNEQUAL_TRUTH, ABOVE = range(6, 10)
SLOTS = ABOVE + THRESHOLDS
LIST_ERRORS, LIST_PREDICTIONS, LIST_TRUTHS = map(np.uint32, range(3))
_ROWS = struct(("data", "u8"), ("pitch", "i8"))
JOB = struct(
    ("truth", IMAGE),
    ("prediction", _ROWS),
    ("mask", _ROWS),
    *((name, "u8") for name in ("target", "listed", "used_rows", "prediction_negatives", "truth_negatives")),
    *((name, "f8") for name in ("truth_nodata", "limit", "scale", "shift")),
    *((name, "i4") for name in ("left", "top", "right", "bottom")),
    ("tiles", "u4"),
    ("zoom", "i2"),
    ("whole", "i2"),
)
_READER = struct(("codec", CODEC), ("type", "i4"), ("channels", "i4"))
_RULES = struct(
    ("prediction", _READER),
    ("truth", _READER),
    ("mask", MASK),
    ("thresholds", "f8", (THRESHOLDS,)),
    *((name, "f8") for name in ("least", "least_truth", "most_truth", "clip_low", "clip_high")),
    ("is_depth", "i4"),
    ("within_width", "i4"),
)
TOTAL_JOB = struct(("partials", "u8"), ("totals", "u8"), ("tiles", "u8"))
FILL_JOB = struct(
    ("source", IMAGE), ("target", "u8"), ("pitch", "i8"), ("used_rows", "u8"), ("negatives", "u8")
)
RANK_JOB = struct(("values", "u8"), ("count", "u8"), ("found", "u8"))
# The last fields of `Rules` under which every valid pixel is scored as it is.
_NO_BOUNDS = -math.inf, -math.inf, math.inf, -math.inf, math.inf, False, False


class Format(NamedTuple):
    """How the maps or masks of a batch are stored."""

    dtype: np.dtype[Any]
    channels: int
    encoding: Encoding = RAW

    @classmethod
    def of(cls, images: Images, encoding: Encoding = RAW) -> "Format":
        return cls(images.spec.dtype, images.spec.channels, encoding)

    @property
    def reader(self) -> tuple[Any, ...]:
        return self.encoding.descriptor(self.dtype), DISPARITY_TYPES.index(self.dtype), self.channels

    @property
    def is_plain(self) -> bool:
        """True if `score_plain` can read it."""
        scale, invalid = self.encoding.scale, self.encoding.invalid
        if self.dtype.kind == "f":
            return self.channels == 1 and scale == 1 and (invalid is None or self.encoding.is_guess)
        return self.channels == 1 and 1 <= scale <= 65536 and math.frexp(scale)[0] == 0.5


def bounds_of(step: Score) -> tuple[float, ...]:
    """The last fields of `Rules`."""
    flags = step.reads_depths, step.benchmark == ETH3D
    return step.least_prediction, *step.truth_range, *step.clip_range, *flags


@lru_cache(256)
def kernel_and_rules(
    prediction: Format,
    truth: Format,
    mask: Format | None,
    value: float | None,
    mask_is_array: bool,
    thresholds: tuple[float, ...],
    bounds: tuple[float, ...],
    has_plain_jobs: bool,
) -> tuple[Instance, Array]:
    """The fastest kernel that gives the sums. Only the general ones heed all the fields of a job."""
    limits = [*thresholds, *[math.inf] * (THRESHOLDS - len(thresholds))]
    masks = describe_mask(
        mask and Images(1, Spec(0, 0, mask.channels, mask.dtype), 0, 0), value, mask_is_array
    )
    rules = np.array([(prediction.reader, truth.reader, masks, limits, *bounds)], _RULES)
    if rules["is_depth"][0]:
        return DEPTHS[()], rules
    variant = prediction.dtype, truth.dtype, mask is not None
    is_plain = (
        prediction.is_plain and truth.is_plain and (mask is None or mask.dtype.itemsize == mask.channels == 1)
    )
    if not (has_plain_jobs and is_plain and bounds == _NO_BOUNDS and variant in PLAIN.instances):
        return ANY[()], rules
    if prediction == truth and truth.dtype == _U16 and truth.encoding.invalid == 0:
        return WHOLE[mask is not None], rules
    return PLAIN[variant], rules
