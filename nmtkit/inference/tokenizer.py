"""A model's subwords for the Python API, for those who run an exported model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from nmtkit.store import formats
from nmtkit.store.locate import find_model
from nmtkit.system.unicode import normalize_given
from nmtkit.vocab import Subwords, Vocabulary


class Tokenizer:
    """From a source sentence to its subwords, and from a translation's subwords to its text."""

    def __init__(self, source: Subwords, target: Subwords) -> None:
        self._source, self._target = source, target
        self._ids = {piece: index for index, piece in enumerate(target.pieces)}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open the tokenizer of an exported model, a model folder, a checkpoint or a run."""
        if formats.EXPORT.holds(Path(path)):
            export = formats.EXPORT.read(Path(path))
            vocabulary = Vocabulary.load(Path(path), export["subwords"])
            return cls(vocabulary[export["source"]], vocabulary[export["target"]])
        folder = find_model(Path(path))
        model = formats.MODEL.read(folder)
        vocabulary = Vocabulary.load(folder, model["subwords"])
        direction = model["directions"][0]
        return cls(vocabulary[direction["source"]], vocabulary[direction["target"]])

    def encode(self, sentence: str) -> list[str]:
        return [self._source.pieces[index] for index in self._source.encode([normalize_given(sentence)])[0]]

    def decode(self, tokens: Sequence[str]) -> str:
        return self._target.decode([self._ids.get(token, self._target.unknown) for token in tokens])
