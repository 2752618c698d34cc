"""Splitting a command line into steps at each `+`."""

import click

from gpuproc.cli.commands import LATER_STEPS, BaseCommand, StepCommand


class ChainGroup(BaseCommand, click.Group):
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
        ctx.meta[LATER_STEPS] = [(self.commands[name], rest) for name, *rest in pieces[1:]]
        return super().parse_args(ctx, pieces[0])

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)
