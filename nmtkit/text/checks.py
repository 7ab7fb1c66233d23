"""The tests of a bad translation. Translating warns of what they find, and `distill` and `clean` drop it."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Literal, Self

from nmtkit.system.unicode import UNSPACED

MIN_OWN_SHARE = 0.1
"""A text is a copy if a smaller share of its letters is in words that the other side lacks."""
MAX_LENGTH_RATIO = 2
LENGTH_SLACK = 15
"""The characters that are added to both lengths, because the ratio of short texts varies more."""
_LONGEST_NAME = 5  # words
_LONGEST_WORD = 20
_WORD = re.compile(r"[^\W\d_]{2,}")  # a single letter may be part of a mask
_PAIRED_MARKS = {
    "brackets": re.compile(r"[()\[\]（）【】]"),
    "quotation marks": re.compile(r"""["“”„«»‹›‚「」『』《》]|&quot;"""),
}
_LOOP = r"(?<!\w)(\D{12,100}?)\1{2}|(\D{2,11}?)\2{4}"
_DENSE = f"[{UNSPACED}\uac00-\ud7af]"

Kind = Literal[
    "empty",
    "untranslated",
    "repetitive",
    "too short",
    "too long",
    "cut off",
    "incomplete",
    "punctuation",
    "language",
    "left out",
    "glossary",
    "input",
    "chatter",
    "tags",
]


class Finding(str):
    """A warning about one translation. It reads as its message, and a program can ask for its `kind`."""

    kind: Kind

    def __new__(cls, kind: Kind, message: str) -> Self:
        finding = super().__new__(cls, message)
        finding.kind = kind
        return finding

    def __reduce__(self) -> tuple[type[Self], tuple[Kind, str]]:
        return type(self), (self.kind, str(self))


Check = Callable[[str, str], Finding | None]
"""It takes a source and its translation."""


def own_words(left: list[str], right: list[str]) -> tuple[list[str], list[str]]:
    """The words of each side that the other side lacks."""
    shared = set(left).intersection(right)
    if not shared:
        return left, right
    return [word for word in left if word not in shared], [word for word in right if word not in shared]


def _length(text: str) -> int:
    """A length that is comparable between scripts. A Chinese character says as much as three letters."""
    return len(text) if text.isascii() else len(text) + 2 * len(re.findall(_DENSE, text))


def length_ratio(source: str, translation: str) -> float:
    return (_length(translation) + LENGTH_SLACK) / (_length(source) + LENGTH_SLACK)


def _has_loop(text: str) -> bool:
    words = text.split()
    # The search is slow. A loop repeats a pair of words, or else makes one long word.
    repeats_a_pair = len(set(itertools.pairwise(words))) < len(words) - 1
    may_loop = repeats_a_pair or max(map(len, words), default=0) > _LONGEST_WORD
    return may_loop and bool(re.search(_LOOP, f"{text} "))


def check_empty(source: str, translation: str) -> Finding | None:
    return None if translation.strip() else Finding("empty", "the translation is empty.")


def own_share(source: str, translation: str) -> float:
    """The share of a translation's letters that is in words which the source lacks."""
    words = _WORD.findall(translation.lower())
    own, _ = own_words(words, _WORD.findall(source.lower()))
    return sum(map(len, own)) / sum(map(len, words)) if words else 1.0


def check_copy(source: str, translation: str) -> Finding | None:
    """A name may rightly be copied. It is short, and most of its words have capitals."""
    if own_share(source, translation) >= MIN_OWN_SHARE:
        return None
    later = _WORD.findall(source)[1:]
    if len(later) < 2 * _LONGEST_NAME and _WORD.findall(source.lower()) != _WORD.findall(translation.lower()):
        return None  # a list of names may need no more than another order, or one small word
    common = [word for word in later if word == word.lower()]
    if len(later) >= _LONGEST_NAME or (common and 2 * len(common) >= len(later)):
        return Finding("untranslated", "the translation is a copy of its source.")
    return None


def check_punctuation(source: str, translation: str) -> Finding | None:
    for name, marks in _PAIRED_MARKS.items():
        wanted = len(marks.findall(source)) // 2 * 2
        if wanted and len(marks.findall(translation)) < wanted:
            return Finding("punctuation", f"the translation lacks some of its source's {name}.")
    return None


def check_repetition(source: str, translation: str) -> Finding | None:
    if _has_loop(translation) and not _has_loop(source):
        return Finding("repetitive", "the translation repeats itself.")
    return None


def check_length(source: str, translation: str, usual_ratio: float = 1.0) -> Finding | None:
    ratio = length_ratio(source, translation) / usual_ratio
    if ratio > MAX_LENGTH_RATIO:
        return Finding("too long", "the translation is far longer than its source.")
    if ratio < 1 / MAX_LENGTH_RATIO and translation.strip():
        return Finding("too short", "the translation is far shorter than its source.")
    return None


def checks_for(usual_ratio: float) -> Sequence[Check]:
    """All the checks, for a pair of languages whose translations usually have this `length_ratio`."""
    length = functools.partial(check_length, usual_ratio=usual_ratio)
    return check_empty, check_copy, check_repetition, length, check_punctuation


def run_checks(source: str, translation: str, checks: Sequence[Check] = checks_for(1.0)) -> list[Finding]:
    return [finding for check in checks if (finding := check(source, translation))]
