"""Where a sample's annotations go: the moves of its picture, which its headers settle."""

import os
from collections.abc import Sequence

from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.chains.scaling import only_scales
from gpuproc.ops.chains.stages import Branch, Track
from gpuproc.ops.step import Geometric
from gpuproc.samples.annotations.placement import Grid, Move, Moves, Placement
from gpuproc.samples.geometry import IDENTITY
from gpuproc.samples.table import Sample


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
        return Placement(tuple(members), None, (), only_scales(chain))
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
