"""A vocabulary of whole words and punctuation marks. Unlike the others it loses text: the rare words."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

from nmtkit.errors import InputError, option
from nmtkit.system.log import logger
from nmtkit.vocab import punctuation
from nmtkit.vocab.base import SPECIAL_PIECES, UNK, Subwords
from nmtkit.vocab.pretokenized import VOCABULARY_FILE, most_common, vocabulary_file


def _tokens(line: str) -> Iterator[str]:
    return (token for chunk in line.split() for token, _ in punctuation.split(chunk))


class Words(Subwords):
    kind = "word"
    file_names = (VOCABULARY_FILE,)
    keeps_no_break_spaces = False  # with no bytes to spell it in, a rare one would be an unknown word

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        super().__init__(files, lowercase)
        self.pieces = json.loads(files[VOCABULARY_FILE])
        self._ids = {piece: index for index, piece in enumerate(self.pieces)}

    @classmethod
    def learn(cls, lines: Sequence[str], size: int, min_count: int = 1) -> Self:
        if size <= len(SPECIAL_PIECES):
            raise InputError(
                f"A vocabulary of {size} is too small: with the special tokens, the minimum is "
                f"{len(SPECIAL_PIECES) + 1}. Raise {option('vocab_size')}."
            )
        counts = Counter(token for line in lines for token in _tokens(line))
        words = [word for word, count in most_common(counts) if count >= min_count]
        if not words:
            raise InputError(
                f"No word of the training text occurs {min_count:,} times. Lower {option('min_count')}."
            )
        pieces = [*SPECIAL_PIECES, *words]
        if cut := pieces[size:]:
            logger.warning(
                f"A vocabulary of {size:,} leaves out {len(cut):,} words, which make up "
                f"{sum(counts[word] for word in cut) / counts.total():.1%} of the text and become unknown. "
                f"Raise {option('vocab_size')} to {len(pieces)} to keep them."
            )
        return cls(vocabulary_file(pieces[:size]))

    def _encode(self, lines: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(token, UNK) for token in _tokens(line)] for line in lines]

    def _decode(self, ids: Sequence[int]) -> str:
        return punctuation.join(punctuation.parse_piece(self.pieces[index]) for index in ids)

    def surfaces(self, line: str) -> list[str]:
        """An unknown word is shown as it was written, with a star."""
        if self.reserved.spans(line):
            return super().surfaces(line)
        return [
            " " + punctuation.parse_piece(token).text.decode() + ("" if token in self._ids else "*")
            for token in _tokens(self.fold(line))
        ]
