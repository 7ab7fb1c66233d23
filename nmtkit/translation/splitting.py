"""Splitting a segment into the sentences that are translated. What lies between them is copied."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nmtkit.system.unicode import is_blank
from nmtkit.text.checks import Finding
from nmtkit.text.glossary import Glossary
from nmtkit.text.links import as_array
from nmtkit.text.markup import LETTER
from nmtkit.text.masking import MaskedSentence
from nmtkit.text.placeholders import Protected, find_protected
from nmtkit.text.requirements import Enforcement, GlossaryTerm
from nmtkit.text.restoring import Restored
from nmtkit.text.segment import Context, Segment, Span, Tag, elements
from nmtkit.text.sentences import halves, split_sentences
from nmtkit.translation.options import TranslateOptions
from nmtkit.translation.protocol import Output, SegmentTranslator

_CONTEXT = 300  # characters
_MAX_CHARACTERS_PER_TOKEN = 30  # so a longer sentence is too long, and need not be measured to know it


@dataclass
class Sentence:
    span: Span
    source: MaskedSentence
    segment: Segment
    sample_key: tuple[int, ...]
    has_tags: bool
    """Whether an element begins or ends inside it."""
    outputs: Sequence[Output] = ()
    """The translator's latest, the best first."""
    recalled: Restored | None = None
    """Its finished translation, if a memory has one."""

    @property
    def context(self) -> Context:
        """That of its segment, with the end of whatever text comes before it."""
        before = self.segment.text[max(0, self.span.start - _CONTEXT) : self.span.start].strip()
        return self.segment.context._replace(before=before or self.segment.context.before[-_CONTEXT:])

    @property
    def tags(self) -> list[Span]:
        """The parts of the masked text that are in an element, but for one around all of it."""
        clipped = (
            Span(max(tag.span.start, self.span.start), min(tag.span.end, self.span.end))
            for tag in elements(self.segment.tags)
            if tag.span.overlaps(self.span) and not tag.span.contains(self.span)
        )
        spans = as_array([span.shifted(-self.span.start) for span in clipped])
        masked = self.source.masked
        found = (Span(*span).stripped(masked.text) for span in masked.offsets.apply(spans).tolist())
        return [span for span in found if span.size]

    @property
    def terms(self) -> list[tuple[str, str]]:
        terms = (need for need in self.source.requirements if isinstance(need, GlossaryTerm))
        return list(dict.fromkeys((term.span.of(self.source.text), term.wanted) for term in terms))

    def needs_retry(self, translator: SegmentTranslator, most: Enforcement) -> bool:
        """Whether an output lacks something that can be enforced more strongly. If so, it now is."""
        return bool(self.source.requirements) and self.source.enforce_missing(
            [output.text for output in self.outputs],
            most,
            fits=lambda text: 0 < translator.length_of(text) <= translator.max_length,
        )


