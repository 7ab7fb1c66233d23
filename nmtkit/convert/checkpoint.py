"""The files of a transformers checkpoint, in a folder or on the hub. They are read as data, and never run."""

import json
import re
from collections import ChainMap
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any, cast

from nmtkit.convert.hub import HubName, Repository
from nmtkit.errors import InputError
from nmtkit.store.weights import Array, MappedWeights, Weights

CONFIG_FILE = "config.json"

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # each may also come in shards, with an index
_LICENSE = re.compile(r"^license:\s*(?:-\s*)?[\"']?([\w.+-]{1,60})", re.MULTILINE)


class Checkpoint:
    def __init__(self, name: str, commit: str | None = None) -> None:
        """A folder of that name wins over a model on the hub."""
        self.name = name
        self._repository = None
        if not Path(name).is_dir():
            hub_name = HubName.parse(name)
            if hub_name is None:
                raise InputError(
                    f"{name} is neither a folder nor the name of a model on the Hugging Face hub, "
                    "such as google-t5/t5-small."
                )
            self._repository = Repository(hub_name, commit)

    @property
    def commit(self) -> str | None:
        return self._repository.commit if self._repository else None

    def find(self, file: str) -> Path | None:
        if self._repository:
            return self._repository.find(file)
        path = Path(self.name, file)
        return path if path.is_file() else None

    def lacks(self, what: str) -> InputError:
        if self._repository:
            return self._repository.lacks(what)
        return InputError(f"{self.name} has no {what}, so it is not a whole checkpoint.")

    def require(self, file: str) -> Path:
        path = self.find(file)
        if path is None:
            raise self.lacks(file)
        return path

    def document(self, file: str, *, required: bool = False) -> dict[str, Any]:
        """A JSON file's object. That of an absent file is empty."""
        if required:
            return read_object(self.require(file))
        return read_object(self._repository.find_optional(file) if self._repository else self.find(file))

    def license(self) -> str | None:
        """The licence that the model card's front matter names."""
        card = self.find("README.md")
        text = card.read_text("utf-8", "replace").lstrip() if card else ""
        front_matter = text[3:].partition("\n---")[0] if text.startswith("---") else ""
        found = _LICENSE.search(front_matter)
        return found[1] if found else None

    def weights(self) -> Weights:
        for file in _WEIGHT_FILES:
            if path := self.find(file):
                return _read_weights(path)
            if index := read_object(self.find(f"{file}.index.json")):
                shards = [_read_weights(self.require(name)) for name in self._shard_names(index, file)]
                return ChainMap(*cast(list[MutableMapping[str, Array]], shards))
        raise self.lacks(" or ".join(_WEIGHT_FILES))

    def _shard_names(self, index: dict[str, Any], file: str) -> list[str]:
        weight_map = index.get("weight_map")
        names = sorted(set(map(str, weight_map.values()))) if isinstance(weight_map, dict) else []
        if not names or any(Path(name).name != name or name in ("", "..") for name in names):
            raise InputError(f"{self.name}: {file}.index.json has to list files that are in its own folder.")
        return names


def read_object(path: Path | None) -> dict[str, Any]:
    """A JSON file's object. With no file, it is empty."""
    try:
        content = json.loads(path.read_bytes()) if path else {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it should hold an object.")
    return content


def _read_weights(path: Path) -> Weights:
    if path.suffix == ".safetensors":
        return MappedWeights(path)
    from nmtkit.models.pickled import read_pickled_weights

    return read_pickled_weights(path)
