"""Splitting punctuation off words, reversibly.

Punctuation carries a joiner on each side that had no space: `(yes),` is `(￭ yes ￭) ￭,`. Parts of words ask to
be joined in their library's way, with `@@` or `##`; as those characters are punctuation, no word can be
mistaken for such a part.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from nmtkit.system.unicode import normalize

JOINER = "￭"

_TOKEN = regex.compile(r"([\p{L}\p{N}\p{M}]+)|(.)", regex.DOTALL)


class Piece(NamedTuple):
    text: bytes
    joins_left: bool
    joins_right: bool


def split(chunk: str) -> Iterator[tuple[str, bool]]:
    """The tokens of a run of non-spaces, each with whether it is a word."""
    tokens = _TOKEN.findall(chunk)
    for index, (word, mark) in enumerate(tokens):
        if word:
            yield word, True
        else:
            before_word = index + 1 < len(tokens) and bool(tokens[index + 1][0])
            # A literal joiner is written as a space, which no token can be, to keep the spelling unambiguous.
            yield JOINER * (index > 0) + mark.replace(JOINER, " ") + JOINER * before_word, False


def meaning(token: str) -> Piece:
    text = token.strip(JOINER)
    left, right = token.startswith(JOINER), token.endswith(JOINER)
    if text.startswith("##"):
        text, left = text[2:], True
    elif text.endswith("@@"):
        text, right = text[:-2], True
    return Piece(text.replace(" ", JOINER).encode(), left, right)


def join(pieces: Iterable[Piece]) -> str:
    """Normalized text, with a space between two pieces unless one of them asks to be joined on that side."""
    text, joined = bytearray(), True
    for piece in pieces:
        text += piece.text if joined or piece.joins_left else b" " + piece.text
        joined = piece.joins_right
    return normalize(text.decode(errors="replace"))
