"""Options that several subcommands share, and the one way in which results are printed."""

import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated

import typer

from nmtkit.errors import InputError, NmtkitError, suggest

Device = Annotated[
    str | None, typer.Option(metavar="D", help="cpu, cuda or cuda:N. By default CUDA, where there is one.")
]
ModelPath = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="A model folder, checkpoint or run. By default NMTKIT_MODEL, else the newest run."
    ),
]
Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="Folders that `train` wrote.")]
Threads = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="CPU threads for each worker. By default they share all cores."),
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The encoding of input with no byte order mark, if not UTF-8."),
]
Temperature = Annotated[
    float | None, typer.Option(metavar="T", help="Below 1 is tamer, and 0 always takes the likeliest token.")
]
TopK = Annotated[int | None, typer.Option(metavar="K", help="Draw from the K likeliest tokens.")]
TopP = Annotated[
    float | None,
    typer.Option(metavar="P", help="Draw from the fewest tokens that have this much probability."),
]
Seed = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="The same seed gives the same text. By default a new one."),
]


def as_flag(keyword: str) -> str:
    return keyword and "--" + keyword.replace("_", "-")


def check_choice(flag: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{flag}: there is no {value!r}. {suggest(value, choices)}")


def print_lines(lines: Iterable[str]) -> None:
    """Write to standard output now, in UTF-8 whatever the locale."""
    try:
        sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # the reader has all it wants
            raise typer.Exit from None
        raise NmtkitError(f"Cannot write to standard output: {error.strerror}.") from None
