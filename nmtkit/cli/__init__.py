"""The command line. A subcommand imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import importlib
import os
import sys
from typing import Annotated

import typer

from nmtkit import __version__
from nmtkit.cli.common import StrictCommand, as_flag
from nmtkit.cli.examples import epilog
from nmtkit.errors import NmtkitError, Stopped, from_os_error, naming_options
from nmtkit.system.log import log_to_stderr, logger

_COMMANDS = (
    "clean",
    "prepare",
    "train",
    "distill",
    "translate",
    "serve",
    "align",
    "generate",
    "score",
    "average-checkpoints",
    "compare",
    "info",
)
"""Each is a function in the module that its first word names."""
_GROUPS = {
    "plot": ("Plot training curves or attention weights.", "plot", ("curves", "attention")),
    "import": (
        "Import a model that another toolkit trained.",
        "convert",
        ("huggingface", "marian", "fairseq"),
    ),
    "export": ("Export a model for another toolkit to run.", "convert", ("ctranslate2",)),
}
"""By name: a group's purpose, its module, and its commands."""


def _add_command(parent: typer.Typer, module: str, name: str, prefix: str = "") -> None:
    command = getattr(importlib.import_module(f"nmtkit.cli.{module}"), name.replace("-", "_"))
    parent.command(name, cls=StrictCommand, short_help=command.__doc__, epilog=epilog(prefix + name))(command)


def _print_version(context: typer.Context, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:  # shell completion parses the flags too
        print(f"nmtkit {__version__}")
        raise typer.Exit


def _nmtkit(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Neural machine translation, from raw text to scores."""


def build_app(called: str = "") -> typer.Typer:
    """If a subcommand is `called`, the app has only that one, so that no other is imported."""
    app = typer.Typer(
        epilog=epilog(""),
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_nmtkit)
    for name in [called] if called in _COMMANDS else _COMMANDS:
        _add_command(app, name.partition("-")[0], name)
    if called in _COMMANDS:
        return app
    for name, (purpose, module, commands) in _GROUPS.items():
        group = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help=purpose, epilog=epilog(name))
        for command in commands:
            _add_command(group, module, command, prefix=f"{name} ")
        app.add_typer(group, name=name)
    return app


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
                build_app(sys.argv[1] if sys.argv[1:] else "")(prog_name="nmtkit")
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
