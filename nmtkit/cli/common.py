"""Options that several subcommands share, and the function that prints all results."""

import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from nmtkit.errors import InputError, NmtkitError, suggest

_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")

Device = Annotated[
    str | None, typer.Option(metavar="D", help="cpu, cuda or cuda:N. Default: a GPU if there is one.")
]
ModelPath = Annotated[
    str | None,
    typer.Option(
        metavar="DIR|NAME",
        help="A model folder, checkpoint, run, or name on the Hugging Face hub. "
        "Default: NMTKIT_MODEL, or else the newest finished run.",
    ),
]
Langs = Annotated[
    str | None,
    typer.Option(metavar="A-B", help="The direction, such as en-de. A model with only one needs none."),
]
Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders that `nmtkit train` wrote.")]
Threads = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="CPU threads for each worker. Default: the workers share all cores."
    ),
]
Force = Annotated[
    bool,
    typer.Option("--force", help="Replace an output that has been edited, or that nmtkit did not write."),
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The input's encoding, such as cp1252. Default: UTF-8."),
]
Temperature = Annotated[
    float | None,
    typer.Option(
        metavar="T", help="The sampling temperature. 0 always takes the likeliest token. Default: 1."
    ),
]
TopK = Annotated[int | None, typer.Option(metavar="K", help="Sample only from the K likeliest tokens.")]
TopP = Annotated[
    float | None,
    typer.Option(metavar="P", help="Sample only from the likeliest tokens whose probabilities add up to P."),
]
Seed = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="The seed for sampling. The same seed gives the same text. Default: random."
    ),
]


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


def as_flag(keyword: str) -> str:
    """The flag for a Python keyword: `vocab_size` gives `--vocab-size`."""
    if not keyword:
        return ""
    return "--" + keyword.replace("_", "-")


def check_choice(flag: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{flag}: there is no {value!r}. {suggest(value, choices)}")


def format_alignment(alignment: list[tuple[int, int]]) -> str:
    return " ".join(f"{source}-{target}" for source, target in alignment)


def print_lines(lines: Iterable[str]) -> None:
    """Write to standard output now, in UTF-8 whatever the locale."""
    print_bytes("".join(f"{line}\n" for line in lines).encode(errors="replace"))


def print_bytes(content: bytes) -> None:
    if sys.stdout is None:
        raise NmtkitError("Cannot write to standard output: it is closed.")
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has closed the pipe
            raise typer.Exit from None
        raise NmtkitError(f"Cannot write to standard output: {error.strerror}.") from None
