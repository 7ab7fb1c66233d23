"""One side of an imported Marian tokenizer: SentencePiece splits the text, and a list gives the ids.

Unlike a model that nmtkit learns, it may change the text, and it has no pieces for unseen characters.
"""

import functools
import json
from collections.abc import Sequence
from typing import Self

from sentencepiece import SentencePieceProcessor

from nmtkit.system.unicode import normalize
from nmtkit.vocab.base import BOS, EOS, UNK, Subwords
from nmtkit.vocab.pretokenized import VOCABULARY_FILE

MODEL_FILE = "sentencepiece.model"
UNUSED = "<unused-"  # begins the name of a row that the checkpoint's vocabulary has no piece for

_TAGS_SHOWN = 12


def is_tag(piece: str) -> bool:
    return piece.startswith(">>") and piece.endswith("<<")


class Marian(Subwords):
    kind = "marian"
    file_names = (VOCABULARY_FILE, MODEL_FILE)
    keeps_no_break_spaces = False

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        super().__init__(files, lowercase)
        self._model = SentencePieceProcessor(model_proto=files[MODEL_FILE])
        self.pieces = json.loads(files[VOCABULARY_FILE])
        self._ids = {
            piece: index
            for index, piece in enumerate(self.pieces)
            if index > EOS and piece != "<pad>" and not piece.startswith(UNUSED)
        }

    @classmethod
    def learn(cls, lines: Sequence[str], size: int) -> Self:
        raise TypeError("A Marian vocabulary is only ever imported.")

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

    def fault_in_tag(self, line: str) -> str | None:
        tag, _ = self.split_tag(line)
        if tag == [UNK] or (not tag and len(self.tags) > 1):
            return f"starts with no tag of a target language that the model has: {self.describe_tags()}."
        return None

    def _encode(self, lines: Sequence[str]) -> list[list[int]]:
        return [
            tag + [self._ids.get(piece, UNK) for piece in self._model.encode(text, out_type=str)]
            for tag, text in map(self.split_tag, lines)
        ]

    def decode(self, ids: Sequence[int]) -> str:
        pieces = [self.pieces[index] for index in ids if self.pieces[index] in self._ids]
        if not pieces:
            return ""
        # SentencePiece leaves its space mark in pieces that only the other language's model has.
        return self.fold_spaces(normalize(self._model.decode_pieces(pieces).replace("▁", " ")))

    @functools.cached_property
    def banned(self) -> tuple[int, ...]:
        unused = [index for index, piece in enumerate(self.pieces) if index > EOS and piece not in self._ids]
        return BOS, *unused

    @functools.cached_property
    def blank(self) -> tuple[int, ...]:
        """The ids that show no text. They include the unknown token, which a Marian model may write."""
        return UNK, *super().blank
