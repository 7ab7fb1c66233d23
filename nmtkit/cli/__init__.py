"""The command line. A subcommand imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from nmtkit import __version__
from nmtkit.cli.average import average_checkpoints
from nmtkit.cli.common import as_flag
from nmtkit.cli.compare import compare
from nmtkit.cli.generate import generate
from nmtkit.cli.info import info
from nmtkit.cli.interop import ctranslate2, marian
from nmtkit.cli.plot import attention, curves
from nmtkit.cli.prepare import prepare
from nmtkit.cli.score import score
from nmtkit.cli.train import train
from nmtkit.cli.translate import translate
from nmtkit.errors import NmtkitError, Stopped, from_os_error, naming_options
from nmtkit.system.log import log_to_stderr, logger

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (prepare, train, translate, generate, score, average_checkpoints, compare, info):
    app.command(short_help=command.__doc__)(command)
for name, purpose, members in (
    ("plot", "Draw training curves, or attention.", (curves, attention)),
    ("import", "Take in a model that another tool trained.", (marian,)),
    ("export", "Write a model for another tool to run.", (ctranslate2,)),
):
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help=purpose)
    app.add_typer(group, name=name)
    for member in members:
        group.command(short_help=member.__doc__)(member)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nmtkit {__version__}")
        raise typer.Exit


@app.callback()
def _nmtkit(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Neural machine translation, from raw text to scores."""


def main() -> None:
    # Importing torch makes many objects that never die. Collecting among them only slows starting and
    # ending. `resume_garbage_collection` ends this pause once the imports are done.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    log_to_stderr()
    try:
        try:
            with naming_options(as_flag):
                app(prog_name="nmtkit")
        except OSError as error:
            raise from_os_error(error) from None
        except MemoryError:
            raise NmtkitError("There is too little memory for this command.") from None
    except NmtkitError as error:
        (logger.info if isinstance(error, Stopped) else logger.error)(str(error))
        sys.exit(error.exit_status)
