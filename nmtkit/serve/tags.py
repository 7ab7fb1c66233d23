"""Which elements and line ends of a text end a sentence, and which elements are left untranslated."""

import bisect
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from nmtkit.text.html import MarkedUpLine, Markup
from nmtkit.text.segment import Segment, Span, Tag

# An ignored element carries this through the pipeline, which copies whatever has `translate="no"`.
_IGNORED = ' translate="no" nmtkit-ignored'
_OPENING = re.compile(r"<([^\W\d][\w:.-]*+)(?=[\s>])")
_ENDS_SENTENCE = re.compile(r"""[.!?:…。！？]["'”’»)]*$""")


class TagRules(NamedTuple):
    markup: Markup
    ignored: Collection[str] = ()
    splitting: Collection[str] = ()
    non_splitting: Collection[str] = ()
    detect_outline: bool = True
    """In XML, whether the children of an element with no text of its own are separate sentences."""


class MarkedUpText:
    """A text's `segment`, and what is needed to write a translation of it in the same way."""

    def __init__(self, text: str, rules: TagRules) -> None:
        self._rules = rules
        if rules.ignored:
            text = _OPENING.sub(self._mark_if_ignored, text)
        self._line = MarkedUpLine(text, rules.markup)
        segment = self._line.segment
        breaks = set(segment.breaks)
        copied = [span for span in segment.verbatim if segment.text.startswith("<", span.start)]
        elements = _with_copied(segment.text, segment.tags, copied)
        if rules.markup == "xml" and rules.detect_outline:
            breaks.update(_outline(segment.text, Span(0, len(segment.text)), elements))
        breaks.difference_update(self._edges(elements, rules.non_splitting))
        breaks.update(self._edges(elements, rules.splitting))
        self.segment = segment._replace(breaks=sorted(breaks))

    def _is_among(self, opening: str, names: Collection[str]) -> bool:
        found = re.match(r"\s*<([\w:.-]+)", opening)
        if not found:
            return False
        return found[1] in names or (self._rules.markup == "html" and found[1].lower() in names)

    def _mark_if_ignored(self, opening: re.Match[str]) -> str:
        return opening[0] + _IGNORED if self._is_among(opening[0], self._rules.ignored) else opening[0]

    def _edges(self, tags: Sequence[Tag], names: Collection[str]) -> Iterator[int]:
        for tag in tags if names else ():
            if self._is_among(tag.opening, names):
                yield from tag.span
            yield from self._edges(tag.children, names)

    def write(self, translation: Segment) -> str:
        return self._line.write(translation).replace(_IGNORED, "")


def _with_copied(text: str, tags: Sequence[Tag], copied: Sequence[Span]) -> list[Tag]:
    """The tree of elements. A segment holds those that are copied as text, so they are put back in it."""
    elements = []
    done = 0
    for tag in tags:
        first, end = (bisect.bisect_left(copied, edge, key=lambda span: span.start) for edge in tag.span)
        elements += [Tag(span, span.of(text)) for span in copied[done:first]]
        elements.append(tag._replace(children=_with_copied(text, tag.children, copied[first:end])))
        done = max(done, end)
    return elements + [Tag(span, span.of(text)) for span in copied[done:]]


def _outline(text: str, parent: Span, children: Sequence[Tag]) -> Iterator[int]:
    """The edges of elements that are structure: no text, not even a single space, lies between them."""
    edges = [parent.start, *itertools.chain.from_iterable(tag.span for tag in children), parent.end]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if " " not in gaps and not "".join(gaps).strip():
        yield from edges[1:-1] if len(children) > 1 else ()
    for tag in children:
        yield from _outline(text, tag.span, tag.children)


def unwrap(segment: Segment, *, everywhere: bool) -> Segment:
    """Turn the line ends inside sentences into spaces, or with `everywhere` those between sentences too."""
    text = segment.text

    def replace(found: re.Match[str]) -> str:
        space = Span(*found.span())
        if "\n" not in found[0] or space.start == 0 or space.end == len(text):
            return found[0]
        next_break = bisect.bisect_left(segment.breaks, space.start)
        is_at_break = next_break < len(segment.breaks) and segment.breaks[next_break] <= space.end
        next_verbatim = bisect.bisect_left(segment.verbatim, space)
        is_verbatim = next_verbatim > 0 and segment.verbatim[next_verbatim - 1].overlaps(space)
        before = text[max(0, space.start - 5) : space.start]
        is_between_sentences = found[0].count("\n") > 1 or _ENDS_SENTENCE.search(before)
        if is_at_break or is_verbatim or (is_between_sentences and not everywhere):
            return found[0]
        return " " * space.size

    return segment._replace(text=re.sub(r"\s+", replace, text))
