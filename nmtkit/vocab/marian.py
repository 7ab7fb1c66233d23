"""One side of an imported Marian tokenizer. A line may start with a tag that names its target language."""

import functools
from collections.abc import Sequence

from nmtkit.vocab.base import UNK
from nmtkit.vocab.imported import ImportedSentencePiece

_TAGS_SHOWN = 12


def is_tag(piece: str) -> bool:
    return piece.startswith(">>") and piece.endswith("<<")


class MarianSubwords(ImportedSentencePiece):
    kind = "marian"

    def split_tag(self, line: str) -> tuple[list[int], str]:
        tag, end, rest = line.partition("<<")
        return ([self._ids.get(tag + end, UNK)], rest) if is_tag(tag + end) else ([], line)

    @functools.cached_property
    def tags(self) -> list[str]:
        return list(filter(is_tag, self.pieces))

    def describe_tags(self) -> str:
        shown = " ".join(self.tags[:_TAGS_SHOWN])
        if len(self.tags) > _TAGS_SHOWN:
            return f"{shown} and {len(self.tags) - _TAGS_SHOWN} more"
        return shown or "none"

    def language_tag_error(self, line: str) -> str | None:
        tag, _ = self.split_tag(line)
        if tag == [UNK] or (not tag and len(self.tags) > 1):
            return f"starts with no tag of a target language that the model has: {self.describe_tags()}."
        return None

    def _encode(self, lines: Sequence[str]) -> list[list[int]]:
        split = [self.split_tag(line) for line in lines]
        encoded = super()._encode([text for _, text in split])
        return [tag + ids for (tag, _), ids in zip(split, encoded, strict=True)]
