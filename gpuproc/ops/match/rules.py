"""The numbers that define the matcher. match.cuh has the same ones, and both devices give the same bits.

1. Each pixel gets a census of 32 comparisons, and a mask of those whose pixels are similar to it.
2. The cost of a disparity is the share of the masked bits that differ in the right view, up to a limit.
3. Each path adds what it costs to reach that disparity from the pixel before it, rounded to 4 bits.
4. The least sum wins, if the right view's pixel agrees and neither pixel is near a border. The census
   around the pixel gives the fraction.
5. A median of similar pixels follows, and small islands become holes.

"Similar" is measured against the left view's contrast, so the exposure and the depth in bits do not matter.
"""

from typing import NamedTuple

# The contrast is the mean difference of pixels that lie this far apart in a row.
CONTRAST_STEP = 4

# The census compares the pixels at these dx and dy, and those opposite them. They are dense near the centre,
# which keeps edges in place. The far ones find texture in smooth surfaces.
WINDOW_X = 1, 3, 0, 0, 2, -2, 1, -1, 4, -4, 2, -2, 6, -6, 3, -3
WINDOW_Y = 0, 0, 1, 3, 1, 1, 2, 2, 1, 1, 3, 3, 2, 2, 5, 5
# A border is black that runs along a row or a column to the view's edge, as rectifying leaves it. Its outline
# would be matched as if it were in the scene, by the pixels whose census reaches it.
REACH_X, REACH_Y = max(WINDOW_X), max(WINDOW_Y)
# From this dx on, a pixel is compared with the middle of its own row, which a sloping floor does not shear.
FAR_COLUMN = 4

# COST_SCALE is the cost if all bits differ. By chance half do, so costs are cut off a little below that:
# one false match is no worse than another. A disparity that leaves the right view costs less still.
COST_SCALE, MOST_COST, OUTSIDE_COST = 62, 26, 20
LEAST_SIMILAR = 4

# The (dx, dy) of each path. Four paths are the first four, and each odd one reverses the one before it.
DIRECTIONS = (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (-1, 1), (1, -1)
# P1 is the penalty for a step of one disparity. It is lower between rows, since floors and roads slope.
# P2 is for any larger step, and falls towards P1 at an edge of the picture.
P1_IN_ROW, P1_BETWEEN_ROWS, P2 = 16, 11, 120
# A path's sums are stored as multiples of 1 << SUM_SHIFT. A choice is a total, and then an index.
SUM_SHIFT, INDEX_BITS = 3, 9

# A map holds the disparity less the least one, in 1 / SUBPIXELS of a pixel.
SUBPIXELS, HOLE = 16, 0xFFFF
# The fraction comes from 3 x 3 pixels, and the median from 5 x 5, which lie this far apart.
FRACTION_STEP, MEDIAN_STEP = 2, 3

# The grid of the patches that test the pair (see checking.py). Each is 5 x 5 pixels, PROBE_STEP apart.
PROBE_COLUMNS, PROBE_ROWS, PROBE_STEP = 16, 8, 4
# They are also looked for in the next rows, and in every second row up to this far above and below.
PROBE_ROWS_APART = 16
# A probe finds four best matches: among the disparities searched, among the others, and in far and next rows.
# Each is its cost times 1 << 16, plus PROBE_ZERO, plus its disparity or its distance in rows.
PROBE_MATCHES, PROBE_ZERO, NOT_FOUND = 4, 1 << 15, 0xFFFFFFFF


class Search(NamedTuple):
    """The disparities to try: `ndisp` whole numbers, from `least` up."""

    least: int
    ndisp: int

    @property
    def greatest(self) -> int:
        return self.least + self.ndisp - 1

    @property
    def probe_reach(self) -> int:
        """How far a probe is looked for, to either side."""
        return 2 * max(abs(self.least), abs(self.greatest), 32)


def speckle_pixels(pixels: int) -> int:
    """The size of the largest island that is removed."""
    return max(50, pixels >> 13)
