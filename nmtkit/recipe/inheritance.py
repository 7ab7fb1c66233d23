"""What a recipe takes from the model that it fine-tunes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from nmtkit.data.corpora import CORPORA
from nmtkit.errors import InputError
from nmtkit.models.registry import ModelConfig
from nmtkit.store import formats
from nmtkit.store.documents import ModelDocument
from nmtkit.store.locate import find_model

Section = dict[str, Any]

_OF_THE_VOCABULARY = ("subwords", "vocab_size", "separate_vocabularies", "lowercase", "min_count")


def inherit(
    path: Path,
    data: Section,
    model: Section,
    search: Section,
    place_in: Callable[[str], Callable[[str], str]],
) -> tuple[Section, Section, Section]:
    """The three sections, filled in. A setting that contradicts the model is refused."""
    try:
        folder = find_model(path)
    except InputError as error:
        raise InputError(f"{place_in('train')('init_from')}: {error}") from None
    if "vocab_from" not in data and (idle := [key for key in _OF_THE_VOCABULARY if key in data]):
        raise InputError(f"{place_in('data')(idle[0])}: the vocabulary comes from {path}. Unset it.")
    config = formats.MODEL.read(folder)
    inherited = _model(config["model"], model, path, place_in("model"))
    return _data(config, data, folder), inherited, config["search"] | search


def _model(stored: Section, given: Section, path: Path, place: Callable[[str], str]) -> Section:
    theirs = ModelConfig.parse(stored)
    if (
        ModelConfig.parse({"arch": given.get("arch", theirs.arch)}).architecture.build
        is not theirs.architecture.build
    ):
        raise InputError(f"{place('arch')}: {path} is a {theirs.arch}. Unset it.")
    ours = ModelConfig.parse(theirs.dump() | given | {"arch": theirs.arch}, place).dump()
    for key, value in theirs.dump().items():
        if key != "dropout" and ours[key] != value:
            raise InputError(f"{place(key)}: {path} has {value}, and only its dropout can change. Unset it.")
    return ours


def _data(config: ModelDocument, given: Section, folder: Path) -> Section:
    task = config["task"]
    first = config["directions"][0]
    direction = {"source": first["source"], "target": first["target"]}
    languages: Iterable[str]
    if "path" in given:
        prepared = Path(str(given["path"]))
        data, languages = (
            given,
            formats.DATA.read(prepared)["languages"] if formats.DATA.holds(prepared) else (),
        )
    else:
        data = {"task": task, "vocab_from": str(folder)} | given
        corpus = CORPORA.get(str(given.get("corpus")))
        languages = corpus.languages if corpus else direction.values()
    agrees = set(languages) == set(direction.values()) and all(
        given.get(side, code) == code for side, code in direction.items()
    )
    return data | direction if task == "translate" and agrees else data
