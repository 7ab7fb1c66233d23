"""`nmtkit serve`: translate over HTTP."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nmtkit.cli.common import model_option, with_flags
from nmtkit.errors import InputError, needing_extra
from nmtkit.translation.options import FLAGS, TranslateOptions

if TYPE_CHECKING:
    from nmtkit.translation.translator import Translator


@with_flags(
    FLAGS, "memory", "model_name", "prompt", "workers", "fast", "beam", "precision", "device", "threads"
)
def serve(
    model: Annotated[
        list[str] | None,
        model_option(
            "Or a language model's address or .gguf file. "
            "Repeat it to offer more directions: of the models that have a pair, the first gets it. "
            "Default: NMTKIT_MODEL, or else the newest finished run."
        ),
    ] = None,
    langs: Annotated[
        list[str] | None,
        Option(
            metavar="A-B",
            help="A language model's directions, such as en-de,fr. Repeatable. "
            "Default: all among 28 languages.",
        ),
    ] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 5000,
    api_key: Annotated[
        str | None,
        Option(metavar="KEY", help="The key that clients have to send. Default: NMTKIT_API_KEY, or none."),
    ] = None,
    no_api_key: Annotated[
        bool, Option("--no-api-key", help="Serve with no key, even on an address that others can reach.")
    ] = False,
    allow_origin: Annotated[
        list[str] | None,
        Option(
            metavar="ORIGIN",
            help="A site, such as https://example.com, that may use the server without a key. Repeatable.",
        ),
    ] = None,
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where glossaries are kept. Default: ~/.local/share/nmtkit.")
    ] = None,
    max_characters: Annotated[
        int, Option(min=1, metavar="N", help="The most characters of text in a request.")
    ] = 100_000,
    max_file_mib: Annotated[
        int, Option(min=1, max=100, metavar="N", help="The largest document, in MiB.")
    ] = 10,
    max_requests: Annotated[
        int, Option(min=1, metavar="N", help="The most short requests in progress, and the most long ones.")
    ] = 128,
    **flags: Any,
) -> None:
    """Translate over HTTP, for a web page and for clients of LibreTranslate and DeepL."""
    from nmtkit.languages import split_targets
    from nmtkit.serve.settings import ServerSettings

    with needing_extra("serve", "The server"):
        from nmtkit.serve.http.sites import parse_origin
        from nmtkit.serve.server import run_server

    data_home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    settings = ServerSettings(
        api_key=_chosen_key(api_key, no_api_key),
        may_be_open=no_api_key,
        allowed_origins=tuple(map(parse_origin, allow_origin or ())),
        data_folder=data_dir or data_home / "nmtkit",
        max_characters=max_characters,
        max_file_bytes=max_file_mib << 20,
        max_requests=max_requests,
    )
    directions = [pair for given in langs or () for pair in split_targets(given)]
    run_server(
        _translators(model or [], TranslateOptions(**flags), directions), directions, host, port, settings
    )


def _translators(names: list[str], options: TranslateOptions, directions: list[str]) -> list["Translator"]:
    """Where both kinds of model are served, each gets the options that are for it."""
    from nmtkit.convert.resolve import is_language_model, resolve_model
    from nmtkit.translation.models import open_model
    from nmtkit.translation.translator import Translator

    kinds = [is_language_model(name) for name in names or [os.environ.get("NMTKIT_MODEL", "")]]
    if not any(kinds) and (directions or options.workers):
        raise InputError("In `serve`, --langs and --workers are for a language model.")
    translators = []
    for name, is_llm in zip(names or [""], kinds, strict=True):
        others = (
            ("fast", "beam", "precision", "device", "threads")
            if is_llm
            else ("model_name", "prompt", "workers")
        )
        defaults: dict[str, Any] = (
            {other: FLAGS[other].default for other in others} if len(set(kinds)) > 1 else {}
        )
        own = dataclasses.replace(options, **defaults)
        found = ([name] if name else []) if is_llm else [resolve_model(name or None)]
        translators.append(Translator(open_model(found, own, owns_process=True), own))
    return translators


def _chosen_key(api_key: str | None, no_api_key: bool) -> str | None:
    if no_api_key:
        if api_key is not None:
            raise InputError("Choose one of --api-key and --no-api-key.")
        return None
    name, key = (
        ("NMTKIT_API_KEY", os.environ.get("NMTKIT_API_KEY")) if api_key is None else ("--api-key", api_key)
    )
    if key is not None and not key.strip():  # such as a shell variable that was never set
        raise InputError(f"{name} is empty. Give a key, or serve without one with --no-api-key.")
    return key and key.strip()
