"""A batch command from start to end: plan, run, report."""

import contextlib
import gc
import itertools
import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from gpuproc.cli.options import BatchOptions
from gpuproc.cli.report import Report, json_record
from gpuproc.cli.tables import Tables
from gpuproc.cli.terminal import complain, emit
from gpuproc.codecs import READABLE_EXTENSIONS, format_for
from gpuproc.codecs.registry import is_known_extension
from gpuproc.core.errors import Cause, InputError, UsageError
from gpuproc.core.names import finder, is_open
from gpuproc.cuda import compiler
from gpuproc.engine.packing import PackStatuses
from gpuproc.engine.plan.planning import Destination, Selection, seed_for
from gpuproc.engine.planned import PlannedRun
from gpuproc.engine.results import FAILED, OK, SKIPPED, Details, Result, results_of
from gpuproc.engine.settings import Settings
from gpuproc.io.find.lists import doubt_about, parse_list
from gpuproc.io.output.writing import check_existing, write_files
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.interface.request import Request
from gpuproc.ops.step import Step, Total
from gpuproc.samples.packs import PackedSamples
from gpuproc.samples.requests import member_requests
from gpuproc.samples.table import Samples, all_outputs_of, refusal_of, repeats_names, suffixes_of

COMPILING = "compiling kernels for this GPU, which takes a few seconds; later runs find them cached"


def destination_of(options: BatchOptions) -> Destination | None:
    if options.output is None:
        return None
    return Destination(options.output, options.format, options.name, options.pack)


def run_batch(
    requests: Sequence[Request], destination: Destination | None, options: BatchOptions, started: float
) -> int:
    """The exit status: 0, or 1 if a file failed."""
    planned = _plan(requests, destination, options)
    samples, unpaired = planned.samples, planned.unpaired
    tables = Tables(requests, options.json)
    has_windows = is_open(planned.chain.suffixes) and any(role.window for role in samples.roles or ())
    report = Report(options, tables, has_windows)
    ending = None
    if tables.waits_for_the_end:
        from gpuproc.cli.ending import Ending

        ending = Ending(requests, planned, options, report)
    if options.dry_run:
        _list_plan(samples, planned.chain.suffixes, options)
        for result in unpaired:
            complain(f"{result.input}: {result.error}")
        return 0
    total = samples.inputs + len(unpaired.samples)
    files = (
        len({each.label for each in samples.members() if each.role.is_input})
        if has_windows
        else samples.inputs
    )
    if ending:
        ending.prepare()
    compiler.on_compiling[:] = [partial(report.notice, COMPILING)]
    for notice in *(request.notice for request in requests), destination and destination.notice:
        if notice:
            report.notice(notice)
    follow_survey = partial(report.follow_survey, total=len(planned.all_samples))
    with contextlib.ExitStack() as opened:
        engine = opened.enter_context(planned.open(options.cluster, report.notice, follow_survey))
        for step, request in zip(planned.steps, requests, strict=True):
            if step is not request.step and step.notice:
                report.notice(step.notice)
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        is_good = _write_figures(requests, planned.steps, planned.settings, options)
        # The closing line is printed however the run ends, unless stdout is closed (as after `head`).
        with contextlib.ExitStack() as closing:
            closing.callback(
                lambda: report.close(
                    files + len(unpaired.samples),
                    time.perf_counter() - started,
                    engine.device,
                    engine.stats,
                    planned.passed_over,
                )
            )
            try:
                with contextlib.closing(engine.run(samples)) as results:
                    run = itertools.chain(results, [unpaired])
                    report.follow(ending.watch(run) if ending else run, total)
                for summary in engine.summaries:
                    if isinstance(summary, Total):
                        summary.expect(len(planned.all_samples) + len(unpaired.samples))
                if ending:
                    opened.close()  # The conclusion needs the memory.
                    is_good &= ending.conclude(engine.summaries, tables)
                else:
                    tables.finish(engine.summaries)
            except BrokenPipeError:
                closing.pop_all()
                raise
    return 0 if is_good and not report.counts["failed"] else 1


def _plan(requests: Sequence[Request], destination: Destination | None, options: BatchOptions) -> PlannedRun:
    steps = [request.step for request in requests]
    conclusions = [request.conclusion for request in requests if request.conclusion]
    concluded = [path for each in conclusions for path in each.writes]
    _check_output_options(Chain(steps, options.kind), options, bool(concluded))
    for given in options.members:
        if "=" not in given:
            raise UsageError(f"--with takes KIND=SOURCE, such as mask=masks or copy=.txt; got {given}")
    selection = Selection(
        options.recursive,
        options.include,
        listed=() if options.files_from is None else _read_list(options.files_from, options.null),
        all_frames=options.frame == "all",
        members=member_requests([given.partition("=")[::2] for given in options.members]),
        classes=options.classes is not None,
        seed=seed_for(options.shuffle, options.seed),
    )
    lists = [] if options.files_from in (None, "-") else [str(options.files_from)]
    read = [*lists, *(path for each in conclusions for path in each.reads)]
    figures = [request.figure for request in requests if request.figure]
    drawn = [figure.path for figure in figures]
    planned = PlannedRun(
        options.inputs,
        steps,
        _settings(options),
        destination,
        selection,
        options.shard,
        read,
        [*drawn, *concluded],
    )
    for figure in figures:
        figure.check(len(planned.all_samples))
    if options.quality or options.subsampling:
        _check_lossy_options(planned.all_samples, drawn, options)
    return planned


