"""A model's subwords for the Python API, for those who run an exported model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from nmtkit.convert.resolve import resolve_model
from nmtkit.store import formats
from nmtkit.store.directions import Directions
from nmtkit.store.documents import ExportDocument, ModelDocument
from nmtkit.system.files import DamagedError
from nmtkit.system.unicode import normalize_given
from nmtkit.vocab import PLAIN_TEMPLATE, Subwords, Template, Vocabulary


class Tokenizer:
    """From a source sentence to its subwords, and from a translation's subwords to its text."""

    def __init__(self, source: Subwords, target: Subwords, template: Template = PLAIN_TEMPLATE) -> None:
        self._source = source
        self._target = target
        self._template = template
        self._ids = {piece: index for index, piece in enumerate(target.pieces)}

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, langs: str | None = None) -> Self:
        """Open the tokenizer of an exported model, or of any model that `Translator.load` takes."""
        folder = Path(path)
        document: ExportDocument | ModelDocument
        if formats.EXPORT.holds(folder):
            document = formats.EXPORT.read(folder)
        else:
            folder = resolve_model(path)
            document = formats.MODEL.read(folder)
        vocabulary = Vocabulary.load(folder, document["subwords"])
        directions = Directions.parse(document)
        source, target = (vocabulary[language] for language in directions.entries[0][:2])
        if not directions.fit(len(source), len(target)):
            raise DamagedError(f"{folder} is damaged: it names ids that are not in the vocabulary.")
        return cls(source, target, directions.choose(langs).template)

    @property
    def target_prefix(self) -> list[str]:
        """The subwords that a translation has to be made to start with, such as a language token."""
        return [self._target.pieces[index] for index in self._template.target_prefix[1:]]

    def encode(self, sentence: str) -> list[str]:
        """The subwords, after any prefix or language token that the model needs, without the end token."""
        (ids,) = self._source.encode([normalize_given(sentence)])
        return [self._source.pieces[index] for index in (*self._template.source_prefix, *ids)]

    def decode(self, tokens: Sequence[str]) -> str:
        prefix = self.target_prefix
        if list(tokens[: len(prefix)]) == prefix:
            tokens = tokens[len(prefix) :]
        return self._target.decode([self._ids.get(token, self._target.unknown) for token in tokens])
