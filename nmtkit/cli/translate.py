"""`nmtkit translate`: translate standard input or files, into text, JSON Lines or documents."""

import signal
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nmtkit.cli.common import model_option, with_flags
from nmtkit.errors import Stopped
from nmtkit.translation.options import FLAGS, TranslateOptions


@with_flags(FLAGS)
def translate(
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE]...",
            help="Text files, documents or folders. Default: standard input.",
            readable=False,
        ),
    ] = None,
    out: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="The output file, or a folder for several. {lang} stands for the target language. "
            "Default: standard output.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        model_option(
            "Or a language model's address or .gguf file. Repeat it for an ensemble. "
            "Default: NMTKIT_MODEL, or else the newest finished run, or else a published model for --langs."
        ),
    ] = None,
    **flags: Any,
) -> None:
    """Translate text, one line for each line, or whole documents."""
    from nmtkit.translation.models import open_model
    from nmtkit.translation.translator import Translator

    options = TranslateOptions(**flags)
    translator = Translator(open_model(model or (), options, owns_process=True), options)
    if not (files and out not in (None, "-") and all(path.is_file() or path.is_dir() for path in files)):
        translator.translate_files(files or [], out)
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        translator.translate_files(files, out)
    except KeyboardInterrupt:
        raise Stopped("Stopped. The same command resumes the work.") from None
