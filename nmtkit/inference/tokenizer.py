"""A model's subwords for the Python API, with no torch, for those who run an exported model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from nmtkit.store import formats
from nmtkit.store.locate import find_model
from nmtkit.system.unicode import normalize_given
from nmtkit.vocab import UNK, Subwords, Vocabulary


class Tokenizer:
    """From a source sentence to its subwords, and from a translation's subwords to its text."""

    def __init__(self, source: Subwords, target: Subwords) -> None:
        self._source, self._target = source, target
        self._ids = {piece: index for index, piece in enumerate(target.pieces)}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open the tokenizer of an exported model, a model folder, a checkpoint or a run."""
        exported = formats.EXPORT.holds(Path(path))
        kind, folder = (formats.EXPORT, Path(path)) if exported else (formats.MODEL, find_model(Path(path)))
        document = kind.read(folder)
        vocabulary = Vocabulary.load(folder, document["subwords"])
        return cls(vocabulary[document["source"]], vocabulary[document["target"]])

    def encode(self, sentence: str) -> list[str]:
        return [self._source.pieces[index] for index in self._source.encode([normalize_given(sentence)])[0]]

    def decode(self, tokens: Sequence[str]) -> str:
        return self._target.decode([self._ids.get(token, UNK) for token in tokens])
