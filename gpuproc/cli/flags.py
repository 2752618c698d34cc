"""Making click's parameters from declared options."""

from typing import Any

import click

from gpuproc.cli.values import PATH, Parsed
from gpuproc.core.options import REQUIRED, Option


def parameter_for(option: Option) -> click.Parameter:
    """Make a parameter without a default, so that a command can tell which flags were given."""
    if option.positional:
        return click.Argument([option.name], type=_type_of(option), metavar=option.metavar)
    names = [*filter(None, [option.short]), option.flag]
    if option.kind is bool:
        return click.Option(names, is_flag=True, help=option.description)
    return click.Option(
        names,
        type=_type_of(option),
        metavar=option.metavar or (f"[{'|'.join(option.choices)}]" if option.choices else None),
        required=option.default is REQUIRED,
        multiple=option.repeats,
        help=option.description,
        shell_complete=(lambda _, __, word: [name for name in option.choices if name.startswith(word)])
        if option.choices
        else None,
    )


def given_to(context: click.Context) -> dict[str, Any]:
    return {name: value for name, value in context.params.items() if value is not None and value is not False}


def _type_of(option: Option) -> Any:
    if option.syntax:
        return Parsed(*option.syntax)
    if option.is_path:
        return PATH
    if option.choices and not option.open_choices:
        return click.Choice(option.choices)
    if option.kind is int and option.bounds:
        return click.IntRange(option.minimum, option.maximum)  # type: ignore[arg-type]
    return option.kind
