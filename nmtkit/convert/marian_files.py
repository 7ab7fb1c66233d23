"""The files of a Hugging Face Marian checkpoint: finding, fetching and reading them, with no code run."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from nmtkit.errors import InputError
from nmtkit.store.weights import Array, MappedWeights, Weights
from nmtkit.system.log import logger

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


class Checkpoint:
    """A folder, or the name of a model on the hub, whose files are then fetched as they are asked for."""

    def __init__(self, name: str) -> None:
        self.name, self._local = name, Path(name).is_dir()
        if not (self._local or re.fullmatch(r"\w[\w.-]*/\w[\w.+-]*", name)):
            raise InputError(
                f"{name} is neither a folder nor the name of a model on the Hugging Face hub, "
                "such as Helsinki-NLP/opus-mt-en-de."
            )

    def find(self, file: str) -> Path | None:
        if self._local:
            return path if (path := Path(self.name, file)).is_file() else None
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.name, file, endpoint=os.environ.get("HF_ENDPOINT")))
        except Exception as error:  # each release of the library has other kinds
            absent = isinstance(error, errors.EntryNotFoundError)
            if absent and not isinstance(error, errors.LocalEntryNotFoundError):
                return None
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(
                f"{self.name} is no folder, and its {file} cannot be fetched from the Hugging Face hub: "
                f"{cause:.200}\nCheck the name, or copy the model's files into a folder and name that."
            ) from None

    def path(self, *files: str) -> Path:
        """The first that is there."""
        if path := next(filter(None, map(self.find, files)), None):
            return path
        raise InputError(f"{self.name} has no {' or '.join(files)}, so it is not a whole Marian checkpoint.")

    def document(self, file: str, *, optional: bool = False) -> dict[str, Any]:
        path = self.find(file) if optional else self.path(file)
        try:
            content = json.loads(path.read_bytes()) if path else {}
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is damaged: {error}") from None
        if not isinstance(content, dict):
            raise InputError(f"{path} is damaged: it should hold an object.")
        return content

    def weights(self) -> dict[str, Array]:
        path = self.path(*_WEIGHTS)
        logger.info(f"Reading {path}")
        weights: Weights
        if path.name == _WEIGHTS[0]:
            weights = MappedWeights(path)
        else:
            from nmtkit.models.pickled import read_pickled_weights

            weights = read_pickled_weights(path)
        return {name.removeprefix("model."): array.astype(np.float32) for name, array in weights.items()}
