"""Where a sample's annotations go: the moves of its picture, which its headers settle."""

import os
from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Spec
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.chains.stages import Branch, Program, Track
from gpuproc.ops.step import Geometric
from gpuproc.samples.annotations.placement import Grid, Move, Moves, Placement
from gpuproc.samples.geometry import IDENTITY
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.table import Sample

# A wide and a tall picture, to try a chain on.
_TRIALS = Spec(1600, 1000, 3, np.dtype(np.uint8)), Spec(1000, 1600, 3, np.dtype(np.uint8))


def placement_of(
    chain: Chain,
    sample: Sample,
    members: list[int],
    files: Sequence[ImageFile],
    branches: Sequence[Branch],
) -> Placement | None:
    """`members` are those that may be annotations. None if none of them has to be looked at."""
    if not branches[0].tracks:
        if not chain.moves_pixels:
            return None
        return Placement(tuple(members), None, (), not chain.remaps and _only_scales(chain))
    tracks = [branch.tracks[0] for branch in branches]
    asked = [number for number in members if (kind := sample[number].role.kind) and not kind.is_inferred]
    if tracks[0].image.spec.is_cloud:
        if asked:
            raise InputError("boxes cannot follow a point cloud: leave --with boxes out", kind="mismatch")
        return None
    if chain.remaps:
        return Placement(tuple(members), Grid(0, 0), (), is_remapped=True)
    main, original = sample[tracks[0].member], tracks[0].image.original
    grid = Grid(original.width, original.height, files[0].header.orientation)
    moves = tuple(map(_moves_of, tracks))
    is_renamed = main.output and not main.path.endswith(os.path.splitext(main.output)[1])
    members = members if any(moves) or grid.orientation != 1 or is_renamed else asked
    return Placement(tuple(members), grid, moves) if members else None


def _moves_of(track: Track) -> Moves:
    """Without the steps that leave every pixel in its place."""
    steps = [(stage.drawn, stage.source) for stage in track.history if isinstance(stage.drawn, Geometric)]
    return tuple(
        Move(geometry, made.width, made.height, step.rounding(source))
        for (step, source), (geometry, made) in zip(steps, track.moves, strict=True)
        if geometry != IDENTITY or made.shape[:2] != source.shape[:2]
    )


def _only_scales(chain: Chain) -> bool:
    """Whether the chain makes one output that shows the whole picture and nothing else."""
    for spec in _TRIALS:
        try:
            (branch,) = Program(chain, 1, 0, MAX_PIXELS).follow(
                [Track(0, 0, ImageInfo.of(spec, chain.kind))], [None] * len(chain.needs)
            )
        except (InputError, ValueError):
            return False
        image = branch.tracks[0].image
        scale = np.diag([image.spec.width / spec.width, image.spec.height / spec.height, 1])
        if chain.is_random or not np.allclose(image.geometry.transform(), scale, 0.01, [0, 0, 0.5]):
            return False
    return True