def _settings(options: BatchOptions) -> Settings:
    return Settings(
        device=options.device,
        workers=options.workers,
        memory=options.memory,
        codec=options.codec,
        max_pixels=options.max_pixels,
        quality=options.quality,
        subsampling=options.subsampling,
        existing=options.existing,
        fail_fast=options.fail_fast,
        frame=options.frame,
        bands=options.bands,
        orient=not options.no_orient,
        strict=options.strict,
        keep_metadata=options.keep_metadata,
        keep_gps=options.keep_gps,
        kind=options.kind,
        mask_fill=options.mask_fill,
        min_visible=options.min_visible,
        reports_transforms=options.json,
    )


def _check_lossy_options(samples: Samples, drawn: list[str], options: BatchOptions) -> None:
    outputs: Iterable[str | None] = samples.outputs or ()
    if samples.roles or samples.entries:
        outputs = [each.output for each in samples.members() if not (each.role.kind or each.refusal)]
    extensions = {path[path.rfind(".") :].lower() for path in itertools.chain(outputs, drawn) if path}
    # A run whose every input is refused has its own causes to report. An unknown name may be any format's.
    if not extensions or not all(map(is_known_extension, extensions)):
        return
    formats = list(map(format_for, extensions))
    if options.quality and not any(format.has_quality for format in formats):
        raise UsageError(
            "--quality is for JPEG and other lossy formats, and no output is one: give --format jpg"
        )
    if options.subsampling and not any(format.has_subsampling for format in formats):
        raise UsageError("--subsampling is for JPEG, AVIF and HEIF, and no output is one: give --format jpg")


def _check_output_options(chain: Chain, options: BatchOptions, has_own_files: bool) -> None:
    names = "output", "format", "name", "pack", "quality", "subsampling", "classes"
    if options.output is not None and chain.makes_images:
        return
    if chain.ends_in_images or (chain.makes_images and any(getattr(options, name) for name in names)):
        raise UsageError("say where the outputs go: -o FOLDER, or -o FILE for one input")
    if (
        (options.existing != "fail" and not has_own_files)
        or options.keep_metadata
        or any(getattr(options, name) is not None for name in names)
    ):
        raise UsageError(
            f"{chain.steps[-1].name} prints its results and writes no files:"
            " leave out -o and the options for it"
        )


def _read_list(path: str, nul_separated: bool) -> list[str]:
    try:
        if path == "-":
            data = sys.stdin.buffer.read() if sys.stdin else b""
        else:
            with open(path, "rb") as file:
                data = file.read()
    except OSError as error:
        raise UsageError(f"--files-from {path}: {error.strerror}") from error
    names = parse_list(data, nul_separated)
    if doubt := doubt_about(names):
        complain(f"--files-from {path}: {doubt}")
    return names


def _write_figures(
    requests: Sequence[Request], steps: Sequence[Step], settings: Settings, options: BatchOptions
) -> bool:
    """Return False if one failed. Of several shards only the first writes them."""
    written = True
    for request, step in zip(requests, steps, strict=True):
        if (figure := request.figure) and (options.shard is None or options.shard[0] == 0):
            try:
                picture = figure.draw(step)
                if not check_existing([figure.path], settings.existing):
                    encoded = format_for(figure.path).encoded(picture, settings.write_options)
                    write_files([(figure.path, encoded)], settings.existing)
            except InputError as error:
                complain(f"{figure.flag}: {error}")
                written = False
    return written


def _list_plan(samples: Samples, suffixes: tuple[str, ...], options: BatchOptions) -> None:
    failures = 0
    for result in _foreseen(samples, suffixes, options.existing):
        failures += result.status == "failed"
        if options.json:
            emit(json.dumps(json_record(replace(result, window=None))))
        else:
            remark = {"ok": "", "skipped": " (skipped)", "failed": f" (fails: {result.error})"}[result.status]
            outputs = f" -> {', '.join(result.outputs)}" if result.outputs else ""
            emit(result.label + outputs + remark)
    if failures and not options.quiet:
        complain(f"{failures:,} of these would fail")


def _foreseen(samples: Samples, suffixes: tuple[str, ...], existing: str) -> Iterator[Result]:
    if isinstance(samples, PackedSamples):
        yield from PackStatuses(samples, suffixes, existing).foreseen()
        return
    found = finder()
    for sample in itertools.filterfalse(repeats_names, samples):
        paths = found(all_outputs_of(sample, suffixes))
        own = Details(suffixes=suffixes_of(sample, suffixes, paths))
        try:
            if refusal := refusal_of(sample):
                raise Cause.of(refusal).error
            is_skipped = check_existing(paths, existing, READABLE_EXTENSIONS)
            yield from results_of(sample, suffixes, SKIPPED if is_skipped else OK, own)
        except InputError as error:
            planned = results_of(sample, suffixes, OK, own)
            for result, named in zip(
                results_of(sample, suffixes, FAILED, Details(Cause.of(error))), planned, strict=True
            ):
                yield result if refusal else replace(result, outputs=named.outputs)
