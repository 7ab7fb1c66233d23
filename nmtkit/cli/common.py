"""Options that several subcommands share, and the one way in which results are printed."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from nmtkit.errors import NmtkitError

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
