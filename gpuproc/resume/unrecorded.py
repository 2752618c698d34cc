"""Shards with no record, which a release made before samples had kinds. Their names alone can mislead."""

import os
from collections.abc import Sequence

from gpuproc.core.limits import MAX_CARRIED_BYTES
from gpuproc.io.sources.source import Source
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.chains.scaling import only_scales
from gpuproc.samples.annotations import EXTENSIONS, WORLD_FILES, YOLO
from gpuproc.samples.annotations.recognizing import is_annotation
from gpuproc.samples.kinds import MASK
from gpuproc.samples.table import Sample

# So many samples of a shard show what its text files are.
_TRIED = 16


def treated_otherwise(samples: Sequence[Sample], chain: Chain) -> str | None:
    """The path of a member that would now get other bytes under the same name. Raises InputError.

    Such a release took masks and arrays for pictures, and copied annotations without moving them.
    """
    for number, sample in enumerate(samples):
        for member in sample:
            kind, extension = member.role.kind, os.path.splitext(member.path)[1].lower()
            if kind is None or not kind.is_inferred:
                continue
            if kind.name == MASK or extension == ".npy" or (chain.moves_pixels and extension in WORLD_FILES):
                return member.path
            if chain.moves_pixels and extension in EXTENSIONS and number < _TRIED:
                data = Source(member.path, member.entry).read(MAX_CARRIED_BYTES)
                if is_annotation(data, extension) and not (extension == YOLO and only_scales(chain)):
                    return member.path
    return None
