"""Subword models that work on words, with punctuation split off reversibly.

Decoding puts a space between two pieces unless one of them asks to be joined on that side. Punctuation asks
with a joiner: `(yes),` is `(￭ yes ￭) ￭,`. Parts of words ask in their library's way, with `@@` or `##`; as
those characters are punctuation, no word can be mistaken for such a part. Anything else is spelt in bytes.
"""

import functools
import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import regex

from nmtkit.text.lines import normalize
from nmtkit.text.subwords.base import CHARACTER_COVERAGE, SPECIAL_PIECES, Subwords, too_small

VOCABULARY_FILE = "vocabulary.json"
LONGEST_WORD = 100

_JOINER = "￭"
_END = "</w>"  # closes a spelling in bytes, each of which joins what follows it
_FIXED_PIECES = (*SPECIAL_PIECES, *(f"<0x{byte:02X}>" for byte in range(256)), _JOINER, _END)
_FIRST_BYTE = len(SPECIAL_PIECES)
_TOKEN = regex.compile(r"([\p{L}\p{N}\p{M}]+)|(.)", regex.DOTALL)
_MOST_WORDS = 200_000  # the commonest are learned from and cached: this bounds the memory of both


class Piece(NamedTuple):
    text: bytes
    joins_left: bool
    joins_right: bool


def _split(chunk: str) -> Iterator[tuple[str, bool]]:
    """The tokens of a run of non-spaces, each with whether it is a word. Punctuation carries joiners."""
    tokens = _TOKEN.findall(chunk)
    for index, (word, mark) in enumerate(tokens):
        if word:
            yield word, True
        else:
            before_word = index + 1 < len(tokens) and bool(tokens[index + 1][0])
            # A literal joiner is written as a space, which no token can be, to keep the spelling unambiguous.
            yield _JOINER * (index > 0) + mark.replace(_JOINER, " ") + _JOINER * before_word, False


def _meaning(piece: str) -> Piece:
    if piece in (_JOINER, _END):
        return Piece(b"", True, piece == _JOINER)
    text = piece.strip(_JOINER)
    left, right = piece.startswith(_JOINER), piece.endswith(_JOINER)
    if text.startswith("##"):
        text, left = text[2:], True
    elif text.endswith("@@"):
        text, right = text[:-2], True
    return Piece(text.replace(" ", _JOINER).encode(), left, right)


def _commonest(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


class Pretokenized(Subwords):
    def __init__(self, files: dict[str, bytes]) -> None:
        super().__init__(files)
        self.pieces = json.loads(files[VOCABULARY_FILE])
        self._ids = {piece: index for index, piece in enumerate(self.pieces)}
        self._meanings = [
            *(Piece(b"", False, False) for _ in SPECIAL_PIECES),
            *(Piece(bytes([byte]), False, True) for byte in range(256)),
            *map(_meaning, self.pieces[_FIRST_BYTE + 256 :]),
        ]
        self._cached_chunk = functools.lru_cache(_MOST_WORDS)(self._encode_chunk)

    @classmethod
    @abstractmethod
    def _learn_words(
        cls, words: dict[str, int], alphabet: list[str], merges: int
    ) -> tuple[list[str], dict[str, bytes]]:
        """Two pieces for each letter and at most `merges` longer ones, with any files of the library's."""

    @abstractmethod
    def _segment(self, word: str) -> list[str]:
        """A word's pieces. Those that are not in the vocabulary get spelt in bytes."""

    @classmethod
    def learn(cls, lines: Sequence[str], size: int) -> Self:
        words: Counter[str] = Counter()
        symbols: Counter[str] = Counter()  # letters, and punctuation with its joiners
        letters: set[str] = set()
        for chunk, count in Counter(chunk for line in lines for chunk in line.split()).items():
            for token, is_word in _split(chunk):
                (words if is_word else symbols)[token] += count
        for word, count in words.items():
            letters.update(word)
            for letter in word:
                symbols[letter] += count

        covered, left = [], CHARACTER_COVERAGE * symbols.total()
        for symbol, count in _commonest(symbols):
            if left > 0:
                covered.append(symbol)
            left -= count
        alphabet = [symbol for symbol in covered if symbol in letters]
        pieces = [*_FIXED_PIECES, *(symbol for symbol in covered if symbol not in letters)]
        if size < (minimum := len(pieces) + 2 * len(alphabet)):
            raise too_small(size, minimum)

        known = set(alphabet)
        usable = [
            item for item in _commonest(words) if len(item[0]) <= LONGEST_WORD and known >= set(item[0])
        ]
        parts, files = cls._learn_words(dict(usable[:_MOST_WORDS]), alphabet, size - minimum)
        vocabulary = json.dumps(list(dict.fromkeys(pieces + parts)), ensure_ascii=False, indent=0)
        return cls({VOCABULARY_FILE: vocabulary.encode(), **files})

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        return [[index for chunk in line.split() for index in self._cached_chunk(chunk)] for line in lines]

    def _encode_chunk(self, chunk: str) -> tuple[int, ...]:
        ids: list[int] = []
        for token, is_word in _split(chunk):
            if not is_word:
                ids += self._spell(token)
                continue
            for start in range(0, len(token), LONGEST_WORD):  # segmenting is quadratic in a word's length
                ids += [self._ids[_JOINER]] * (start > 0)
                for piece in self._segment(token[start : start + LONGEST_WORD]):
                    ids += self._spell(piece)
        return tuple(ids)

    def _spell(self, piece: str) -> list[int]:
        if piece in self._ids:
            return [self._ids[piece]]
        text, joins_left, joins_right = _meaning(piece)
        spelling = [_FIRST_BYTE + byte for byte in text]
        return [self._ids[_JOINER]] * joins_left + spelling + [self._ids[_END]] * (not joins_right)

    def decode(self, ids: Sequence[int]) -> str:
        text, joined = bytearray(), True
        for index in ids:
            piece = self._meanings[index]
            text += piece.text if joined or piece.joins_left else b" " + piece.text
            joined = piece.joins_right
        return normalize(text.decode(errors="replace"))
