"""Splitting punctuation off words, reversibly.

Punctuation carries a joiner on each side that had no space: `(yes),` is `(￭ yes ￭) ￭,`. Subwords carry their
library's own mark, `@@` or `##`. Those characters are punctuation, so no word can be mistaken for a subword.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from nmtkit.system.unicode import normalize

JOINER = "￭"


@functools.cache
def _token_finder() -> Callable[[str], list[tuple[str, str]]]:
    import regex  # it is slow to import, and most models never need it

    return regex.compile(r"([\p{L}\p{N}\p{M}]+)|(.)", regex.DOTALL).findall


class Piece(NamedTuple):
    text: bytes
    joins_left: bool
    joins_right: bool


def split(chunk: str) -> Iterator[tuple[str, bool]]:
    """The tokens of a run of non-spaces, each with whether it is a word."""
    tokens = _token_finder()(chunk)
    for index, (word, mark) in enumerate(tokens):
        if word:
            yield word, True
        else:
            before_word = index + 1 < len(tokens) and bool(tokens[index + 1][0])
            left = JOINER if index > 0 else ""
            right = JOINER if before_word else ""
            # A literal joiner is written as a space, which no token can be, to keep the spelling unambiguous.
            yield left + mark.replace(JOINER, " ") + right, False


def parse_piece(token: str) -> Piece:
    """A token's text without its joining marks, and the sides on which it had them."""
    text = token.strip(JOINER)
    left = token.startswith(JOINER)
    right = token.endswith(JOINER)
    if text.startswith("##"):
        text = text[2:]
        left = True
    elif text.endswith("@@"):
        text = text[:-2]
        right = True
    return Piece(text.replace(" ", JOINER).encode(), left, right)


def join(pieces: Iterable[Piece]) -> str:
    """Normalized text, with a space between two pieces unless one of them is marked to join on that side."""
    text = bytearray()
    joined = True
    for piece in pieces:
        text += piece.text if joined or piece.joins_left else b" " + piece.text
        joined = piece.joins_right
    return normalize(text.decode(errors="replace"))
