"""The settings that a recipe inherits from the model that it fine-tunes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from nmtkit.convert.resolve import resolve_model
from nmtkit.data.corpora.catalog import CORPORA
from nmtkit.errors import InputError
from nmtkit.models.registry import ModelConfig
from nmtkit.store import formats
from nmtkit.store.directions import Directions
from nmtkit.store.documents import ModelDocument

Section = dict[str, Any]

_VOCABULARY_KEYS = ("subwords", "vocab_size", "separate_vocabularies", "lowercase", "min_count")


def inherit(
    path: str, data: Section, model: Section, locator: Callable[[str], Callable[[str], str]]
) -> tuple[Section, Section, Section]:
    """The `data` and `model` sections filled in from the model at `path`, and that model's `search`.

    A setting that contradicts the model is refused. `locator(section)(key)` says where a key was written.
    """
    try:
        folder = resolve_model(path)
    except InputError as error:
        raise InputError(f"{locator('train')('init_from')}: {error}") from None
    ignored = [key for key in _VOCABULARY_KEYS if key in data]
    if ignored and "vocab_from" not in data:
        raise InputError(f"{locator('data')(ignored[0])}: the vocabulary comes from {path}. Unset it.")
    config = formats.MODEL.read(folder)
    offered = Directions.parse(config)
    if offered.default is None and not ("directions" in data or {"source", "target"} <= data.keys()):
        raise InputError(
            f"{locator('train')('init_from')}: {path} has several directions, so set data.source and "
            f"data.target. It offers {'; '.join(offered.describe())}."
        )
    model = _inherit_model(config["model"], model, path, locator("model"))
    return _inherit_data(config, data, folder), model, dict(config["search"])


def _inherit_model(stored: Section, given: Section, path: str, location_of: Callable[[str], str]) -> Section:
    base = ModelConfig.parse(stored)
    requested = ModelConfig.parse({"arch": given.get("arch", base.arch)})
    if requested.architecture.build is not base.architecture.build:
        raise InputError(f"{location_of('arch')}: {path} is a {base.arch}. Unset it.")
    merged = ModelConfig.parse(base.dump() | given | {"arch": base.arch}, location_of).dump()
    for key, value in base.dump().items():
        if key != "dropout" and merged[key] != value:
            raise InputError(
                f"{location_of(key)}: {path} has {value}, and only its dropout can change. Unset it."
            )
    return merged


def _inherit_data(config: ModelDocument, given: Section, folder: Path) -> Section:
    task = config["task"]
    first = config["directions"][0]
    direction = {"source": first["source"], "target": first["target"]}
    languages: Iterable[str]
    if "path" in given:
        data = given
        prepared = Path(str(given["path"]))
        languages = formats.DATA.read(prepared)["languages"] if formats.DATA.holds(prepared) else ()
    else:
        data = {"task": task, "vocab_from": str(folder)} | given
        corpus = CORPORA.get(str(given.get("corpus")))
        languages = corpus.languages if corpus else direction.values()
    same_languages = set(languages) == set(direction.values())
    same_direction = all(given.get(side, code) == code for side, code in direction.items())
    if task == "translate" and "directions" not in given and same_languages and same_direction:
        return data | direction
    return data
