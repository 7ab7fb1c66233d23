"""A glossary, indexed for finding its terms in sentences."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nmtkit.system.log import logger
from nmtkit.system.unicode import UNSPACED_ALPHABETS, WORD_OR_SYMBOL, normalize
from nmtkit.text.segment import Span

_UNIT = re.compile(f"[{UNSPACED_ALPHABETS}]|{WORD_OR_SYMBOL}")  # a term is made of whole ones
_ENDING = re.compile(r"['’]t\b|\+\+|#(?!\w)")
_MAX_ABBREVIATION = 3  # letters
_CONFLICTS_SHOWN = 10


class Entry(NamedTuple):
    line: int
    source: str
    target: str


class Term(NamedTuple):
    span: Span
    targets: Sequence[str]
    """The translations that are right. The first is the one that is put in if the output has none."""


def _key(term: str) -> str:
    key = " ".join(term.casefold().split())
    return key if key.isascii() else normalize(key).replace("’", "'")


def _is_other_word(term: str, sentence: str, span: Span) -> bool:
    """Whether text that matches a term is something else: `us` for US, or the start of `can't` or `C++`."""
    is_abbreviation = term.isupper() and len(term) <= _MAX_ABBREVIATION
    return (is_abbreviation and span.of(sentence).islower()) or bool(_ENDING.match(sentence, span.end))


class Glossary:
    def __init__(self, entries: Iterable[Entry], name: str) -> None:
        self._entries: dict[str, list[Entry]] = {}
        self._longest: dict[str, int] = {}
        """By first word, the characters in the longest term."""
        conflicts = []
        for entry in entries:
            key = _key(entry.source)
            earlier = self._entries.setdefault(key, [])
            if earlier and any(other.target.casefold() == entry.target.casefold() for other in earlier):
                continue
            if earlier and earlier[0].line != entry.line:
                conflicts.append((earlier[0], entry))
            earlier.append(entry)
            first = _UNIT.match(key)
            assert first
            self._longest[first[0]] = max(len(key), self._longest.get(first[0], 0))
        for entry, other in conflicts[:_CONFLICTS_SHOWN]:
            logger.warning(
                f"{name}: {entry.source!r:.60} is {entry.target!r:.60} on line {entry.line}, and "
                f"{other.target!r:.60} on line {other.line}. Either is accepted, and the first is preferred."
            )
        if len(conflicts) > _CONFLICTS_SHOWN:
            logger.warning(f"{name}: {len(conflicts) - _CONFLICTS_SHOWN:,} more rows give a second target.")

    def find(self, sentence: str, excluded: Sequence[Span]) -> list[Term]:
        """The terms in a sentence, as whole words in any case. Where two overlap, the longer one wins."""
        words = list(_UNIT.finditer(sentence))
        candidates = []
        for index, first in enumerate(words):
            longest = self._longest.get(_key(first[0]), 0)
            for last in words[index : index + longest]:
                span = Span(first.start(), last.end())
                key = _key(span.of(sentence))
                if len(key) > longest:
                    break
                entries = [
                    entry
                    for entry in self._entries.get(key, ())
                    if not _is_other_word(entry.source, sentence, span)
                ]
                if entries:
                    candidates.append(Term(span, [entry.target for entry in entries]))
        terms: list[Term] = []
        for term in sorted(candidates, key=lambda term: -term.span.size):
            if not any(map(term.span.overlaps, [*excluded, *(other.span for other in terms)])):
                terms.append(term)
        return terms
