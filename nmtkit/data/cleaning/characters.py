"""One fast pass over the characters of many texts, to find their words and what needs a closer look."""

import enum
import functools
import sys
from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray


class Kind(enum.IntFlag):
    """What a character may be part of."""

    WORD = enum.auto()
    NUMBER = enum.auto()
    MARKUP = enum.auto()
    MENU = enum.auto()
    MOJIBAKE = enum.auto()
    UNREADABLE = enum.auto()


MENU_SEPARATORS = r"|>\u00b7\u2022\u203a"
_CHARACTERS = {
    Kind.WORD: r"\p{L}\p{M}",
    Kind.NUMBER: r"\d",
    Kind.MARKUP: r"<@/",
    Kind.MENU: MENU_SEPARATORS,
    # How the commonest bytes of UTF-8 look when they are read in another encoding.
    Kind.MOJIBAKE: r"\xc2-\xc5\xce-\xd1\xd7-\xd9\xa1-\xa9\xac-\xba\xbc-\xbe\u0402\u0403\u0455\u20ac\u221a",
    Kind.UNREADABLE: r"\x00-\x08\x0e-\x1b\x7f-\x9f\ufffd",
}


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


@functools.cache
def _kinds_by_code_point() -> NDArray[np.uint8]:
    every_character = (
        np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    )
    table = np.zeros(len(every_character), np.uint8)
    for kind, characters in _CHARACTERS.items():
        for run in regex.finditer(f"[{characters}]+", every_character):
            table[run.start() : run.end()] |= kind.value
    return table


def kinds_in(texts: Sequence[str]) -> NDArray[np.uint8]:
    """For each line of text, the union of its characters' kinds."""
    code_points = _code_points("\n" + "\n".join(texts))
    starts = np.flatnonzero(code_points == ord("\n"))
    return np.bitwise_or.reduceat(_kinds_by_code_point().take(code_points), starts)


def words_in(texts: Sequence[str]) -> list[list[str]]:
    """For each line of text, its runs of letters, in lowercase."""
    code_points = _code_points("\n".join(texts).lower())
    is_letter = _kinds_by_code_point().take(code_points) & Kind.WORD.value > 0
    letters = np.where(is_letter | (code_points == ord("\n")), code_points, ord(" ")).astype("<u4")
    return [line.split() for line in letters.tobytes().decode("utf-32-le").split("\n")]
