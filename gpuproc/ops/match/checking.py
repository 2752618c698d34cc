"""Finds views that are swapped, unrectified or unrelated, of which the paths would still make a smooth map.

Patches of the left view are looked for in the right one: among the disparities searched, beyond them, and in
other rows. Each votes for the place of its best match. By chance, a few in a hundred land in their own row.
"""

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, round_up
from gpuproc.ops.match.options import MOST_NDISP
from gpuproc.ops.match.rules import NOT_FOUND, PROBE_ZERO, Search
from gpuproc.ops.step import Findings

_LEAST_PATCHES = 16
# The share of the votes that is more than chance: for a place in the patch's own row, and for other rows.
_IN_ROW, _IN_OTHER_ROWS = 0.08, 0.2
# In a lower view the patches overlap, so they vote together, and chance goes further.
_OVERLAP_HEIGHT = 128
_CLEARLY = 0.75
# The rows of a real rig may differ by this share of the height.
_ROW_TOLERANCE = 1 / 400
# Raw frames often match in the middle. They fail if this share of the patches is off by more than a few rows.
_FAR_APART, _NEAR_ROWS = 1 / 8, 3
# Views that are one row apart still match, but this share of the patches is best in another row.
_SLIGHTLY_APART, _BETTER = 0.25, 0.9
_OR_UNCHECKED = "(--unchecked matches them as they are)"


def findings(probes: Array, search: Search, height: int) -> Findings:
    """`probes` has a row of four matches for each patch. Raises InputError if the map would be false."""
    probes = probes[probes[:, 0] != NOT_FOUND]
    if len(probes) < _LEAST_PATCHES:
        return Findings()
    if (probes[:, :2] >> 16 == 0).all():
        return Findings(warnings=("the views have no texture to match",))
    probes = probes[(probes[:, :2] >> 16).any(axis=1)]
    if len(probes) < _LEAST_PATCHES:
        return Findings()
    if (probes[:, 0] == PROBE_ZERO).all():
        return Findings(warnings=("the two views are the same picture",))

    searched, beyond, elsewhere, beside = probes.T >> 16
    disparities, rows = (probes[:, 1:3].T & 0xFFFF).astype(int) - PROBE_ZERO
    inside = int(np.sum((searched < beyond) & (searched <= elsewhere)))
    outside = disparities[(beyond < searched) & (beyond <= elsewhere)]
    below, above = outside[outside < search.least], outside[outside > search.greatest]
    enough = max(_IN_ROW * len(probes) * min(max(_OVERLAP_HEIGHT / height, 1), 2), 4)
    if len(below[below < 0]) >= max(enough, inside + len(above)):
        raise InputError(
            "the views look swapped, since their disparities are negative: exchange left and right, or, if"
            f" the cameras turn inwards, {_widened(search, below, above[:0])}",
            kind="mismatch",
        )

    warnings, is_false = [], inside < enough
    in_row = np.minimum(searched, beyond)
    is_beside = (beside < _BETTER * in_row) & (beside <= elsewhere)
    clear, most = rows[elsewhere < _CLEARLY * in_row], np.bincount(rows[elsewhere < in_row] - rows.min())
    if max(len(clear), most.max(initial=0)) >= max(_IN_OTHER_ROWS * len(probes), inside + len(outside), 8):
        apart = int(np.median(np.abs(clear))) if len(clear) > most.max() else abs(most.argmax() + rows.min())
        tolerance = _ROW_TOLERANCE * height
        far_apart = clear[np.abs(clear) > max(tolerance, _NEAR_ROWS)]
        is_false = (is_false and apart > tolerance) or len(far_apart) >= _FAR_APART * len(probes)
        warnings.append(
            f"the views are not rectified, since their rows differ by {apart} pixels or so: start the chain"
            " with rectify"
        )
    elif max(len(below), len(above)) >= enough:
        below, above = (votes if len(votes) >= enough else votes[:0] for votes in (below, above))
        warnings.append(
            f"{'most' if is_false else 'part'} of the scene lies outside the disparities {search.least} to"
            f" {search.greatest}: {_widened(search, below, above)}"
        )
    elif is_false:
        warnings.append(
            "the views do not match: they are not rectified, are swapped or show different scenes, they have"
            " only noise for texture, or --ndisp is far too small"
        )
    elif np.mean(is_beside | (elsewhere < _CLEARLY * in_row)) >= _SLIGHTLY_APART:
        warnings.append(
            "the views are not rectified exactly, since their rows differ by a pixel or more: start the chain"
            " with rectify, or calibrate the rig again"
        )
    if is_false:
        raise InputError(f"{warnings[0]} {_OR_UNCHECKED}", kind="mismatch")
    return Findings(warnings=tuple(warnings))


def _widened(search: Search, below: Array, above: Array) -> str:
    """The options for a search that takes in these disparities, bar stray ones, with a margin."""
    least, end = search.least, search.greatest + 1
    if len(below):
        low = int(np.quantile(below, 0.15))
        least = max(low - 8, 0) if low >= 0 else -round_up(-low * 5 // 4 + 1, 8)
    if len(above):
        end = round_up(int(np.quantile(above, 0.85)) + abs(search.greatest) // 4 + 1, 16)
    if end - least > MOST_NDISP:
        return f"it needs more than {MOST_NDISP} disparities, so start the chain with pyrdown"
    return "give " + (f"--min-disp {least} " if least else "") + f"--ndisp {end - least}"
