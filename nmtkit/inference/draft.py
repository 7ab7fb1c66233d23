"""One sentence on its way through the model: what the model reads, and what it has written so far."""

import itertools
import unicodedata
from collections.abc import Sequence

from nmtkit.documents.offsets import Edit, Edited, apply_edits
from nmtkit.documents.segment import Span
from nmtkit.inference.capitals import Recased, recase
from nmtkit.inference.ensemble import Ensemble
from nmtkit.inference.gaps import unknown_spans
from nmtkit.inference.protection import Protected
from nmtkit.inference.requirements import (
    Copy,
    Effort,
    GlossaryTerm,
    Requirement,
    StandIns,
    find_numbers,
    missing_from,
)
from nmtkit.inference.text_options import TextOptions
from nmtkit.search.request import Hypothesis
from nmtkit.system.unicode import normalize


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
        self, ensemble: Ensemble, text: str, protected: Sequence[Protected], options: TextOptions
    ) -> None:
        self.ensemble = ensemble
        self.text = text
        self.protected = protected
        self.requirements: list[Requirement] = []
        """The protected strings come first, in order."""
        self.outputs: list[tuple[str, Hypothesis]] = []
        """The model's latest outputs as text, the best first."""
        self.sample_key: tuple[int, ...] = ()
        self.has_tags = False
        spans = [one.span for one in protected]
        self.recased = recase(ensemble.source_subwords, text, spans) if options.protect else Recased(text)
        stand_ins = StandIns(text)
        for span in spans:
            self.requirements.append(
                Copy(span, span.of(text), stand_ins.of(span.of(text)), Effort.SUBSTITUTE)
            )
        if options.glossary:
            terms = options.glossary.find(text, spans)
            self.requirements += [
                GlossaryTerm(one, one.span.start == 0 and text[0].isupper()) for one in terms
            ]
            spans += [term.span for term in terms]
        self.model_input = self._model_input()
        (self.ids,) = ensemble.source_subwords.encode([self.model_input])
        if options.protect:
            self.requirements += find_numbers(text, spans, stand_ins)
            subwords = ensemble.source_subwords
            if subwords.unknown in self.ids and subwords.unknown not in subwords.banned:
                self.requirements += [
                    Copy(span, span.of(text), stand_ins.name(), Effort.NONE)
                    for span in itertools.starmap(Span, unknown_spans(subwords, text))
                    if _must_be_copied(text, span)
                    and not any(span.overlaps(other.span) for other in self.requirements)
                ]

    @property
    def has_emphasis(self) -> bool:
        """Whether only a part of the sentence is in capitals."""
        return any(span.size < len(self.text) for span in self.recased.spans)

    def masked(self) -> Edited:
        """The text that the model reads."""
        text = self.recased.text
        edits = []
        for one in self.requirements:
            if one.effort > Effort.NONE:
                # A name that is stuck to a word would make the model copy the word.
                is_name = one.is_masked and not one.stand_in.isdigit()
                before = " " if is_name and is_cased(text[: one.span.start][-1:]) else ""
                after = text[one.span.end : one.span.end + 1]
                is_stuck = (is_name and is_cased(after)) or (one.is_masked and after.isdigit())
                if one.is_masked and text[: one.span.start][-1:].isdigit():
                    before = " "
                edits.append(Edit(one.span, before + one.stand_in + (" " if is_stuck else "")))
        return apply_edits(text, edits)

    def _model_input(self) -> str:
        is_edited = any(one.effort > Effort.NONE for one in self.requirements)
        return normalize(self.masked().text if is_edited else self.recased.text)

    @property
    def required_phrases(self) -> list[tuple[int, ...]]:
        forced = {one.stand_in for one in self.requirements if one.effort == Effort.REQUIRE}
        if not forced:
            return []
        subwords = self.ensemble.target_subwords
        phrases = subwords.encode([one.stand_in for one in self.requirements if one.stand_in in forced])
        banned = set(self.ensemble.rules(1).banned)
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
        (ids,) = self.ensemble.source_subwords.encode([model_input])
        if not 0 < len(ids) <= self.ensemble.max_length:
            for one, effort in efforts.items():
                one.effort = effort
            return False
        self.model_input = model_input
        self.ids = ids
        return True
