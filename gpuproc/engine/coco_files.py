"""A run that writes COCO files for a whole set. The workers make the lines, and the caller joins them."""

import contextlib
import os
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from gpuproc.engine.engine import Engine
from gpuproc.engine.results import OK, Results, Timings
from gpuproc.io.output.naming import Naming
from gpuproc.ops.step import Summary
from gpuproc.resume.folder_record import check_folder, recording_file
from gpuproc.resume.recipes import Recipe
from gpuproc.samples.annotations.coco import Entry
from gpuproc.samples.annotations.coco_output import CocoOutput
from gpuproc.samples.requests import PICTURES_FOLDER, MemberRequest
from gpuproc.samples.table import Samples

if TYPE_CHECKING:
    from gpuproc.engine.cluster.client import Cluster


class CocoFiles:
    """The files that a run writes for these requests. `renumbers` is as in CocoOutput."""

    def __init__(
        self, requests: Sequence[MemberRequest], naming: Naming, folder: str, renumbers: bool
    ) -> None:
        # The caller may change the working folder before the run ends.
        location = os.path.join(folder, naming.location)
        pictures = os.path.join(location, PICTURES_FOLDER)
        self.outputs = [
            CocoOutput(each.coco, os.path.join(location, each.coco_name), pictures, renumbers)
            for each in requests
            if each.coco
        ]

    def check(self, recipe: Recipe) -> None:
        """Raise UsageError unless the files that exist were made as this run would make them."""
        for output in self.outputs:
            check_folder(output.path, recipe, [output.path], "skip")
            output.check()


class CocoRun:
    """Is used like an Engine. The files are written when a run ends, also if it is stopped early.

    `is_random` says that the steps draw numbers, so an output that exists may have had other draws.
    """

    def __init__(self, engine: "Engine | Cluster", files: CocoFiles, recipe: Recipe, is_random: bool) -> None:
        self._engine, self._outputs, self._recipe, self._is_random = engine, files.outputs, recipe, is_random

    @property
    def device(self) -> str:
        return self._engine.device

    @property
    def stats(self) -> Timings:
        return self._engine.stats

    @property
    def summaries(self) -> list[Summary]:
        return self._engine.summaries

    def run(self, samples: Samples) -> Generator[Results, None, None]:
        # For each source, the entries of the outputs that were made, and of those that were found.
        entries: dict[str, tuple[list[Entry], list[Entry]]] = {
            output.source.path: ([], []) for output in self._outputs
        }

        def take(results: Results) -> Results:
            for at, details in list(results.details.items()):
                for _, source, *lines in details.coco:
                    entries[source][results.statuses[at] != OK].append(Entry(*lines))
                results.details[at] = details = details._replace(coco=())
                if not any(details) and details.suffixes is None:
                    del results.details[at]
            return results

        with contextlib.closing(self._engine.run(samples)) as run:
            try:
                for results in run:
                    yield take(results)
            finally:
                with self.stats.timing("write COCO"):
                    for output in self._outputs:
                        with recording_file(output.path, self._recipe):
                            output.update(*entries[output.source.path], trusts_found=not self._is_random)
