"""A run that has been planned and checked. The command line and Python both start here."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuproc.core.errors import FatalError, InputError, UsageError
from gpuproc.core.names import is_open
from gpuproc.engine.engine import Engine
from gpuproc.engine.packing import Packer, open_packer
from gpuproc.engine.plan.calibrating import first_calibration, shared_calibration_path
from gpuproc.engine.plan.planning import Destination, Paths, Selection, plan
from gpuproc.engine.plan.preflight import refuse_if_all_fail, unpaired
from gpuproc.engine.running import Follow, Notice, drain, open_engine, surveyed
from gpuproc.engine.settings import Settings
from gpuproc.io.output.folders import are_new, prepare_output_folders
from gpuproc.io.output.writing import write_files
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import Measuring, Step
from gpuproc.resume.describing import described_bytes, described_file, recipe_of
from gpuproc.resume.fingerprints import digest_of_names
from gpuproc.resume.recipes import INPUTS
from gpuproc.resume.resumption import Resumption
from gpuproc.samples.annotations import MIN_VISIBLE
from gpuproc.samples.packs import PackedSamples, take_shard

if TYPE_CHECKING:
    from gpuproc.engine.cluster.client import Cluster
    from gpuproc.engine.coco_files import CocoFiles, CocoRun


class PlannedRun:
    """Making one writes nothing, and raises UsageError if the run cannot work.

    `all_samples` are those of every shard, and `samples` this run's own. `unpaired` are the failures to
    report after them. `steps` are replaced by the settled ones when the run is opened.
    """

    def __init__(
        self,
        inputs: Paths,
        steps: Sequence[Step],
        settings: Settings,
        destination: Destination | None,
        selection: Selection,
        shard: tuple[int, int] | None = None,
        also_read: Sequence[str] = (),
        also_written: Sequence[str] = (),
    ) -> None:
        self.steps, self._destination, self._selection = steps, destination, selection
        self._shards = shard[1] if shard else 1
        self.chain = chain = Chain(steps, settings.kind)
        chain.check_limit(settings.max_pixels)
        for step in steps if settings.existing == "skip" else ():
            if isinstance(step, Measuring) and step.needs_every_input:
                raise UsageError(f"{step.name} needs every input: give --overwrite, not --skip-existing")
        sets = [each for each in selection.members if each.coco]
        self._coco: CocoFiles | None = None
        if sets and destination is not None and not destination.is_packed:
            from gpuproc.engine import coco_files

            has_several = selection.all_frames or len(chain.suffixes) > 1 or is_open(chain.suffixes)
            self._coco = coco_files.CocoFiles(sets, destination, settings.folder, has_several)
            also_written = [
                *also_written,
                *(os.path.join(destination.location, each.coco_name) for each in sets),
            ]
        if calibration_path := shared_calibration_path(chain, destination):
            also_written = [*also_written, calibration_path]
        inputs = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        self.all_samples, self.passed_over, self._classes = plan(
            inputs, chain, destination, replace(selection, settings=settings), also_read, also_written
        )
        keeps_types = destination is not None and not (destination.extension or chain.made.extension)
        self.settings = replace(settings, keeps_types=keeps_types, writes_coco=self._coco is not None)
        refuse_if_all_fail(
            self.all_samples, chain, self.settings, bool(selection.members or selection.classes)
        )
        self.samples = self.all_samples if shard is None else take_shard(self.all_samples, *shard)
        is_chosen = selection.recursive or selection.include or selection.listed
        compares = any(need.is_counterpart for _, need in chain.needs)
        skips_subfolders = compares and not is_chosen and all(map(os.path.isdir, inputs))
        self.unpaired = unpaired(chain, self.all_samples, skips_subfolders)
        # The files that are written once for the whole run, and what it means if another is in their place.
        self._files = (
            [(*self._classes, "names other classes, so the numbers would change")] if self._classes else []
        )
        if calibration_path and (content := first_calibration(self.all_samples, chain, self.settings)):
            self.settings = replace(self.settings, calibration=content)
            self._files.append((calibration_path, content, "is the calibration of other outputs"))
        self._check_files()
        # A first pass over the inputs may yet change the steps, and so the recipe.
        self._resumption = None if chain.needs_survey else self._checked_outputs()

    @contextlib.contextmanager
    def open(
        self, cluster: str | None, notice: Notice, follow_survey: Follow = drain
    ) -> Iterator["Engine | Cluster | Packer | CocoRun"]:
        """Settle the steps, make the output folders ready, and start an engine for `samples`."""
        samples, settings = self.samples, self.settings
        self.steps = surveyed(self.steps, settings, self.all_samples, cluster, notice, follow_survey)
        resumption = self._resumption or self._checked_outputs()
        prepare_output_folders(samples.output_folders())
        with contextlib.ExitStack() as stack:
            engine: Engine | Cluster | Packer | CocoRun
            if isinstance(samples, PackedSamples) and samples.packs and resumption:
                stack.enter_context(resumption.recording())
                opening = open_packer(
                    self.steps, settings, samples, self.chain.suffixes, cluster, notice, resumption
                )
                engine = stack.enter_context(opening)
            else:
                settings = replace(settings, folders_are_new=are_new(samples.output_folders()))
                engine = stack.enter_context(open_engine(self.steps, settings, samples, cluster, notice))
                if resumption:
                    stack.enter_context(resumption.recording())
                if resumption and self._coco:
                    from gpuproc.engine import coco_files

                    engine = coco_files.CocoRun(engine, self._coco, resumption.recipe, self.chain.is_random)
            self._write_files()
            yield engine

    def _checked_outputs(self) -> Resumption | None:
        if (naming := self._destination) is None:
            return None
        if self.settings.existing == "overwrite" and is_open(self.chain.suffixes) and not naming.is_packed:
            from gpuproc.engine.plan.stale import refuse_stale_outputs

            refuse_stale_outputs(self.all_samples, Chain(self.steps, self.settings.kind), self.settings)
        recipe = recipe_of(
            self.steps,
            _recorded_options(
                self.settings, naming, self._selection, self._classes[1] if self._classes else None
            ),
        )
        if self._coco and self.chain.is_random:
            # A killed run's boxes are drawn again, and the draws go by a sample's place in its shard.
            names = digest_of_names(self.all_samples.relatives)[:12]
            recipe["options"][INPUTS] = f"{names} in {self._shards} shard(s)"
        resumption = Resumption(
            recipe, self.chain, self.settings.existing, naming, self.samples, self.all_samples
        )
        if self._coco and self.settings.existing != "overwrite":
            self._coco.check(recipe)
        return resumption

    def _check_files(self) -> None:
        for path, content, why in self._files if self.settings.existing != "overwrite" else ():
            with contextlib.suppress(OSError):
                if os.path.isfile(path) and Path(path).read_bytes() != content:
                    raise UsageError(
                        f"{path} {why}: give --overwrite to make all the outputs again, or give another -o"
                    )

    def _write_files(self) -> None:
        for path, content, _ in self._files:
            try:
                write_files(
                    [(path, [content])], "overwrite" if self.settings.existing == "overwrite" else "skip"
                )
            except InputError as error:
                raise FatalError(str(error)) from None


def _recorded_options(
    settings: Settings, naming: Destination, selection: Selection, classes: bytes | None
) -> dict[str, Any]:
    """Only what changes the outputs counts: not the device, the workers or the choice of inputs."""
    return {
        "format": None if naming.is_file else naming.extension and naming.extension[1:],
        "name": naming.name,
        "pack": naming.pack,
        "quality": settings.quality,
        "subsampling": settings.subsampling,
        "frame": settings.frame,
        "bands": settings.bands,
        "no_orient": not settings.orient or None,
        "keep_metadata": settings.keep_metadata or None,
        "keep_gps": settings.keep_gps or None,
        "kind": settings.kind,
        "mask_fill": settings.mask_fill,
        "min_visible": None if settings.min_visible == MIN_VISIBLE else settings.min_visible,
        "with": sorted(
            f"{each.text}={each.pairing.field or described_file(each.pairing.location)}"
            for each in selection.members
        )
        or None,
        "classes": classes and f"folders {described_bytes(classes)}",
        "seed": selection.seed,
    }
