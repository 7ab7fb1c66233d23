"""Where a metric's model comes from, a folder or the hub, and under which licence."""

import re
from pathlib import Path

from nmtkit.convert.hub import HubName, Repository
from nmtkit.errors import InputError
from nmtkit.system.files import checksum, fingerprint
from nmtkit.system.log import logger
from nmtkit.system.outputs import is_noted, note

_OWNERS = {"xlm-roberta-|roberta-": "FacebookAI", "bert-": "google-bert", "distilbert-": "distilbert"}
"""The hub's oldest models are often named without their owners."""
_TOKENIZER_FILES = ("tokenizer_config.json", "special_tokens_map.json")
_VOCABULARY_FILES = ("sentencepiece.bpe.model", "spm.model", "vocab.txt", "vocab.json", "merges.txt")
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_REVISION_DIGITS = 8


class ModelSource:
    def __init__(self, name: str, first_file: str) -> None:
        """Each model of its kind has the `first_file`."""
        self._repository = None
        self.folder = Path(name)
        if self.folder.exists():
            self.name = self.folder.resolve().name
            self.require(first_file)
            return
        owners = [owner for start, owner in _OWNERS.items() if re.match(rf"(?:{start})[\w-]+$", name)]
        hub_name = HubName.parse("/".join([*owners, name]))
        if hub_name is None or (not owners and self.folder.parent.exists()):
            raise InputError(f"There is no model at {name}: it does not exist.")
        self.name = hub_name.repository
        self._repository = Repository(hub_name, first_file=first_file)
        self.folder = self.require(first_file).parent

    def find(self, file: str) -> Path | None:
        if self._repository:
            return self._repository.find(file)
        return self.folder / file if (self.folder / file).is_file() else None

    def require(self, *alternatives: str) -> Path:
        if found := next(filter(None, map(self.find, alternatives)), None):
            return found
        if self._repository:
            raise self._repository.lacks(alternatives[0])
        raise InputError(f"{self.folder} has no {alternatives[0]}, so it is not a model for this metric.")

    def fetch_tokenizer(self) -> None:
        for file in (
            _TOKENIZER_FILES if self.find("tokenizer.json") else (*_TOKENIZER_FILES, *_VOCABULARY_FILES)
        ):
            self.find(file)

    def fetch_weights(self) -> Path:
        return self.require(*_WEIGHT_FILES)

    def identity(self, weights: Path) -> str:
        """Its name and revision, for a signature. A folder's revision is the hash of its weights."""
        revision = str(self._repository.commit) if self._repository else checksum(weights)
        identity = f"{self.name}@{revision[:_REVISION_DIGITS]}"
        self._tell_licence_once(identity)
        return identity

    def _tell_licence_once(self, identity: str) -> None:
        key = fingerprint(["licence", identity])
        if is_noted(key):
            return
        card = self.find("README.md")
        found = card and re.search(r"(?m)^license: *[\"']?([\w.+-]+)", card.read_text(errors="replace"))
        licence = found[1] if found else "not stated in its model card"
        limit = " It allows no commercial use." if "-nc" in licence.lower() else ""
        logger.info(f"The licence of {self.name} is {licence}.{limit}")
        note(key)
