"""From what a user calls a model, or from no name at all, to a model folder."""

import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from nmtkit.convert.cache import converted_from_folder, converted_from_hub, hub_cache
from nmtkit.convert.hub import HubName, HubUnreachable, NotOnHub
from nmtkit.convert.language_codes import multilingual_model_for
from nmtkit.errors import InputError, option
from nmtkit.languages import language_code, split_pair
from nmtkit.store import formats
from nmtkit.store.directions import Directions
from nmtkit.store.locate import RUNS, find_model
from nmtkit.store.runs import finished_runs, is_unusable
from nmtkit.system.log import logger

ModelName = str | os.PathLike[str]
"""A path of ours, a transformers folder, or a name on the hub."""

_OPUS_MT = ("Helsinki-NLP/opus-mt-{}-{}", "Helsinki-NLP/opus-mt-tc-big-{}-{}")
_T5 = HubName("google-t5/t5-small", None)
_T5_PAIRS = (("en", "de"), ("en", "fr"), ("en", "ro"))
_OWNERS = {
    "t5-": "google-t5",
    "flan-t5|mt5-|madlad400": "google",
    "opus-mt-": "Helsinki-NLP",
    "nllb-|m2m100|m?bart-": "facebook",
}
"""By the start of a well-known model's name, its owner on the hub."""
_USUAL_FOLDERS = {"runs", "run", "data", "models", "model", "checkpoints", "out", "output", "outputs", "tmp"}
_FILE_SUFFIXES = (".bin", ".ckpt", ".json", ".pt", ".safetensors", ".yaml")


def resolve_model(
    name: ModelName | None, langs: str | None = None, tasks: Sequence[str] = ("translate",)
) -> Path:
    """The folder of a model.

    With no name, it is NMTKIT_MODEL, or else the newest finished run of the first of `tasks` that has one,
    or else a published model for `langs`.
    """
    if name is None:
        return _default_model(langs, tasks)
    if is_language_model(os.fspath(name)):
        raise InputError("A language model can only translate, be served, or teach in `distill`.")
    if published := published_model(name):
        return published
    path = Path(name)
    if not path.exists():
        raise InputError(f"There is no model at {path}: it does not exist.{_hint(path)}")
    return find_model(path)


def is_language_model(name: str) -> bool:
    """Whether a name is an address or a GGUF file."""
    return bool(re.match(r"https?://", name, re.IGNORECASE)) or name.lower().endswith(".gguf")


def published_model(name: ModelName) -> Path | None:
    """The converted model, if the name is that of a transformers folder or of a model on the hub."""
    path = Path(name)
    if _is_transformers_folder(path):
        return converted_from_folder(path)
    hub_name = HubName.parse(os.fspath(name))  # a name that starts with ./ is a path
    if hub_name is None or path.exists():
        return None
    if not (hub_name.revision or hub_cache(hub_name).exists()) and _looks_local(path):
        return None
    return converted_from_hub(hub_name)


def _looks_local(path: Path) -> bool:
    """Whether a missing path is a slip of the hand. Such a path may be private, so the hub is not asked."""
    return path.parent.exists() or str(path.parent).lower() in _USUAL_FOLDERS or path.suffix in _FILE_SUFFIXES


def _is_transformers_folder(path: Path) -> bool:
    config = path / formats.MODEL.document
    return config.is_file() and not formats.MODEL.holds(path) and b'"model_type"' in config.read_bytes()


def _hint(path: Path) -> str:
    """For a path that does not exist, a sentence with the run or the published model that may be meant."""
    runs = [run.name for run in RUNS.glob("*")]
    meant = [str(RUNS / run) for run in difflib.get_close_matches(path.name[:100], runs, n=1, cutoff=0.8)]
    meant += [f"{owner}/{path}" for start, owner in _OWNERS.items() if re.match(start, str(path))]
    return f" Did you mean '{meant[0]}'?" if meant else ""


def _default_model(langs: str | None, tasks: Sequence[str]) -> Path:
    if named := os.environ.get("NMTKIT_MODEL"):
        try:
            folder = resolve_model(named)
            if langs:
                Directions.parse(formats.MODEL.read(folder)).choose(langs)
        except InputError as error:
            raise InputError(f"NMTKIT_MODEL is {named}. {error}") from None
        return folder
    runs = [run for run in finished_runs() if run.model["task"] in tasks]
    for run in sorted(runs, key=lambda run: tasks.index(run.model["task"])):
        if langs is None or Directions.parse(run.model).find(langs, named_only=True):
            logger.info(f"Using {run.model_folder}")
            if is_unusable(run.scores):
                logger.warning(f"That model is unusable: its validation BLEU is {run.scores['bleu']:.2f}.")
            return run.model_folder
    if langs is None:
        raise InputError(
            f"There is no finished run for the task {tasks[0]} under ./runs. "
            f"Name a model with {option('model')} or NMTKIT_MODEL, or make one with `nmtkit train`."
        )
    name, folder = _best_published_model(langs)
    logger.info(f"Using {name}")
    return folder


def _best_published_model(langs: str) -> tuple[HubName, Path]:
    """The best small, openly licensed model that can be had: OPUS-MT's, or else T5."""
    readings = split_pair(langs)
    source, target = map(language_code, readings[0]) if readings else ("", "")
    if not re.fullmatch("[a-z]{2,3}-[a-z]{2,3}", f"{source}-{target}"):
        raise InputError(f"{option('langs')}: expected two languages, such as en-de, not {langs!r:.80}.")
    names = [HubName(pattern.format(source, target), None) for pattern in _OPUS_MT]
    failure: InputError | None = None
    for name in sorted(names, key=lambda name: not hub_cache(name).exists()):
        try:
            return name, converted_from_hub(name)
        except InputError as error:
            if failure is None or not isinstance(error, NotOnHub):
                failure = error
            if isinstance(error, HubUnreachable):
                break
    assert failure
    cause = (
        f"The hub offers neither {names[0]} nor {names[1]}." if type(failure) is NotOnHub else str(failure)
    )
    if isinstance(failure, NotOnHub):
        cause += f" It answered with the status {failure.status}."
    if (source, target) in _T5_PAIRS:
        logger.warning(
            f"{_T5} stands in for OPUS-MT, which translates better. The next run asks for OPUS-MT again, "
            f"unless {option('model')} names a model.\n{cause}"
        )
        return _T5, converted_from_hub(_T5)
    remedy = f"Name one with {option('model')}."
    if other := multilingual_model_for(readings[0]):
        remedy = f"{option('model')} {other.name} has this pair. Its licence is {other.license}."
    raise InputError(f"No model for {langs} was found. {remedy}\n{cause}")
