"""Commands as steps: splitting a command line at each `+`, and what a step's command hands back."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from gpuproc.cli.options import BatchOptions, input_argument, shared_options
from gpuproc.core.errors import UsageError

if TYPE_CHECKING:
    from gpuproc.ops.base import Step
    from gpuproc.stereo.encoding import Encoding

_LATER_STEPS = "gpuproc.later_steps"


@dataclass(frozen=True, slots=True)
class Request:
    """An operation, and what its command asks of the run beyond that.

    `encoding` is that of its result, if it is known to be a disparity map. `makes` names a result that
    cannot be one; depth can be stored and coloured as one.
    """

    op: "Step"
    encoding: "Encoding | str | None" = None
    makes: str | None = None
    makes_depth: bool = False
    notice: str | None = None
    reads: tuple[str, ...] = ()
    csv: bool = False
    summary: bool = False
    batch_range: bool = False
    legend: str | None = None


@dataclass(frozen=True, slots=True)
class Place:
    """Where a step stands: after which, whether its result is written, and as what type if the user said."""

    earlier: tuple[Request, ...]
    is_last: bool
    extension: str | None

    @property
    def encoding(self) -> "Encoding | str | None":
        """That of the step's input, where the step before knows it."""
        return self.earlier[-1].encoding if self.earlier else None

    def require_disparity(self, command: str) -> None:
        for step in self.earlier:
            if step.makes:
                raise UsageError(f"{command} needs disparities, and an earlier step has made {step.makes}")


class ChainGroup(click.Group):
    """Click's own chaining cannot take a variable number of inputs, so the line is cut up first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        pieces: list[list[str]] = [[]]
        for argument in args:
            if argument == "+":
                pieces.append([])
            else:
                pieces[-1].append(argument)
        if ctx.resilient_parsing:  # The shell is completing a word of the last step.
            return super().parse_args(ctx, pieces[-1])
        own = [name for option in self.get_params(ctx) for name in option.opts]
        if args and args[0].startswith("-") and args[0] not in own and self.commands.keys() & args:
            ctx.fail(f"the command comes first, and {args[0]} after it")
        if len(pieces) > 1:
            for piece in pieces:
                if not piece or not isinstance(self.commands.get(piece[0]), StepCommand):
                    steps = [
                        name for name, command in self.commands.items() if isinstance(command, StepCommand)
                    ]
                    found = f"; got {piece[0]}" if piece else ""
                    ctx.fail(f"each side of a + starts with one of {', '.join(steps)}{found}")
        ctx.meta[_LATER_STEPS] = [(self.commands[name], rest) for name, *rest in pieces[1:]]
        return super().parse_args(ctx, pieces[0])

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class StepCommand(click.Command):
    """A batch command. Its callback takes a Place and its own options, and returns a Request."""

    callback: Callable[..., Request]

    def __init__(self, *args: Any, writes: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sections = {"Options": list(self.params), **shared_options(writes)}
        self.params = [input_argument(), *(item for section in self._sections.values() for item in section)]

    def invoke(self, ctx: click.Context) -> int:
        """Run the chain that this command starts."""
        started = time.perf_counter()
        contexts = [ctx]
        for command, arguments in ctx.meta.get(_LATER_STEPS, ()):
            contexts.append(command.make_context(command.name, arguments, ctx.parent))
        options = BatchOptions.given_to(ctx)
        if options.cluster is None and not options.dry_run:
            from gpuproc.cuda.probe import warm_up

            warm_up(options.device)  # CUDA starts while NumPy is imported and the inputs are found.

        from gpuproc.cli.batch import destination_of, run_batch

        destination = destination_of(options)
        steps: list[Request] = []
        for context in contexts:
            assert isinstance(context.command, StepCommand)
            is_last = context is contexts[-1]
            place = Place(tuple(steps), is_last, destination.extension if destination and is_last else None)
            steps.append(context.command.callback(place, **context.params))
        return run_batch(steps, destination, options, started)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in self._sections.items():
            if title == "Running" and (help_option := self.get_help_option(ctx)):
                section = [*section, help_option]
            if records := [record for option in section if (record := option.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=26)
