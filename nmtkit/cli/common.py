"""The options that several subcommands share, and how their flags are named and checked."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from nmtkit.errors import InputError, suggest
from nmtkit.translation.options import DEFAULTS, FLAGS, TranslateOptions

_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")


def as_flag(keyword: str) -> str:
    """The flag for a Python keyword: `vocab_size` gives `--vocab-size`."""
    return keyword and "--" + keyword.replace("_", "-")


def _flag(name: str) -> Any:
    """The flag for one of the options of translating. A switch that is on by default can be turned off."""
    metavar, help, minimum, _ = FLAGS[name]
    flag = as_flag(name) + (f"/{as_flag(f'no_{name}')}" if getattr(DEFAULTS, name) is True else "")
    return typer.Option(flag, metavar=metavar, help=help, min=minimum)


def with_flags(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options of translating, which it receives in its `**flags`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        *parameters, _ = inspect.signature(command).parameters.values()
        for name in names:
            declared = TranslateOptions.__annotations__[name]
            kind: Any = declared if declared in (bool, int, int | None, float | None) else str | None
            parameters.append(
                inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=getattr(DEFAULTS, name),
                    annotation=Annotated[kind, _flag(name)],
                )
            )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate


Device = Annotated[str | None, _flag("device")]
Encoding = Annotated[str | None, _flag("encoding")]
Force = Annotated[bool, _flag("force")]
Langs = Annotated[str | None, _flag("langs")]
Seed = Annotated[int | None, _flag("seed")]
Temperature = Annotated[float | None, _flag("temperature")]
Threads = Annotated[int | None, _flag("threads")]
TopK = Annotated[int | None, _flag("top_k")]
TopP = Annotated[float | None, _flag("top_p")]
ModelPath = Annotated[
    str | None,
    typer.Option(
        metavar="DIR|NAME",
        help="A model folder, checkpoint, run, or name on the Hugging Face hub. "
        "Default: NMTKIT_MODEL, or else the newest finished run.",
    ),
]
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


def check_choice(flag: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{flag}: there is no {value!r}. {suggest(value, choices)}")
