"""The subword models of a pair of languages: one for both, or one for each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, NotRequired, Self, final

from typing_extensions import TypedDict

from nmtkit.system.files import DamagedError, fingerprint
from nmtkit.vocab.base import Subwords, SubwordsDescription, identity_of
from nmtkit.vocab.brackets import Brackets
from nmtkit.vocab.fairseq import FairseqSubwords
from nmtkit.vocab.imported import ImportedSentencePiece, ImportedTokenizer
from nmtkit.vocab.marian import MarianSubwords
from nmtkit.vocab.sentencepiece import SentencePieceBpe, SentencePieceUnigram
from nmtkit.vocab.subword_nmt import SubwordNmt
from nmtkit.vocab.wordpiece import WordPiece
from nmtkit.vocab.words import Words

KINDS: dict[str, type[Subwords]] = {
    model.kind: model
    for model in (
        SentencePieceBpe,
        SentencePieceUnigram,
        SubwordNmt,
        WordPiece,
        Words,
        Brackets,
        MarianSubwords,
        ImportedSentencePiece,
        ImportedTokenizer,
        FairseqSubwords,
    )
}


@final
class SeparateDescriptions(TypedDict):
    languages: dict[str, SubwordsDescription]
    shared_ids: NotRequired[bool]


VocabularyDescription = SubwordsDescription | SeparateDescriptions


def by_language(description: VocabularyDescription) -> dict[str, SubwordsDescription]:
    """The description of each subword model. A joint one has the empty name."""
    if "languages" in description:
        return description["languages"]
    return {"": description}


class Sizes(NamedTuple):
    """What an architecture needs to know of a vocabulary."""

    target: int
    source: int | None = None
    """None if the source has the target's vocabulary."""


@dataclass(frozen=True)
class Vocabulary:
    models: dict[str, Subwords]
    """By language. A joint model has the empty name."""
    shared_ids: bool = False
    """Whether the two models share one list of pieces, so that one embedding matrix serves both."""

    def __getitem__(self, language: str) -> Subwords:
        if not self.covers([language]):
            raise DamagedError(f"The stored vocabulary is damaged: it has no subwords for {language!r}.")
        return self.models["" if self.is_joint else language]

    @property
    def is_joint(self) -> bool:
        return "" in self.models

    @property
    def hash(self) -> str:
        return fingerprint(self.describe())

    def with_reserved(self, tokens: Sequence[str]) -> Self:
        """A copy in which each side also reserves these tokens. No id changes."""
        return replace(self, models={name: one.with_reserved(tokens) for name, one in self.models.items()})

    def with_reserved_seen(self, language: str, tokens: Iterable[str]) -> Self:
        """A copy in which a search may write these reserved tokens in a language."""
        changed = {"" if self.is_joint else language: self[language].with_reserved_seen(language, tokens)}
        return replace(self, models=self.models | changed)

    def covers(self, languages: Sequence[str]) -> bool:
        return self.is_joint or set(languages) <= self.models.keys()

    def has_same_ids(self, described: VocabularyDescription) -> bool:
        """Whether each id means the same here as in a stored vocabulary."""
        ours = {language: model.identity for language, model in self.models.items()}
        theirs = {language: identity_of(one) for language, one in by_language(described).items()}
        return ours == theirs and self.shared_ids == bool(described.get("shared_ids"))

    def sizes(self, source: str, target: str) -> Sizes:
        return Sizes(len(self[target]), None if self.is_joint or self.shared_ids else len(self[source]))

    def describe(self) -> VocabularyDescription:
        if self.is_joint:
            return self[""].describe()
        languages = {language: model.describe() for language, model in self.models.items()}
        if self.shared_ids:
            return {"languages": languages, "shared_ids": True}
        return {"languages": languages}

    def save(self, folder: Path) -> None:
        for language, model in self.models.items():
            model.save(folder, _prefix(language))

    @classmethod
    def load(cls, folder: Path, described: VocabularyDescription) -> Self:
        """Load the models in a folder whose document holds what `describe` gave."""
        models = {}
        for language, one in by_language(described).items():
            if (kind := one["kind"]) not in KINDS:
                raise DamagedError(
                    f"{folder} uses subwords of the kind {kind!r}, which this nmtkit does not know."
                )
            models[language] = KINDS[kind].load(folder, _prefix(language), one)
        return cls(models, bool(described.get("shared_ids")))


def _prefix(language: str) -> str:
    return f"{language}." if language else ""
