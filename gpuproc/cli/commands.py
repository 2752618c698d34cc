"""Commands made from the operations' declarations."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from gpuproc.cli.flags import given_to, parameter_for
from gpuproc.cli.options import BatchOptions, input_argument, shared_options
from gpuproc.cli.terminal import complain, emit, writing_stdout
from gpuproc.core.errors import UsageError
from gpuproc.core.options import Command

if TYPE_CHECKING:
    from gpuproc.ops.interface.request import Place, Request

# The key in a context's `meta` of the chain's later steps, as (command, arguments).
LATER_STEPS = "gpuproc.later_steps"

# The types of this many inputs show what the workers will need.
_FIRST_FILES = 8
_ARCHIVE_ENDINGS = ".tar", ".zip", ".parquet", ".gz", ".tgz", ".bz2", ".tbz2", ".xz", ".txz", ".zst", ".tzst"


class BaseCommand(click.Command):
    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with writing_stdout():  # Click prints --help and --version while it parses.
            return super().make_context(*args, **kwargs)


class OperationCommand(BaseCommand):
    """The command of the operation in the package `folder`. One that reads images is a StepCommand."""

    def __init__(self, name: str, folder: str, declaration: Command) -> None:
        examples = "".join(f"\n  gpuproc {name} {example}" for example in declaration.examples)
        params = [parameter_for(option) for option, _ in declaration.flags()]
        super().__init__(name, params=params, help=declaration.help, epilog=f"\b\nExamples:{examples}")
        self.folder = folder
        self.declaration = declaration

    def invoke(self, ctx: click.Context) -> int:
        arguments = self.declaration.arguments(given_to(ctx))
        for line in import_module(f"{self.folder}.command").run(complain, **arguments):
            emit(line)
        return 0


class StepCommand(OperationCommand):
    """A batch command, which can be a step of a chain."""

    def __init__(self, name: str, folder: str, declaration: Command) -> None:
        super().__init__(name, folder, declaration)
        self._sections = {"Options": list(self.params), **shared_options(declaration.writes)}
        self.params = [input_argument(), *(item for section in self._sections.values() for item in section)]

    def invoke(self, ctx: click.Context) -> int:
        """Run the chain that this command starts."""
        started = time.perf_counter()
        chain = [(self, ctx)]
        for command, arguments in ctx.meta.get(LATER_STEPS, ()):
            chain.append((command, command.make_context(command.name, arguments, ctx.parent)))
        options = BatchOptions.given_to(ctx)
        with _head_start(options, [command.folder for command, _ in chain]):
            return self._run(chain, options, started)

    @staticmethod
    def _run(
        chain: "Sequence[tuple[StepCommand, click.Context]]", options: BatchOptions, started: float
    ) -> int:
        from gpuproc.cli.batch import destination_of, run_batch
        from gpuproc.ops.interface.request import Place

        destination = destination_of(options)
        is_selective = options.frame is not None or options.bands is not None
        requests: list[Request] = []
        for command, context in chain:
            is_last = len(requests) == len(chain) - 1
            extension = destination.extension if destination and is_last else None
            earlier = tuple(request.step for request in requests)
            place = Place(is_last, extension, options.json, destination, is_selective, options.kind, earlier)
            requests.append(command.request(place, context))
        return run_batch(requests, destination, options, started)

    def request(self, place: "Place", ctx: click.Context) -> "Request":
        """Ask the operation's command.py. If it has none, the options go straight to its step."""
        from gpuproc.ops.interface.request import Request

        arguments = self.declaration.arguments(given_to(ctx))
        if find_spec(f"{self.folder}.command"):
            return import_module(f"{self.folder}.command").request(place, **arguments)
        module = import_module(f"{self.folder}.step").__name__
        kinds: list[type] = self.declaration.options.__subclasses__()
        (step,) = (kind for kind in kinds if kind.__module__ == module)
        return Request(step(**arguments))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in self._sections.items():
            if title == "Running" and (help_option := self.get_help_option(ctx)):
                section = [*section, help_option]
            if records := [record for option in section if (record := option.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=26)


@contextlib.contextmanager
def _head_start(options: BatchOptions, folders: Sequence[str]) -> Iterator[None]:
    """Start what can run during the imports: the archive index, the fork server and CUDA."""
    from gpuproc.cuda.probe import warm_up
    from gpuproc.engine.workers.early_fork import fork_ahead
    from gpuproc.io.archives.early_index import index_early
    from gpuproc.io.find.first_look import input_files

    index_early(options.inputs)
    if options.cluster is not None or options.dry_run:
        yield
        return
    gpu = _gpu_to_start(options)
    modules = [f"{folder}.cpu" for folder in folders] if gpu is None else []
    files = list(itertools.islice(input_files(options.inputs, options.recursive), _FIRST_FILES))
    if any(file.lower().endswith(".parquet") for file in files):
        modules += ["pyarrow.parquet", "gpuproc.io.sources.cells"]  # Once, and not in each worker.
    with contextlib.nullcontext() if _is_one_image(options, files) else fork_ahead(modules, gpu is None):
        if gpu is not None:
            warm_up(*gpu)  # After the fork, because CUDA starts threads.
        yield


def _is_one_image(options: BatchOptions, files: list[str]) -> bool:
    """True if a thread will do, because there is no other file to protect from a crash.

    For one small file, that takes 9 per cent less CPU time than a worker process (0.35 s against 0.38 s).
    """
    if options.files_from is not None or options.frame == "all":
        return False
    return len(files) == 1 and not files[0].lower().endswith(_ARCHIVE_ENDINGS)


def _gpu_to_start(options: BatchOptions) -> tuple[int, bool] | None:
    """If the run asks for CUDA or looks large enough for it: the GPU's index, and whether it looks short."""
    from gpuproc.cuda.probe import has_driver, parse_device
    from gpuproc.io.find.first_look import CUDA_SECONDS, seconds_to_gain, seconds_to_gain_on_list

    with contextlib.suppress(UsageError):  # Reported later, with the other settings.
        kind, index = parse_device(options.device)
        if kind == "cpu":
            return None
        writes = options.output is not None
        gain = seconds_to_gain(options.inputs, options.recursive, writes)
        if options.files_from is not None:
            gain += seconds_to_gain_on_list(options.files_from, options.null, options.recursive, writes)
        # For "cuda", the driver is loaded by the thread that warms CUDA up, beside the imports.
        if kind == "cuda" or ((options.memory is not None or gain > CUDA_SECONDS) and has_driver()):
            return index or 0, math.isfinite(gain)
    return None


def command_for(name: str, folder: str) -> OperationCommand:
    declaration: Command = import_module(f"{folder}.options").COMMAND
    return (StepCommand if declaration.chains else OperationCommand)(name, folder, declaration)
