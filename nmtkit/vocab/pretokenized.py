"""Subword models that work on words, with punctuation split off. Unknown pieces are spelt in bytes."""

import functools
import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from nmtkit.system.unicode import split_words
from nmtkit.vocab.base import CHARACTER_COVERAGE, SPECIAL_PIECES, Subwords, TooSmallError
from nmtkit.vocab.punctuation import JOINER, Piece, join, parse_piece, split

VOCABULARY_FILE = "vocabulary.json"
LONGEST_WORD = 100

_END = "</w>"  # closes a spelling in bytes, each of which joins what follows it
_FIXED_PIECES = (*SPECIAL_PIECES, *(f"<0x{byte:02X}>" for byte in range(256)), JOINER, _END)
_FIRST_BYTE = len(SPECIAL_PIECES)
_MAX_WORDS = 200_000  # how many words are learned from, and how many are cached


def most_common(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def vocabulary_file(pieces: Iterable[str]) -> dict[str, bytes]:
    return {VOCABULARY_FILE: json.dumps(list(dict.fromkeys(pieces)), ensure_ascii=False, indent=0).encode()}


class Pretokenized(Subwords):
    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        super().__init__(files, lowercase)
        self.pieces = json.loads(files[VOCABULARY_FILE])
        self._ids = {piece: index for index, piece in enumerate(self.pieces)}
        self._parsed_pieces = [
            *(Piece(b"", False, False) for _ in SPECIAL_PIECES),
            *(Piece(bytes([byte]), False, True) for byte in range(256)),
            Piece(b"", True, True),  # the joiner
            Piece(b"", True, False),  # the end of a spelling
            *map(parse_piece, self.pieces[len(_FIXED_PIECES) :]),
        ]
        self._cached_chunk = functools.lru_cache(_MAX_WORDS)(self._encode_chunk)

    @classmethod
    @abstractmethod
    def _learn_words(
        cls, words: dict[str, int], alphabet: list[str], merges: int
    ) -> tuple[list[str], dict[str, bytes]]:
        """Learn two pieces for each letter and up to `merges` longer ones. Also return any files to store."""

    @abstractmethod
    def _segment(self, word: str) -> list[str]:
        """A word's pieces. Those that are not in the vocabulary get spelt in bytes."""

    @classmethod
    def learn(cls, lines: Sequence[str], size: int) -> Self:
        words: Counter[str] = Counter()
        symbols: Counter[str] = Counter()  # letters, and punctuation with its joiners
        letters: set[str] = set()
        for chunk, count in Counter(chunk for line in lines for chunk in split_words(line)).items():
            for token, is_word in split(chunk):
                (words if is_word else symbols)[token] += count
        for word, count in words.items():
            letters.update(word)
            for letter in word:
                symbols[letter] += count

        covered = []
        remaining = CHARACTER_COVERAGE * symbols.total()
        for symbol, count in most_common(symbols):
            if remaining > 0:
                covered.append(symbol)
            remaining -= count
        alphabet = [symbol for symbol in covered if symbol in letters]
        pieces = [*_FIXED_PIECES, *(symbol for symbol in covered if symbol not in letters)]
        if size < (minimum := len(pieces) + 2 * len(alphabet)):
            raise TooSmallError(size, minimum)

        known = set(alphabet)
        usable = [
            item for item in most_common(words) if len(item[0]) <= LONGEST_WORD and known >= set(item[0])
        ]
        parts, files = cls._learn_words(dict(usable[:_MAX_WORDS]), alphabet, size - minimum)
        return cls(vocabulary_file(pieces + parts) | files)

    def _encode(self, lines: Sequence[str]) -> list[list[int]]:
        return [
            [index for chunk in split_words(line) for index in self._cached_chunk(chunk)] for line in lines
        ]

    def _encode_chunk(self, chunk: str) -> tuple[int, ...]:
        ids: list[int] = []
        for token, is_word in split(chunk):
            if not is_word:
                ids += self._spell(token)
                continue
            for start in range(0, len(token), LONGEST_WORD):  # segmenting is quadratic in a word's length
                if start > 0:
                    ids.append(self._ids[JOINER])
                for piece in self._segment(token[start : start + LONGEST_WORD]):
                    ids += self._spell(piece)
        return tuple(ids)

    def _spell(self, piece: str) -> list[int]:
        if piece in self._ids:
            return [self._ids[piece]]
        text, joins_left, joins_right = parse_piece(piece)
        ids = [self._ids[JOINER]] if joins_left else []
        ids += [_FIRST_BYTE + byte for byte in text]
        if not joins_right:
            ids.append(self._ids[_END])
        return ids

    def surfaces(self, line: str) -> list[str]:
        surfaces = super().surfaces(line)
        for position, index in enumerate(self.encode([line])[0]):
            if self.pieces[index] == _END:  # it is the last token of the character before it
                surfaces[position - 1 : position + 1] = "", surfaces[position - 1]
        return surfaces

    def _decode(self, ids: Sequence[int]) -> str:
        return self.fold_spaces(join(self._parsed_pieces[index] for index in ids))