class SplitSegment:
    """A segment with its masked sentences. They are none if it has no words."""

    def __init__(
        self,
        translator: SegmentTranslator,
        segment: Segment,
        sample_key: tuple[int, ...],
        options: TranslateOptions,
        glossary: Glossary | None,
    ) -> None:
        self.translator = translator
        self.segment = segment
        self._text = segment.text
        self._sample_key = sample_key
        self._options = options
        self._glossary = glossary
        self.protected = self._find_protected()
        self.sentences: list[Sentence] = []
        self.recalled: Segment | None = None
        """Its translation, if a memory has it whole. It then has no sentences."""
        self.warnings: list[Finding] = []
        self.foreign: set[Span] = set()
        """The sentences that are in another language."""
        self.length = 0
        """That of all the sentences, as the translator measures it."""
        for block in self._blocks():
            for span in self._split(block) if options.split == "sentences" else [block]:
                self._add(span)

    def _find_protected(self) -> list[Protected]:
        verbatim = self.segment.verbatim
        if unsafe := self.translator.unsafe_spans(self._text):
            verbatim = sorted(
                [*verbatim, *(span for span in unsafe if not any(map(span.overlaps, verbatim)))]
            )
        if self._options.protect:
            reserved = set(self.translator.reserved_spans(self._text)) - set(verbatim)
            found = [string for string in find_protected(self._text, verbatim) if string.span not in reserved]
        else:
            found = [Protected(span, "code") for span in verbatim]
        counts = dict(self.segment.counts)
        return [string._replace(number=counts.get(string.span)) for string in found]

    def _protected_in(self, span: Span) -> Sequence[Protected]:
        if not self.protected:
            return ()
        first, end = (
            bisect.bisect_left(self.protected, offset, key=lambda string: string.span.start)
            for offset in span
        )
        return self.protected[first:end]

    def _is_protected(self, offset: int) -> bool:
        index = bisect.bisect_right(self.protected, offset, key=lambda string: string.span.start)
        return index > 0 and offset < self.protected[index - 1].span.end

    def _spans_in(self, span: Span) -> list[Span]:
        return [string.span for string in self._protected_in(span)]

    def _split(self, span: Span) -> Iterator[Span]:
        return split_sentences(self._text, span, self.translator.languages[0], self._spans_in(span))

    def _unprotected(self, character: str) -> list[Span]:
        if character not in self._text:
            return []
        spans = (Span(*found.span()) for found in re.finditer(character, self._text))
        return [span for span in spans if not self._is_protected(span.start)]

    def _blocks(self) -> Iterator[Span]:
        """The spans that no sentence leaves: a line feed, a tab or a written `\\n` divides them."""
        gaps = self._unprotected("\n")
        if self._options.split == "sentences":
            gaps += [string.span for string in self.protected if string.kind == "escape"]
            gaps += self._unprotected("\t")
        start = 0
        for gap in sorted(gaps):
            yield Span(start, max(start, gap.start))
            start = max(start, gap.end)
        yield Span(start, len(self._text))

    def _without_outer_emoji(self, span: Span) -> Span:
        """An emoji at either end of a sentence is no part of its grammar."""
        span = span.stripped(self._text)
        if not self.protected:
            return span
        emoji = [string.span for string in self._protected_in(span) if string.kind == "emoji"]
        for picture in emoji:
            if picture.start == span.start:
                span = Span(picture.end, span.end).stripped(self._text)
        for picture in reversed(emoji):
            if picture.end == span.end and span.size:
                span = Span(span.start, picture.start).stripped(self._text)
        return span

    def _has_words(self, span: Span) -> bool:
        if not self.protected:
            text = span.of(self._text)
            return bool(LETTER.search(text)) if self._options.protect else not is_blank(text)
        edges = [span.start, *itertools.chain.from_iterable(self._spans_in(span)), span.end]
        return any(LETTER.search(self._text, *edges[index : index + 2]) for index in range(0, len(edges), 2))

    def _masked(self, span: Span) -> MaskedSentence | None:
        """None if the sentence is surely too long."""
        protected = [
            string._replace(span=string.span.shifted(-span.start)) for string in self._protected_in(span)
        ]
        characters = span.size - sum(string.span.size for string in protected)
        if characters > _MAX_CHARACTERS_PER_TOKEN * self.translator.max_length:
            return None
        text = span.of(self._text)
        reserved = self.translator.reserved_spans(text)
        left_alone = [*(string.span for string in protected), *reserved]
        reading = self.translator.reading_of(text, left_alone) if self._options.protect else None
        return MaskedSentence(text, protected, reading, self._glossary, reserved)

    def _add(self, span: Span, *, is_part: bool = False) -> None:
        """Add the sentence in a span, unless it has no words. One that is too long is added in parts."""
        span = self._without_outer_emoji(span)
        if not self._has_words(span):
            return
        limit = self.translator.max_length
        source = self._masked(span)
        length = self.translator.length_of(source.masked.text) if source else 0
        if source and length <= limit:
            if length:
                key = (*self._sample_key, len(self.sentences))
                has_tags = _has_edge_in(self.segment.tags, span)
                known = [Output(source.whole_term, "glossary", 1.0)] * (self._options.n_best or 1)
                outputs = known if source.whole_term else []
                self.sentences.append(Sentence(span, source, self.segment, key, has_tags, outputs))
                self.length += length
            return
        parts: Sequence[Span] | None = None
        if not is_part:
            message = f"it has a sentence of over {limit} tokens, which is translated in parts."
            self.warnings.append(Finding("input", message))
            parts = list(self._split(span))
        if not parts or parts == [span]:
            parts = halves(self._text, span, self._spans_in(span))
        for part in parts or ():
            self._add(part, is_part=True)


def _has_edge_in(tags: Sequence[Tag], span: Span) -> bool:
    """Whether an element begins or ends inside a sentence."""
    return any(
        span.start < tag.span.start < span.end
        or span.start < tag.span.end < span.end
        or _has_edge_in(tag.children, span)
        for tag in tags
        if tag.span.start < span.end and tag.span.end > span.start
    )
