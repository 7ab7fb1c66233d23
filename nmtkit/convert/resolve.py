"""From what a user calls a model to a model folder. A published model is converted once, into the cache."""

import os
import re
from pathlib import Path

from nmtkit.convert.hub import HubName, HubUnreachable, NotOnHub
from nmtkit.errors import InputError, option
from nmtkit.store import formats
from nmtkit.store.directions import Directions
from nmtkit.store.languages import language_code, split_pair
from nmtkit.store.locate import find_model, models_of_runs
from nmtkit.store.weights import MappedWeights
from nmtkit.system.files import (
    DamagedError,
    cache_folder,
    fingerprint,
    locked,
    member,
    remove_folder,
    write_atomically,
)
from nmtkit.system.log import logger

_CONVERTER_VERSION = 1  # raise it when a conversion's result changes, so that older ones are made again
_OPUS_MT = "Helsinki-NLP/opus-mt-{}-{}"
_T5 = "google-t5/t5-small"
_T5_PAIRS = (("en", "de"), ("en", "fr"), ("en", "ro"))


def resolve_model(path: Path | None, langs: str | None = None) -> Path:
    """The model folder for a path of ours, a transformers folder, or a name on the hub.

    With no path, it is the user's default model or, if none of theirs translates `langs`, a published one.
    """
    if path is None:
        return _default_model(langs)
    return published_model(path) or find_model(path)


def published_model(path: Path) -> Path | None:
    """The converted model, if the path is a transformers folder or a name on the hub."""
    if _is_transformers_folder(path):
        return _converted(str(path), _folder_cache(path))
    name = HubName.parse(str(path))
    if name is None or path.exists():
        return None
    # A missing path inside a folder that exists is a slip of the hand, and is not sent to the hub.
    is_mistyped = path.parent.exists() and not name.revision and not _hub_cache(name).exists()
    return None if is_mistyped else _converted(str(name), _hub_cache(name))


def _is_transformers_folder(path: Path) -> bool:
    config = path / formats.MODEL.document
    return config.is_file() and not formats.MODEL.holds(path) and b'"model_type"' in config.read_bytes()


def _cache_root() -> Path:
    return cache_folder() / f"models-{_CONVERTER_VERSION}"


def _hub_cache(name: HubName) -> Path:
    return _cache_root() / f"{name.repository}@{name.revision or 'main'}".replace("/", "--")


def _folder_cache(folder: Path) -> Path:
    """Its name changes when any of the folder's files does."""
    folder = folder.resolve()
    files = {path.name: path.stat() for path in folder.iterdir() if path.is_file()}
    state = {name: (status.st_size, status.st_mtime_ns) for name, status in files.items()}
    return _cache_root() / f"folder-{fingerprint(str(folder))[:12]}" / fingerprint(state)[:12]


def _is_whole(folder: Path) -> bool:
    try:
        for name in formats.MODEL.read(folder)["checksums"]:
            member(folder, name)
        MappedWeights(folder / formats.WEIGHTS_FILE)
    except DamagedError:
        return False
    return True


def _converted(name: str, folder: Path) -> Path:
    if _is_whole(folder):
        return folder
    from nmtkit.convert.huggingface import import_checkpoint

    with locked(folder, wait=True):
        if not _is_whole(folder):  # or another job has converted it meanwhile
            model = import_checkpoint(name)
            model.save(folder)
            logger.info(f"Converted {name}, and kept it in {folder}")
            if folder.parent != _cache_root():  # a folder's earlier states are of no more use
                for stale in set(folder.parent.glob("[!.]*")) - {folder}:
                    remove_folder(stale)
    return folder


def _default_model(langs: str | None) -> Path:
    def offers(folder: Path, *, named_only: bool) -> bool:
        return langs is None or bool(
            Directions.parse(formats.MODEL.read(folder)).find(langs, named_only=named_only)
        )

    if named := os.environ.get("NMTKIT_MODEL"):
        folder = resolve_model(Path(named))
        if offers(folder, named_only=False):
            return folder
    for folder in models_of_runs():
        if offers(folder, named_only=True):
            logger.info(f"Using {folder}")
            return folder
    if langs is None:
        raise InputError(
            f"There is no trained run under ./runs. Name a model with {option('model')} or NMTKIT_MODEL, "
            "or make one with `nmtkit train`."
        )
    name, folder = _best_published_model(langs)
    logger.info(f"Using {name}")
    return folder


def _best_published_model(langs: str) -> tuple[str, Path]:
    """The best small, openly licensed model that can be had: OPUS-MT's, or else T5."""
    readings = split_pair(langs)
    pair = tuple(map(language_code, readings[0])) if readings else ()
    if not (pair and all(re.fullmatch("[a-z]{2,3}", code) for code in pair)):
        raise InputError(f"{option('langs')}: expected two languages, such as en-de, not {langs!r:.80}.")
    opus = HubName(_OPUS_MT.format(*pair), None)
    t5 = HubName(_T5, None)
    # A refusal is remembered, so that later runs need no network and keep to the same model.
    refusal = _hub_cache(opus).with_name(f"{_hub_cache(opus).name}.refused")
    if _hub_cache(opus).exists() or not (refusal.exists() and pair in _T5_PAIRS):
        try:
            return str(opus), _converted(str(opus), _hub_cache(opus))
        except (NotOnHub, HubUnreachable) as error:
            if pair not in _T5_PAIRS:
                raise InputError(
                    f"No model for {langs} was found. Name one with {option('model')}.\n{error}"
                ) from None
            if isinstance(error, NotOnHub):
                write_atomically(refusal, "")
    return str(t5), _converted(str(t5), _hub_cache(t5))
