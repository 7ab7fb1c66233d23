"""Subwords as fairseq's users make them: Moses's tokenizer, and then BPE codes or a SentencePiece model."""

import functools
import io
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from sentencepiece import SentencePieceProcessor

from nmtkit.vocab.imported import Imported, listed
from nmtkit.vocab.pretokenized import LONGEST_WORD, VOCABULARY_FILE

CONVENTIONS_FILE = "conventions.json"
SPLITTER_FILE = "subwords.model"
"""subword-nmt's codes, or a SentencePiece model. For whole words it is empty."""
_CACHED_WORDS = 100_000


class Conventions(NamedTuple):
    """How one language's text was turned into the tokens of a fairseq dictionary."""

    language: str
    sentencepiece: bool
    """Whether a word begins with ▁. Otherwise a piece that does not end its word ends in @@."""
    moses: bool
    escapes: bool
    """Whether Moses wrote quotation marks and the like as XML entities."""
    splits_hyphens: bool

    def tokenize(self, line: str) -> str:
        if not self.moses:
            return line
        tokenize, _ = _moses(self.language)
        return tokenize(line, self.splits_hyphens, return_str=True, escape=self.escapes)

    def join(self, pieces: Sequence[str]) -> str:
        """Raw text."""
        if self.sentencepiece:
            text = "".join(pieces).replace("▁", " ")
        else:
            text = "".join(piece[:-2] if piece.endswith("@@") else piece + " " for piece in pieces)
        if not self.moses:
            return text
        _, detokenize = _moses(self.language)
        return detokenize(text.split(), unescape=self.escapes)


@functools.cache
def _moses(language: str) -> tuple[Callable[..., str], Callable[..., str]]:
    from sacremoses import MosesDetokenizer, MosesTokenizer  # it is slow to import

    return MosesTokenizer(language).tokenize, MosesDetokenizer(language).detokenize


class FairseqSubwords(Imported):
    kind = "fairseq"
    file_names = (VOCABULARY_FILE, CONVENTIONS_FILE, SPLITTER_FILE)

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        super().__init__(files, lowercase)
        self._conventions = Conventions(**json.loads(files[CONVENTIONS_FILE]))
        if self._conventions.sentencepiece:
            self._sentencepiece = SentencePieceProcessor(model_proto=files[SPLITTER_FILE])
        elif files[SPLITTER_FILE]:
            from subword_nmt.apply_bpe import BPE

            self._bpe = BPE(io.StringIO(files[SPLITTER_FILE].decode()))
        self._cached_word = functools.lru_cache(_CACHED_WORDS)(self._split_word)

    def _split_word(self, word: str) -> list[str]:
        if not self.files[SPLITTER_FILE]:
            return [word]
        if len(word) > LONGEST_WORD:  # segmenting is quadratic in a word's length
            return [*(letter + "@@" for letter in word[:-1]), word[-1]]
        self._bpe.cache.clear()  # it would grow with the text
        return list(self._bpe.segment_tokens([word]))

    def _split(self, line: str) -> list[str]:
        line = self._conventions.tokenize(line)
        if self._conventions.sentencepiece:
            return list(self._sentencepiece.encode(line, out_type=str))
        return [piece for word in line.split() for piece in self._cached_word(word)]

    def _join(self, pieces: list[str]) -> str:
        return self._conventions.join(pieces)

    def _forms_of(self, character: str) -> list[str]:
        return [character] if self._conventions.sentencepiece else [character, character + "@@"]

    def unknown_characters(self, line: str) -> list[str]:
        unknown = (
            piece.removesuffix("@@") for piece in self._split(self.fold(line)) if piece not in self._ids
        )
        return [piece for piece in unknown if len(piece) == 1]

    def with_characters(self, characters: Sequence[str]) -> Self:
        forms = [
            form for character in characters for form in self._forms_of(character) if form not in self._ids
        ]
        return type(self)(self.files | {VOCABULARY_FILE: listed([*self.pieces, *forms])}, self.lowercase)
