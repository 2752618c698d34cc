"""score on the command line: it prints the scores, and with -o writes pictures and their legend."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuproc.codecs import check_holds, format_for
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.io.output.naming import Naming
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.interface.request import Place, Request
from gpuproc.ops.score.pictures import draw_legend
from gpuproc.ops.score.step import Score
from gpuproc.ops.score.table import ScoreTable
from gpuproc.samples.kinds import DEPTH
from gpuproc.stereo.encoding import Encoding


@dataclass(frozen=True, slots=True)
class _Legend:
    path: str
    flag: str = "--legend"

    def check(self, inputs: int) -> None:
        try:
            check_holds(format_for(self.path), Spec(1, 1, 3, np.dtype(np.uint8)))
        except (InputError, UsageError) as error:
            raise UsageError(f"--legend {self.path}: {error}") from error

    def draw(self, step: Score) -> Array:
        return draw_legend(step.reads_depths)


def request(
    place: Place, encoding: Encoding | str | None, csv: bool = False, legend: str | None = None, **fields: Any
) -> Request:
    place.check_csv(csv)
    # If more steps follow, the outputs are theirs.
    destination = place.destination if place.is_last else None
    step = Score(encoding=encoding, pictures=destination is not None, **fields)
    # The table's heading is printed before any file is read, so the kind is settled here.
    step = step.only_for(of_depths=Chain(place.earlier, place.kind).made.name == DEPTH)
    if legend is None and destination is not None:
        legend = _legend_beside(destination)
    figure = None if legend is None else _Legend(legend)
    return Request(step, table=ScoreTable(step.rules, csv, place.json), figure=figure)


def _legend_beside(pictures: Naming) -> str:
    if pictures.is_file or (pictures.is_packed and pictures.pack is None):
        return os.path.splitext(pictures.location)[0] + "_legend.png"
    return os.path.join(pictures.location, "legend.png")
