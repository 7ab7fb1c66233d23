"""What a sentence's translation has to contain, and checking that it does."""

import enum
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from nmtkit.system.unicode import UNSPACED, UNSPACED_ALPHABETS
from nmtkit.text.glossary import Term
from nmtkit.text.placeholders import is_numeric
from nmtkit.text.segment import Span

_DIGITS = re.compile(r"\d+")
_NUMBER = re.compile(r"\d++(?:[.,:-]\d++)*+")
# 5 p.m. may rightly become 17 Uhr, and the other way round.
_HOURS = re.compile(r"(?:[–-]|\sto\s)?[\d:.]{0,5}\s?(?:[ap]\.?m\b|Uhr\b|h(?:\b|\d)|heures\b)", re.IGNORECASE)
_MAX_ENDING = 3  # the letters that inflection may add to a short term. A long one may also start a compound
_SHORT_TERM = 4


class Enforcement(enum.IntEnum):
    """What is done to make a string appear. Each step is taken only if the one before it failed."""

    NONE = 0
    """The translator reads the source as it is."""
    MASK = 1
    """It reads the mask in its place, and usually copies that."""
    CONSTRAIN = 2
    """It is made to write the mask, too."""


class Requirement(ABC):
    def __init__(self, span: Span, wanted: str, mask: str, enforcement: Enforcement) -> None:
        self.span = span
        self.wanted = wanted
        """What the finished translation has to contain."""
        self.mask = mask
        self.enforcement = enforcement

    @property
    def is_masked(self) -> bool:
        """Whether the translator reads a mask that has to be replaced afterwards."""
        return self.enforcement > Enforcement.NONE and self.mask != self.wanted

    def find(self, output: str) -> list[Span]:
        """Where the translator's output has this string or its mask."""
        if not self.is_masked:
            return self._find_wanted(output)
        before = r"(?<!\d)" if self.mask.isdigit() else ""
        pattern = re.compile(rf"{before}{self.mask}(?!\d)", re.IGNORECASE)
        return [Span(*found.span()) for found in pattern.finditer(output)]

    @abstractmethod
    def _find_wanted(self, output: str) -> list[Span]: ...


class Copy(Requirement):
    """A string that has to come out unchanged."""

    def _find_wanted(self, output: str) -> list[Span]:
        return [Span(*found.span()) for found in re.finditer(re.escape(self.wanted), output)]


class Number(Requirement):
    """A number whose digits have to come out in order, with any separators."""

    def _find_wanted(self, output: str) -> list[Span]:
        wanted = _digits_of(self.wanted)
        groups = list(_DIGITS.finditer(output))
        spans = []
        for index, first in enumerate(groups):
            digits = ""
            for last in groups[index : index + len(wanted)]:
                digits += _digits_of(last[0])
                if digits.lstrip("0") == wanted.lstrip("0"):
                    spans.append(Span(first.start(), last.end()))
                    break
        return spans


def _digits_of(text: str) -> str:
    return "".join(str(int(character)) for character in text if character.isdecimal())


class GlossaryTerm(Requirement):
    """A term that has to come out as one of its translations, perhaps inflected."""

    def __init__(self, term: Term, is_first_word: bool) -> None:
        target = term.targets[0]
        if is_first_word and target.split()[0].islower():
            target = target[0].upper() + target[1:]
        super().__init__(term.span, target, target, Enforcement.NONE)
        self._pattern = re.compile("|".join(map(_inflected, term.targets)))

    def _find_wanted(self, output: str) -> list[Span]:
        return [Span(*found.span()) for found in self._pattern.finditer(output)]


def _inflected(term: str) -> str:
    """A pattern for a term at the start of a word, with its first letter in either case, and any ending."""
    rest = re.sub(r"\\?\s", r"\\s", re.escape(term[1:])).replace("’", "'").replace("'", "['’]")
    first = re.escape(term[0])
    if re.match(f"[{UNSPACED}{UNSPACED_ALPHABETS}]", term):
        return first + rest
    ending = rf"(?!\w{{{_MAX_ENDING + 1}}})" if len(term) <= _SHORT_TERM else ""
    return rf"(?<![^\W{UNSPACED}])(?i:{first}){rest}{ending}"


class MaskMaker:
    """Makes short strings that models copy well, and that a sentence does not have."""

    def __init__(self, sentence: str) -> None:
        self._sentence = sentence.upper()
        self._names = map("X{}".format, itertools.count(1))
        self._numbers = map(str, itertools.count(37, 11))

    def _unused(self, candidates: Iterator[str]) -> str:
        return next(candidate for candidate in candidates if candidate not in self._sentence)

    def name(self) -> str:
        return self._unused(self._names)

    def number(self) -> str:
        """A number gives the words around it the right form, as in "37 items"."""
        return self._unused(self._numbers)

    def of(self, protected: str) -> str:
        return self.number() if is_numeric(protected) else self.name()


def find_numbers(sentence: str, excluded: Sequence[Span], masks: MaskMaker) -> Iterator[Number]:
    for found in _NUMBER.finditer(sentence):
        span = Span(*found.span())
        if not (_HOURS.match(sentence, span.end) or any(map(span.overlaps, excluded))):
            # A short number that is missing was spelt out, and a long one was garbled.
            mask = masks.number() if span.size > 2 else found[0]
            yield Number(span, found[0], mask, Enforcement.NONE)


def missing_from(output: str, requirements: Sequence[Requirement]) -> list[Requirement]:
    """The requirements that an output does not meet. Two that want the same string need it twice."""
    missing = []
    used: set[tuple[type, Span]] = set()
    for requirement in requirements:
        unused = (span for span in requirement.find(output) if (type(requirement), span) not in used)
        if span := next(unused, None):
            used.add((type(requirement), span))
        else:
            missing.append(requirement)
    return missing
