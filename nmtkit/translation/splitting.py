"""Splitting a segment into the sentences that the model translates. What lies between them is copied."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nmtkit.decoding.decoder import Decoder
from nmtkit.languages import language_code
from nmtkit.system.unicode import is_blank
from nmtkit.text.masking import Draft
from nmtkit.text.placeholders import Protected, find_protected
from nmtkit.text.segment import Segment, Span, Tag
from nmtkit.text.sentences import halves, split_sentences
from nmtkit.translation.options import TextOptions

_LETTER = re.compile(r"[^\W\d_]")
_MAX_CHARACTERS_PER_TOKEN = 30  # so a longer sentence is too long, and need not be encoded to know it


class Sentence(NamedTuple):
    span: Span
    draft: Draft


class Splitter:
    """Splits one segment."""

    def __init__(self, decoder: Decoder, segment: Segment, options: TextOptions) -> None:
        self._decoder = decoder
        self._segment = segment
        self._text = segment.text
        self._options = options
        if options.protect:
            breaks = (Span(offset, offset) for offset in segment.breaks)
            self.protected = find_protected(segment.text, sorted([*segment.verbatim, *breaks]))
            # The model has learned what to do with a reserved token, even if it looks like a placeholder.
            if reserved := set(decoder.source_subwords.reserved.spans(segment.text)) - set(segment.verbatim):
                self.protected = [one for one in self.protected if one.span not in reserved]
        else:
            self.protected = [Protected(span, "code") for span in segment.verbatim]
        self.warnings: list[str] = []

    def _protected_in(self, span: Span) -> Sequence[Protected]:
        if not self.protected:
            return ()
        first, end = (
            bisect.bisect_left(self.protected, offset, key=lambda one: one.span.start) for offset in span
        )
        return self.protected[first:end]

    def _is_protected(self, offset: int) -> bool:
        index = bisect.bisect_right(self.protected, offset, key=lambda one: one.span.start)
        return index > 0 and offset < self.protected[index - 1].span.end

    def _spans_in(self, span: Span) -> list[Span]:
        return [one.span for one in self._protected_in(span)]

    def sentences(self) -> list[Sentence]:
        sentences = []
        for block in self._blocks():
            if self._options.split == "sentences":
                sentences += [one for span in self._split(block) for one in self._drafts(span)]
            else:
                sentences += self._drafts(block)
        return sentences

    def _split(self, span: Span) -> Iterator[Span]:
        language = language_code(self._decoder.direction.source)
        return split_sentences(self._text, span, language, self._spans_in(span))

    def _unprotected(self, character: str) -> list[Span]:
        if character not in self._text:
            return []
        spans = (Span(*found.span()) for found in re.finditer(character, self._text))
        return [span for span in spans if not self._is_protected(span.start)]

    def _blocks(self) -> Iterator[Span]:
        """The spans that no sentence leaves: markup, a line feed, a tab or a written `\\n` divides them."""
        gaps = [Span(offset, offset) for offset in self._segment.breaks]
        gaps += self._unprotected("\n")
        if self._options.split == "sentences":
            gaps += [one.span for one in self.protected if one.kind == "escape"]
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
        emoji = [one.span for one in self._protected_in(span) if one.kind == "emoji"]
        for one in emoji:
            if one.start == span.start:
                span = Span(one.end, span.end).stripped(self._text)
        for one in reversed(emoji):
            if one.end == span.end and span.size:
                span = Span(span.start, one.start).stripped(self._text)
        return span

    def _has_words(self, span: Span) -> bool:
        if not self.protected:
            text = span.of(self._text)
            return bool(_LETTER.search(text)) if self._options.protect else not is_blank(text)
        edges = [span.start, *itertools.chain.from_iterable(self._spans_in(span)), span.end]
        return any(_LETTER.search(self._text, *edges[index : index + 2]) for index in range(0, len(edges), 2))

    def _drafts(self, span: Span, *, is_part: bool = False) -> Iterator[Sentence]:
        """The sentence in a span. There is none if it has no words, and several if it is too long."""
        span = self._without_outer_emoji(span)
        if not self._has_words(span):
            return
        limit = self._decoder.max_length
        protected = [one._replace(span=one.span.shifted(-span.start)) for one in self._protected_in(span)]
        draft = None
        if span.size - sum(one.span.size for one in protected) <= _MAX_CHARACTERS_PER_TOKEN * limit:
            draft = Draft(self._decoder, span.of(self._text), protected, self._options)
        parts: Sequence[Span] | None = None
        if draft is None or len(draft.ids) > limit:
            if not is_part:
                self.warnings.append(
                    f"it has a sentence of over {limit} tokens, which is translated in parts."
                )
                parts = list(self._split(span))
            if not parts or parts == [span]:
                parts = halves(self._text, span, self._spans_in(span))
        if parts:
            for part in parts:
                yield from self._drafts(part, is_part=True)
        elif draft and 0 < len(draft.ids) <= limit:
            draft.has_tags = bool(self._segment.tags) and _has_edge_in(self._segment.tags, span)
            yield Sentence(span, draft)


def _has_edge_in(tags: Sequence[Tag], span: Span) -> bool:
    """Whether an element begins or ends inside a sentence."""
    return any(
        span.start < tag.span.start < span.end
        or span.start < tag.span.end < span.end
        or _has_edge_in(tag.children, span)
        for tag in tags
        if tag.span.start < span.end and tag.span.end > span.start
    )
