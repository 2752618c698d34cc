"""The search that leaves values out, in Numba."""

from gpuproc.core.jit import jit
from gpuproc.core.spec import Array


@jit
def scan(
    pixels: Array, channel: int, selected: Array, low: float, high: float, hole: float, ignored: float
) -> tuple[int, int, int]:
    """The positions of the least and the greatest, and the count. An empty `selected` selects all."""
    least = greatest = pixels[0, channel]
    least_at = greatest_at = count = 0
    masked = len(selected) > 0
    for position in range(len(pixels)):
        value = pixels[position, channel]
        if (masked and not selected[position]) or not low <= value <= high or value in (hole, ignored):
            continue
        if value < least or not count:
            least, least_at = value, position
        if value > greatest or not count:
            greatest, greatest_at = value, position
        count += 1
    return least_at, greatest_at, count
