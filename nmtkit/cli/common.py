"""The options that several subcommands share, and how their flags are named and checked."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Mapping
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from nmtkit.errors import InputError
from nmtkit.translation.options import FLAGS, Flag

_NOT_TEXT = (bool, bool | None, int, int | None, float, float | None)
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")


def as_flag(keyword: str) -> str:
    """The flag for a Python keyword: `vocab_size` gives `--vocab-size`."""
    return keyword and "--" + keyword.replace("_", "-")


def _option(name: str, flag: Flag) -> Any:
    """A switch that is on by default can be turned off, and one with no default can be set either way."""
    negation = f"/{as_flag(f'no_{name}')}" if flag.default is True or flag.type == bool | None else ""
    return typer.Option(as_flag(name) + negation, metavar=flag.metavar, help=flag.help, min=flag.minimum)


def with_flags(
    flags: Mapping[str, Flag], *names: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the named flags, or else all of them. It receives them in its `**flags`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        *parameters, _ = inspect.signature(command).parameters.values()
        for name in names or flags:
            flag = flags[name]
            annotation = Annotated[flag.type if flag.type in _NOT_TEXT else str, _option(name, flag)]  # type: ignore[valid-type]
            parameters.append(
                Parameter(name, Parameter.KEYWORD_ONLY, default=flag.default, annotation=annotation)
            )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def model_option(help: str = "Default: NMTKIT_MODEL, or else the newest finished run.") -> Any:
    what = "A model folder, checkpoint, run, or name on the Hugging Face hub."
    return typer.Option(metavar="DIR|NAME", help=f"{what} {help}")


Device = Annotated[str | None, _option("device", FLAGS["device"])]
Encoding = Annotated[str | None, _option("encoding", FLAGS["encoding"])]
Force = Annotated[bool, _option("force", FLAGS["force"])]
Langs = Annotated[str | None, _option("langs", FLAGS["langs"])]
Threads = Annotated[int | None, _option("threads", FLAGS["threads"])]
ModelPath = Annotated[str | None, model_option()]
Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders that `nmtkit train` wrote.")]


class StrictCommand(TyperCommand):
    """Refuses an option that is given twice and holds one name or path, since the first would be ignored.

    A number may be repeated. The last one counts, so that a script can override a default of its own.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            values, _, given = self.make_parser(ctx).parse_args(args=list(args))
            for parameter, count in Counter(given).items():
                last = values.get(str(parameter.name))
                if count > 1 and isinstance(last, str) and not _NUMBER.fullmatch(last):
                    raise InputError(f"{parameter.opts[0]} is given {count} times, and takes one value.")
        return super().parse_args(ctx, args)
