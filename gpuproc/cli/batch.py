"""A batch command from start to end: plan, run, report."""

import contextlib
import gc
import itertools
import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial

from gpuproc.cli.options import BatchOptions
from gpuproc.cli.report import Report, json_record
from gpuproc.cli.terminal import complain, emit
from gpuproc.codecs import format_for
from gpuproc.core.errors import Cause, InputError, UsageError
from gpuproc.cuda import compiler
from gpuproc.engine.packing import PackStatuses, open_run
from gpuproc.engine.plan.chain import check_chain
from gpuproc.engine.plan.lacking import lacking
from gpuproc.engine.plan.planning import Destination, keeps_types, plan
from gpuproc.engine.plan.resuming import resuming
from gpuproc.engine.results import Result, failure
from gpuproc.engine.running import surveyed
from gpuproc.engine.settings import Settings
from gpuproc.io.find.lists import doubt_about, parse_list
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.jobs import Jobs
from gpuproc.io.output.writing import check_existing, write_files
from gpuproc.io.packs import PackedJobs
from gpuproc.io.shard import take_shard
from gpuproc.ops.interface.request import Request
from gpuproc.ops.step import Step, Total

COMPILING = "compiling kernels for this GPU, which takes a few seconds; later runs find them cached"


def destination_of(options: BatchOptions) -> Destination | None:
    if options.output is None:
        return None
    return Destination(options.output, options.format, options.name, options.pack)


def run_batch(
    requests: Sequence[Request], destination: Destination | None, options: BatchOptions, started: float
) -> int:
    """The exit status: 0, or 1 if a file failed."""
    passed_over = PassedOver()
    all_jobs = _plan(requests, destination, options, passed_over)
    jobs = all_jobs if options.shard is None else take_shard(all_jobs, *options.shard)
    steps, last = [request.step for request in requests], requests[-1]
    absent = lacking(steps, all_jobs)
    total = len(jobs) + len(absent.jobs)
    settings = Settings(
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
        keeps_types=keeps_types(steps, destination),
    )
    resume = None if destination is None else resuming(steps, settings, destination, jobs, all_jobs)
    if options.dry_run:
        _list_plan(jobs, last.step.suffixes, options)
        for result in absent:
            complain(f"{result.input}: {result.error}")
        return 0
    report = Report(options, last.table)
    compiler.on_compiling[:] = [partial(report.notice, COMPILING)]
    for notice in last.notice, destination and destination.notice:
        if notice:
            report.notice(notice)
    follow = partial(report.follow_survey, total=len(all_jobs))
    settled = surveyed(steps, settings, all_jobs, options.cluster, report.notice, follow)
    for step, before in zip(settled, steps, strict=True):
        if step is not before and step.notice:
            report.notice(step.notice)
    steps = settled
    with open_run(steps, settings, jobs, options.cluster, report.notice, resume and resume(steps)) as engine:
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        figures_written = _write_figures(requests, steps, settings, options)
        # The closing line is printed however the run ends, unless stdout is closed (as after `head`).
        with contextlib.ExitStack() as ending:
            ending.callback(
                lambda: report.close(
                    total, time.perf_counter() - started, engine.device, engine.stats, passed_over
                )
            )
            try:
                with contextlib.closing(engine.run(jobs)) as results:
                    report.follow(itertools.chain(results, [absent]), total)
                if isinstance(engine.summary, Total):
                    engine.summary.expect(len(all_jobs) + len(absent.jobs))
                report.summarize(engine.summary)
            except BrokenPipeError:
                ending.pop_all()
                raise
    return 0 if figures_written and not report.counts["failed"] else 1


def _plan(
    requests: Sequence[Request],
    destination: Destination | None,
    options: BatchOptions,
    passed_over: PassedOver,
) -> Jobs:
    steps = [request.step for request in requests]
    check_chain(steps)
    _check_output_options(steps[-1], options)
    lists = [] if options.files_from in (None, "-") else [str(options.files_from)]
    figures = [request.figure for request in requests if request.figure]
    drawn = [figure.path for figure in figures]
    jobs = plan(
        options.inputs,
        steps,
        destination,
        recursive=options.recursive,
        include=options.include,
        listed=() if options.files_from is None else _read_list(options.files_from, options.null),
        also_read=lists,
        also_written=drawn,
        passed_over=passed_over,
        all_frames=options.frame == "all",
    )
    for figure in figures:
        figure.check(len(jobs))
    # A run whose every input is refused has its own causes to tell.
    if (options.quality or options.subsampling) and any(jobs.image_outputs()):
        extensions = (os.path.splitext(path)[1] for path in itertools.chain(drawn, jobs.image_outputs()))
        formats = [format_for(extension) for extension in set(extensions) if extension]
        if options.quality and not any(format.has_quality for format in formats):
            raise UsageError(
                "--quality is for JPEG and other lossy formats, and no output is one: give --format jpg"
            )
        if options.subsampling and not any(format.name in ("jpeg", "avif", "heif") for format in formats):
            raise UsageError(
                "--subsampling is for JPEG, AVIF and HEIF, and no output is one: give --format jpg"
            )
    return jobs


def _check_output_options(last: Step, options: BatchOptions) -> None:
    if last.suffixes:
        if options.output is None:
            raise UsageError("say where the outputs go: -o FOLDER, or -o FILE for one input")
    elif (
        options.existing != "fail"
        or options.keep_metadata
        or any(
            getattr(options, name) is not None
            for name in ("output", "format", "name", "pack", "quality", "subsampling")
        )
    ):
        command = type(last).__name__.lower()
        raise UsageError(
            f"{command} prints its results and writes no files: leave out -o and the options for it"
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


def _list_plan(jobs: Jobs, suffixes: tuple[str, ...], options: BatchOptions) -> None:
    for result in _foreseen(jobs, suffixes, options.existing):
        if options.json:
            emit(json.dumps(json_record(result)))
        else:
            remark = {"ok": "", "skipped": " (skipped)", "failed": f" (fails: {result.error})"}[result.status]
            emit(result.label + f" -> {', '.join(result.outputs)}" * bool(result.outputs) + remark)


def _foreseen(jobs: Jobs, suffixes: tuple[str, ...], existing: str) -> Iterator[Result]:
    if isinstance(jobs, PackedJobs):
        yield from PackStatuses(jobs, suffixes, existing).foreseen()
        return
    for job in jobs:
        outputs = job.outputs(suffixes)
        try:
            if job.refusal is not None:
                raise Cause.of(job.refusal).error
            is_skipped = check_existing(outputs, existing)
            yield Result(job.path, "skipped" if is_skipped else "ok", outputs, frame=job.frame)
        except InputError as error:
            yield failure(job, Cause.of(error), outputs)
