"""Masking a sentence: what has to be copied is replaced by short strings that translators copy well."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nmtkit.text.glossary import Glossary
from nmtkit.text.offsets import Edit, Edited, apply_edits
from nmtkit.text.placeholders import Protected
from nmtkit.text.requirements import (
    Copy,
    Enforcement,
    GlossaryTerm,
    MaskMaker,
    Requirement,
    find_numbers,
    missing_from,
)
from nmtkit.text.segment import Span

# Many tokenizers turn ½ into three characters, and ² into 2. Any number or unit before one goes with it.
_COMPATIBILITY_FORM = re.compile(r"(?:\b\d++|\b[A-Za-z]{1,3})?[¼-¾⅐-⅞¹²³⁰⁴-⁹₀-₉™℃№]++")
_ANGLE_BRACKET = re.compile("[<>]")
_ORDINAL_ENDING = re.compile(r"(?:st|nd|rd|th)\b")
_ENDINGS = ".:!?… "


class Reading(NamedTuple):
    """How a translator wants to read a sentence."""

    text: str
    """It differs from the sentence in letter case alone."""
    capitals: Sequence[Span] = ()
    """The spans that were in capitals, and whose translations have to be."""
    unreadable: Sequence[Span] = ()
    """The runs of characters that the translator lacks."""


def is_cased(character: str) -> bool:
    """Whether it is a letter of a script that puts spaces between words."""
    return character.isupper() or character.islower()


def _must_be_copied(sentence: str, span: Span) -> bool:
    """Whether some unreadable characters are symbols, or a whole word."""
    text = span.of(sentence)
    if text.isalpha():
        neighbours = sentence[: span.start][-1:] + sentence[span.end :][:1]
        return not any(map(str.isalpha, neighbours))
    # A language has its own quotation marks and punctuation.
    return all(
        unicodedata.category(character)[0] in "SL" or character in "{}[]#%&*@\\§" for character in text
    )


class MaskedSentence:
    """A sentence, what its translation has to contain, and the text that the translator reads for it."""

    def __init__(
        self,
        text: str,
        protected: Sequence[Protected],
        reading: Reading | None = None,
        glossary: Glossary | None = None,
        reserved: Sequence[Span] = (),
    ) -> None:
        """Numbers and symbols are kept only if there is a `reading`. The `reserved` spans are left alone."""
        self.text = text
        self.protected = protected
        self.reading = reading or Reading(text)
        counts = [str(string.number) for string in protected if string.number is not None]
        # With the number 1 as a mask, the name X1 cannot be another.
        masks = MaskMaker(" X".join([text, *counts]))
        self.requirements: list[Requirement] = [
            Copy(string.span, string.span.of(text), self._mask(string, counts, masks), Enforcement.MASK)
            for string in protected
        ]
        taken = [*(string.span for string in protected), *reserved]
        self.whole_term = ""
        """The translation, if the sentence is nothing but a glossary's term."""
        for term in glossary.find(text, taken) if glossary else ():
            self.requirements.append(GlossaryTerm(term, term.span.start == 0 and text[0].isupper()))
            taken.append(term.span)
            if term.span.start == 0 and not text[term.span.end :].strip(_ENDINGS):
                self.whole_term = term.targets[0] + text[term.span.end :]
        if reading:
            for span in self._fragile_spans():
                if not any(map(span.overlaps, taken)):
                    mask = masks.number() if text[span.start].isnumeric() else masks.name()
                    self.requirements.append(Copy(span, span.of(text), mask, Enforcement.NONE))
                    taken.append(span)
            self.requirements += find_numbers(text, taken, masks)
        self.masked = self._apply_masks()
        """What the translator reads."""

    def _mask(self, string: Protected, counts: list[str], masks: MaskMaker) -> str:
        """A plural form's count is masked by a number of that form, unless the sentence has it twice."""
        if string.number is None:
            return masks.of(string.span.of(self.text))
        words = apply_edits(self.text, (Edit(other.span, " ") for other in self.protected)).text
        is_unique = [*re.findall(r"\d+", words), *counts].count(str(string.number)) == 1
        return str(string.number) if is_unique else masks.number()

    def _fragile_spans(self) -> list[Span]:
        """The symbols that the translator may change or lack."""
        forms = () if self.text.isascii() else _COMPATIBILITY_FORM.finditer(self.text)
        symbols = [span for span in self.reading.unreadable if _must_be_copied(self.text, span)]
        angles = _ANGLE_BRACKET.finditer(self.text)
        return [Span(*found.span()) for found in itertools.chain(forms, angles)] + symbols

    @property
    def has_emphasis(self) -> bool:
        """Whether only a part of the sentence is in capitals."""
        return any(span.size < len(self.text) for span in self.reading.capitals)

    def _apply_masks(self) -> Edited:
        edits = []
        for requirement in self.requirements:
            if requirement.enforcement > Enforcement.NONE:
                before, after = (" " if is_padded else "" for is_padded in self.padding(requirement))
                edits.append(Edit(requirement.span, before + requirement.mask + after))
        return apply_edits(self.reading.text, edits)

    def padding(self, requirement: Requirement) -> tuple[bool, bool]:
        """The sides on which a mask needs a space, so as not to merge with its neighbour.

        A number gets none, because it keeps its ending, as in `1990s`.
        """
        if not isinstance(requirement, Copy):
            return False, False
        before, after = self.touches(requirement.span)
        is_ordinal = requirement.mask.isdigit() and _ORDINAL_ENDING.match(self.text, requirement.span.end)
        return before, after and not is_ordinal

    def touches(self, span: Span) -> tuple[bool, bool]:
        """On each side of a span, whether a word, a number or a protected string is stuck to it."""
        before = self.text[: span.start][-1:]
        after = self.text[span.end :][:1]
        others = [other.span for other in self.protected]
        return (
            is_cased(before) or before.isdigit() or any(other.end == span.start for other in others),
            is_cased(after) or after.isdigit() or any(other.start == span.end for other in others),
        )

    @property
    def constraints(self) -> list[str]:
        """The phrases that the translator has to be made to write, each as often as it is needed."""
        forced = {need.mask for need in self.requirements if need.enforcement == Enforcement.CONSTRAIN}
        return [need.mask for need in self.requirements if need.mask in forced]

    def enforce_missing(self, outputs: Sequence[str], most: Enforcement, fits: Callable[[str], bool]) -> bool:
        """Enforce more strongly whatever an output lacks. Return whether to translate again.

        Nothing changes if the masked text would no longer fit the translator.
        """
        missing = {need for output in outputs for need in missing_from(output, self.requirements)}
        before = {need: need.enforcement for need in missing if need.enforcement < most}
        if not before:
            return False
        for need in before:
            # Masking a string by itself would change nothing.
            need.enforcement = most if need.mask == need.span.of(self.text) else Enforcement(before[need] + 1)
        masked = self._apply_masks()
        if not fits(masked.text):
            for need, enforcement in before.items():
                need.enforcement = enforcement
            return False
        self.masked = masked
        return True
