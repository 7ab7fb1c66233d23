"""The command line. A subcommand imports what it needs when it runs, so that `--help` is instant."""

import atexit
import copy
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from nmtkit import __version__
from nmtkit.cli.align import align
from nmtkit.cli.average import average_checkpoints
from nmtkit.cli.clean import clean
from nmtkit.cli.common import StrictCommand, as_flag
from nmtkit.cli.compare import compare
from nmtkit.cli.convert import ctranslate2, fairseq, huggingface, marian
from nmtkit.cli.distill import distill
from nmtkit.cli.examples import epilog
from nmtkit.cli.generate import generate
from nmtkit.cli.info import info
from nmtkit.cli.plot import attention, curves
from nmtkit.cli.prepare import prepare
from nmtkit.cli.score import score
from nmtkit.cli.serve import serve
from nmtkit.cli.train import train
from nmtkit.cli.translate import translate
from nmtkit.errors import NmtkitError, Stopped, from_os_error, naming_options
from nmtkit.system.log import log_to_stderr, logger

app = typer.Typer(
    epilog=epilog(""),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _add_commands(parent: typer.Typer, commands: list[Callable[..., None]], prefix: str = "") -> None:
    for command in commands:
        name = command.__name__.replace("_", "-")
        parent.command(name, cls=StrictCommand, short_help=command.__doc__, epilog=epilog(prefix + name))(
            command
        )


def _add_group(name: str, purpose: str, commands: list[Callable[..., None]]) -> None:
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help=purpose, epilog=epilog(name))
    _add_commands(group, commands, prefix=f"{name} ")
    app.add_typer(group, name=name)


_add_commands(
    app,
    [
        clean,
        prepare,
        train,
        distill,
        translate,
        serve,
        align,
        generate,
        score,
        average_checkpoints,
        compare,
        info,
    ],
)
_add_group("plot", "Plot training curves or attention weights.", [curves, attention])
_add_group("import", "Import a model that another toolkit trained.", [huggingface, marian, fairseq])
_add_group("export", "Export a model for another toolkit to run.", [ctranslate2])


def _print_version(context: typer.Context, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:  # shell completion parses the flags too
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


def _app_for(arguments: list[str]) -> typer.Typer:
    """The app with only the subcommand that is called. Typer would build every one's options first."""
    called = [command for command in app.registered_commands if [command.name] == arguments[:1]]
    if not called:
        return app
    narrowed = copy.copy(app)
    narrowed.registered_commands = called
    narrowed.registered_groups = []
    return narrowed


def main() -> None:
    # Importing torch creates many objects that live until exit, so collecting garbage meanwhile only
    # slows start-up and exit. `resume_garbage_collection` ends this pause once the imports are done.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # NumPy's idle threads would spin for 2^28 cycles after its import, on the cores that are needed.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # pydantic would read every installed package's metadata, to look for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    log_to_stderr()
    try:
        try:
            with naming_options(as_flag):
                _app_for(sys.argv[1:])(prog_name="nmtkit")
        except OSError as error:
            raise from_os_error(error) from None
        except MemoryError:
            raise NmtkitError("There is too little memory for this command.") from None
    except NmtkitError as error:
        if isinstance(error, Stopped):
            logger.info(str(error))
        else:
            logger.error(str(error))
        sys.exit(error.exit_status)
