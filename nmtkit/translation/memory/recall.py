"""Using a memory in the pipeline: for a whole segment, or else for each of its sentences."""

from collections.abc import Sequence

from nmtkit.text.links import Links
from nmtkit.text.restoring import Restored
from nmtkit.text.segment import Segment, Span, Tag, elements
from nmtkit.translation.memory.index import Memory
from nmtkit.translation.protocol import Output
from nmtkit.translation.splitting import SplitSegment


def recall(memory: Memory, split: SplitSegment, *, wants_links: bool) -> None:
    if not split.sentences:
        return
    if not wants_links and (found := memory.translation(split.segment)):
        split.recalled = found
        split.sentences = []
        return
    for sentence in split.sentences:
        part = _part(split.segment, sentence.span)
        if part and (found := memory.translation(part)):
            sentence.recalled = Restored(found.text, [], _links(part, found), _copies(part, found))
            sentence.outputs = [Output(found.text, "memory", 1.0)]


def _inside(tags: Sequence[Tag], span: Span) -> list[Tag] | None:
    """The tags inside a sentence, with offsets from its start. None if one has only an end there."""
    found = []
    for tag in tags:
        if tag.span.contains(span):
            return _inside(tag.children, span)
        if span.contains(tag.span) and (tag.span.size or span.start < tag.span.start < span.end):
            found.append(_shifted(tag, -span.start))
        elif tag.span.overlaps(span):
            return None
    return found


def _shifted(tag: Tag, offset: int) -> Tag:
    return tag._replace(
        span=tag.span.shifted(offset), children=[_shifted(child, offset) for child in tag.children]
    )


def _part(segment: Segment, span: Span) -> Segment | None:
    tags = _inside(segment.tags, span)
    if tags is None:
        return None
    verbatim = [own.shifted(-span.start) for own in segment.verbatim if span.contains(own)]
    counts = [(own.shifted(-span.start), count) for own, count in segment.counts if span.contains(own)]
    return Segment(span.of(segment.text), tags, verbatim, counts)


def _copies(source: Segment, target: Segment) -> dict[Span, Span]:
    def by_text(segment: Segment) -> list[Span]:
        return sorted(segment.verbatim, key=lambda span: span.of(segment.text))

    return dict(zip(by_text(source), by_text(target), strict=True))


def _links(source: Segment, target: Segment) -> Links:
    spans = {tag.opening: tag.span for tag in elements(target.tags)}
    return Links.by_elements(
        source.text, target.text, [(tag.span, spans[tag.opening]) for tag in elements(source.tags)]
    )
