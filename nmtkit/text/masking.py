"""One sentence on its way through the model: what the model reads, and what it has written so far."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

from nmtkit.decoding.decoder import Decoder
from nmtkit.search.request import Hypothesis
from nmtkit.text.offsets import Edit, Edited, apply_edits
from nmtkit.text.placeholders import Protected, example_number
from nmtkit.text.requirements import (
    Copy,
    Effort,
    GlossaryTerm,
    Requirement,
    StandIns,
    find_numbers,
    missing_from,
)
from nmtkit.text.segment import Span
from nmtkit.translation.options import TextOptions
from nmtkit.translation.seq2seq.capitals import Recased, recase
from nmtkit.translation.seq2seq.unknown_tokens import unknown_spans

# Many tokenizers turn ½ into three characters, and ² into 2. Any number or unit before one goes with it.
_COMPATIBILITY_FORM = re.compile(r"(?:\b\d++|\b[A-Za-z]{1,3})?[¼-¾⅐-⅞¹²³⁰⁴-⁹₀-₉™℃№]++")


def is_cased(character: str) -> bool:
    """Whether it is a letter of a script that puts spaces between words."""
    return character.isupper() or character.islower()


def _must_be_copied(sentence: str, span: Span) -> bool:
    """Whether characters that the vocabulary lacks are symbols, or a whole word."""
    text = span.of(sentence)
    if text.isalpha():
        neighbours = sentence[: span.start][-1:] + sentence[span.end :][:1]
        return not any(map(str.isalpha, neighbours))
    # A language has its own quotation marks and punctuation.
    return all(unicodedata.category(one)[0] in "SL" or one in "{}[]#%&*@\\§" for one in text)


class Draft:
    def __init__(
        self, decoder: Decoder, text: str, protected: Sequence[Protected], options: TextOptions
    ) -> None:
        self.decoder = decoder
        self.text = text
        self.protected = protected
        self.requirements: list[Requirement] = []
        """The protected strings come first, in order."""
        self.outputs: list[tuple[str, Hypothesis]] = []
        """The model's latest outputs as text, the best first."""
        self.sample_key: tuple[int, ...] = ()
        self.has_tags = False
        spans = [one.span for one in protected]
        subwords = decoder.source_subwords
        reserved = list(itertools.starmap(Span, subwords.reserved.spans(text)))
        self.recased = recase(subwords, text, spans + reserved) if options.protect else Recased(text)
        examples = {span: number for span in spans if (number := example_number(span.of(text)))}
        # With the number 1 as a stand-in, the name X1 cannot be another.
        stand_ins = StandIns(" X".join([text, *examples.values()]))
        for span in spans:
            if span not in examples:
                stand_in = stand_ins.of(span.of(text))
            elif re.findall(r"\d+", text).count(examples[span]) == 1:
                stand_in = examples[span]
            else:
                stand_in = stand_ins.number()
            self.requirements.append(Copy(span, span.of(text), stand_in, Effort.SUBSTITUTE))
        spans += reserved
        if options.glossary:
            terms = options.glossary.find(text, spans)
            self.requirements += [
                GlossaryTerm(one, one.span.start == 0 and text[0].isupper()) for one in terms
            ]
            spans += [term.span for term in terms]
        self.model_input = self._model_input()
        (self.ids,) = subwords.encode([self.model_input])
        if options.protect:
            for span in self._fragile_spans():
                if not any(map(span.overlaps, spans)):
                    is_number = text[span.start].isnumeric()
                    stand_in = stand_ins.number() if is_number else stand_ins.name()
                    self.requirements.append(Copy(span, span.of(text), stand_in, Effort.NONE))
                    spans.append(span)
            self.requirements += find_numbers(text, spans, stand_ins)

    def _fragile_spans(self) -> list[Span]:
        """The symbols that the tokenizer may change or lack."""
        spans = (
            [Span(*found.span()) for found in _COMPATIBILITY_FORM.finditer(self.text)]
            if not self.text.isascii()
            else []
        )
        subwords = self.decoder.source_subwords
        if subwords.unknown in self.ids and subwords.unknown not in subwords.banned:
            unknown = itertools.starmap(Span, unknown_spans(subwords, self.text))
            spans += [span for span in unknown if _must_be_copied(self.text, span)]
        return spans

    @property
    def has_emphasis(self) -> bool:
        """Whether only a part of the sentence is in capitals."""
        return any(span.size < len(self.text) for span in self.recased.spans)

    def masked(self) -> Edited:
        """The text that the model reads."""
        edits = [Edit(one.span, self._padded(one)) for one in self.requirements if one.effort > Effort.NONE]
        return apply_edits(self.recased.text, edits)

    def _padded(self, one: Requirement) -> str:
        """A stand-in, with a space on each side where it would merge with its neighbour."""
        before, after = (" " if is_padded else "" for is_padded in self.padding(one))
        return before + one.stand_in + after

    def padding(self, one: Requirement) -> tuple[bool, bool]:
        """The sides on which a stand-in gets a space. A number keeps its ending, as in `1990s`."""
        return self.touches(one) if isinstance(one, Copy) else (False, False)

    def touches(self, one: Requirement) -> tuple[bool, bool]:
        """On each side of a string, whether a word, a number or a protected string is stuck to it."""
        before = self.text[: one.span.start][-1:]
        after = self.text[one.span.end :][:1]
        others = [other.span for other in self.protected]
        return (
            is_cased(before) or before.isdigit() or any(other.end == one.span.start for other in others),
            is_cased(after) or after.isdigit() or any(other.start == one.span.end for other in others),
        )

    def _model_input(self) -> str:
        is_edited = any(one.effort > Effort.NONE for one in self.requirements)
        return self.decoder.first.readable(self.masked().text if is_edited else self.recased.text)

    @property
    def required_phrases(self) -> list[tuple[int, ...]]:
        forced = {one.stand_in for one in self.requirements if one.effort == Effort.REQUIRE}
        if not forced:
            return []
        subwords = self.decoder.target_subwords
        phrases = subwords.encode([one.stand_in for one in self.requirements if one.stand_in in forced])
        banned = set(self.decoder.rules(1).banned)
        return [tuple(phrase) for phrase in phrases if phrase and banned.isdisjoint(phrase)]

    def try_harder(self, most: Effort) -> bool:
        """Raise the effort for whatever an output lacks. Return whether to translate again."""
        if not self.requirements:
            return False
        missing = {one for output, _ in self.outputs for one in missing_from(output, self.requirements)}
        efforts = {one: one.effort for one in missing if one.effort < most}
        for one in efforts:
            # Substituting a string for itself would change nothing.
            one.effort = most if one.stand_in == one.span.of(self.text) else Effort(one.effort + 1)
        if not efforts:
            return False
        model_input = self._model_input()
        (ids,) = self.decoder.source_subwords.encode([model_input])
        if not 0 < len(ids) <= self.decoder.max_length:
            for one, effort in efforts.items():
                one.effort = effort
            return False
        self.model_input = model_input
        self.ids = ids
        return True
