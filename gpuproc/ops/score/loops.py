"""The native loop that computes the sums of a score."""

import math
from collections.abc import Callable

from gpuproc.core.spec import Array


def summing(masked: int) -> Callable[..., None]:
    def add_up(
        predictions: Array,
        truths: Array,
        selected: Array,
        width: int,
        height: int,
        codecs: Array,
        thresholds: Array,
        limits: int,
        errors: Array,
        sums: Array,
    ) -> None:
        """`codecs` has an offset, a scale and the holes' range for each map. `errors` is room for a row.

        The loop adds to `sums`: the pixels scored and predicted, the outliers, the errors, their
        squares, the truths of 0 or less, and the pixels above each threshold.
        """
        offset, scale, low, high = codecs[0], codecs[1], codecs[2], codecs[3]
        true_offset, true_scale, true_low, true_high = codecs[4], codecs[5], codecs[6], codecs[7]
        for y in range(height):
            start = y * width
            scored = predicted = outliers = zeros = 0
            for x in range(width):
                stored, true_stored = predictions[start + x] * 1.0, truths[start + x] * 1.0
                prediction, truth = (stored - offset) / scale, (true_stored - true_offset) / true_scale
                counts = (abs(truth) < math.inf) & ((true_stored < true_low) | (true_stored > true_high))
                if masked:
                    counts &= selected[start + x] != 0
                both = counts & (abs(prediction) < math.inf) & ((stored < low) | (stored > high))
                error = abs(prediction - truth) if both else 0.0
                errors[x] = error
                scored += counts
                predicted += both
                zeros += counts & (truth <= 0)
                outliers += (error > 3) & (20 * error > abs(truth))
            total = squares = 0.0
            for x in range(width):
                total += errors[x]
                squares += errors[x] * errors[x]
            sums[0] += scored
            sums[1] += predicted
            sums[2] += outliers
            sums[3] += total
            sums[4] += squares
            sums[5] += zeros
            for at in range(limits):
                threshold, above = thresholds[at], 0
                for x in range(width):
                    above += errors[x] > threshold
                sums[6 + at] += above

    return add_up
