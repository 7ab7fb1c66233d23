"""Putting a segment's tags around the words of its translation. They stay nested as they were."""

import re
from collections.abc import Sequence

from nmtkit.text.links import Alignment
from nmtkit.text.segment import Span, Tag

_SPACES = " \t\u00a0\u202f\u3000"
_MAX_WORD = 100  # characters


def place_tags(tags: Sequence[Tag], alignment: Alignment) -> list[Tag]:
    whole_source = Span(0, len(alignment.source))
    return _place(tags, alignment, whole_source, Span(0, len(alignment.target)))


def _place(tags: Sequence[Tag], alignment: Alignment, parent: Span, within: Span) -> list[Tag]:
    """Place the children of an element that was around `parent`, and is now around `within`."""
    spans: dict[int, Span] = {}
    texts = {index: tag.span.stripped(alignment.source) for index, tag in enumerate(tags)}
    parents_text = parent.stripped(alignment.source)
    with_text = sorted(
        (index for index, text in texts.items() if text.size), key=lambda index: texts[index].size
    )
    for index, tag in enumerate(tags):
        if "\n" in tag.span.of(alignment.source):
            spans[index] = _around_line_feeds(alignment, tag.span, within, list(spans.values()))
    for find in (_whole_sentences, _copy_of, Alignment.span_of):
        for index in with_text:
            if index in spans:
                continue
            taken = list(spans.values())
            if texts[index] == parents_text:
                found: Span | None = within.stripped(alignment.target)
            else:
                found = find(alignment, texts[index], within, taken)
            if found and found.size and within.contains(found) and not any(map(found.overlaps, taken)):
                spans[index] = found

    # The others are empty. They keep their order, since they may open or close something on another line.
    taken = list(spans.values())
    earliest = within.start
    for index, tag in enumerate(tags):
        if index not in spans:
            if tag.span.start == parent.end:
                earliest = within.end
            elif tag.span.start > parent.start:
                earliest = alignment.offset_of(tag.span.start, Span(earliest, within.end), taken)
            spans[index] = Span(earliest, earliest)

    placed: list[Tag] = []
    order = sorted(spans, key=lambda index: (spans[index], index))
    limits = [*(spans[index].start for index in order), within.end][1:]
    for index, limit in zip(order, limits, strict=True):
        tag = tags[index]
        room = Span(placed[-1].span.end if placed else within.start, limit)
        span = _with_spaces(spans[index], tag.span, alignment, room)
        placed.append(tag._replace(span=span, children=_place(tag.children, alignment, tag.span, span)))
    return placed


def _around_line_feeds(alignment: Alignment, span: Span, within: Span, taken: Sequence[Span]) -> Span:
    """The translation of a span that has line feeds. It has the same ones, since they stand for markup."""
    feeds = [found.start() for found in re.finditer("\n", alignment.target)]
    first, end = (alignment.source.count("\n", 0, offset) for offset in span)
    least = Span(feeds[first], feeds[end - 1] + 1)
    room = Span(max([within.start, *(other.end for other in taken)]), within.end)
    # Only its first line and its last may be partly outside it.
    lines = span.of(alignment.source).split("\n")
    edges = list(least)
    for line in (Span(span.start, span.start + len(lines[0])), Span(span.end - len(lines[-1]), span.end)):
        text = line.stripped(alignment.source)
        found = text.size and (
            _whole_sentences(alignment, text, room, taken) or alignment.span_of(text, room, taken)
        )
        edges += found if found and room.contains(found) else ()
    return Span(min(edges), max(edges))


def _whole_sentences(alignment: Alignment, span: Span, within: Span, taken: Sequence[Span]) -> Span | None:
    """The translation of a span that begins and ends with a sentence."""
    sentences = alignment.sentences_at(span)
    if sentences and (sentences[0].source.start, sentences[-1].source.end) == span:
        return Span(sentences[0].target.start, sentences[-1].target.end)
    return None


def _copy_of(alignment: Alignment, span: Span, within: Span, taken: Sequence[Span]) -> Span | None:
    """Where the translation repeats the words of a span, if each text has them once."""
    source = alignment.source
    before = re.findall(r"^\w*", source[max(0, span.start - _MAX_WORD) : span.start][::-1])[0][::-1]
    after = re.findall(r"^\w*", source[span.end : span.end + _MAX_WORD])[0]
    words = re.compile(rf"(?<!\w){re.escape(before + span.of(source) + after)}(?!\w)")
    for links in alignment.sentences_at(span):
        if links.source.contains(span) and len(words.findall(source, *links.source)) == 1:
            copies = list(words.finditer(alignment.target, *links.target))
            if len(copies) == 1 and alignment.is_whole_words(Span(*copies[0].span())):
                return Span(copies[0].start() + len(before), copies[0].end() - len(after))
    return None


def _with_spaces(span: Span, original: Span, alignment: Alignment, room: Span) -> Span:
    """Take in the space at each end where the original element had one inside it."""
    text = original.of(alignment.source)
    start, end = span
    while text[:1].isspace() and span.size and start > room.start and alignment.target[start - 1] in _SPACES:
        start -= 1
    while text[-1:].isspace() and end < room.end and alignment.target[end] in _SPACES:
        end += 1
    return Span(start, end)
