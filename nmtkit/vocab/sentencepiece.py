"""SentencePiece's BPE and unigram models, set up so that they lose no text."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Self

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from nmtkit.system.unicode import normalize
from nmtkit.vocab.base import BOS, CHARACTER_COVERAGE, EOS, UNK, Subwords, TooSmallError

# SentencePiece writes a space as this character, so a literal one has to be spelt in bytes. While encoding
# it is replaced by a white space character that normalized text never holds, which encodes as one byte.
_SPACE_MARK = "▁"
_STAND_IN = "\x1f"

# SentencePiece skips lines over 4,192 bytes, and a character takes up to four.
_LONGEST_TRAINING_LINE = 1000


class _SentencePiece(Subwords):
    file_names = ("sentencepiece.model",)

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        super().__init__(files, lowercase)
        self._model = SentencePieceProcessor(model_proto=files[self.file_names[0]])
        self.pieces = self._model.id_to_piece(list(range(len(self._model))))
        (self._stand_in,) = self._byte_ids(_STAND_IN)
        self._space_mark = self._byte_ids(_SPACE_MARK)

    def _byte_ids(self, text: str) -> list[int]:
        return [self._model.piece_to_id(f"<0x{byte:02X}>") for byte in text.encode()]

    @classmethod
    def learn(cls, lines: Sequence[str], size: int) -> Self:
        def sentences() -> Iterator[str]:
            yield "."  # a sample of nothing but characters that SentencePiece ignores would fail
            for line in lines:
                for start in range(0, len(line), _LONGEST_TRAINING_LINE):
                    yield line[start : start + _LONGEST_TRAINING_LINE].replace(_SPACE_MARK, " ")

        model = io.BytesIO()
        try:
            SentencePieceTrainer.train(
                sentence_iterator=sentences(),
                model_writer=model,
                model_type=cls.kind,
                vocab_size=max(size, EOS + 257),  # below this it fails before it has counted characters
                hard_vocab_limit=False,
                character_coverage=CHARACTER_COVERAGE,
                normalization_rule_name="identity",
                byte_fallback=True,
                unk_id=UNK,
                bos_id=BOS,
                eos_id=EOS,
                num_threads=8,  # fixed, because the result depends on it
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            if found := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
                raise TooSmallError(size, int(found[1])) from None
            raise
        return cls({cls.file_names[0]: model.getvalue()})

    def _encode(self, lines: Sequence[str]) -> list[list[int]]:
        return [
            self._encode_with_space_marks(line) if _SPACE_MARK in line else self._model.encode(line)
            for line in lines
        ]

    def _encode_with_space_marks(self, line: str) -> list[int]:
        ids: list[int] = []
        for index in self._model.encode(line.replace(_SPACE_MARK, _STAND_IN)):
            ids += self._space_mark if index == self._stand_in else [index]
        return ids

    def _decode(self, ids: Sequence[int]) -> str:
        return self.fold_spaces(normalize(self._model.decode(list(ids)))) if ids else ""


class SentencePieceBpe(_SentencePiece):
    kind = "bpe"


class SentencePieceUnigram(_SentencePiece):
    kind = "unigram"
    sample_characters = 30_000_000  # it builds a suffix array over the sample
